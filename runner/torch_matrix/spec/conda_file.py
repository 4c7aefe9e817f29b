"""Reads a conda environment.yml."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from torch_matrix.spec import fields as f
from torch_matrix.spec.document import Document, KeyPath, read_document
from torch_matrix.spec.requirements import Requirements, read_lines
from torch_matrix.util.redact import has_credentials


@dataclass(frozen=True)
class CondaSpec:
    """One item of `dependencies`."""

    text: str
    name: str
    #: As conda spells it: `3.8.*`, `==1.7.1`, `>=2`, or "" for any.
    version: str


@dataclass(frozen=True)
class CondaFile:
    channels: tuple[str, ...]
    specs: tuple[CondaSpec, ...]
    variables: dict[str, str]

    def find(self, name: str) -> CondaSpec | None:
        return next((spec for spec in self.specs if spec.name == name), None)


class _Keys(BaseModel):
    model_config = ConfigDict(defer_build=True)

    channels: list[f.Text] | None = None
    dependencies: list[object]
    variables: dict[f.VariableName, f.Text] | None = None


def read_conda_file(path: Path, pip: Requirements) -> CondaFile:
    """Return the file's conda packages, and add its `pip` section to `pip`."""
    document = read_document(path)
    keys = document.parse(_Keys)
    specs = []
    for index, item in enumerate(keys.dependencies):
        where = ("dependencies", index)
        if isinstance(item, dict) and list(item) == ["pip"]:
            read_lines(_pip_lines(document, (*where, "pip"), item["pip"] or []), path, pip)
        else:
            specs.append(_spec(document, where, item))
    for index, channel in enumerate(keys.channels or []):
        if has_credentials(channel):
            message = "the channel's URL holds credentials, which would land in images"
            raise document.error(("channels", index), message, "Set MATRIX_CONDA_MIRROR.")
    # `defaults` is an alias that only conda itself knows; its packages are in `main`.
    channels = ["main" if name == "defaults" else name for name in keys.channels or []]
    channels = [name for name in channels if name != "nodefaults"] or ["conda-forge"]
    return CondaFile(tuple(channels), tuple(specs), keys.variables or {})


def _spec(document: Document, where: KeyPath, item: object) -> CondaSpec:
    from rattler import MatchSpec
    from rattler.exceptions import InvalidMatchSpecError

    text = str(item).strip()
    if has_credentials(text):
        raise document.error(where, "the URL holds credentials, which would land in images")
    try:
        if isinstance(item, str) and text.isprintable() and not text.startswith("-"):
            parsed = MatchSpec(text)
            return CondaSpec(text, parsed.name.normalized, parsed.version or "")
    except InvalidMatchSpecError:
        pass
    raise document.error(where, f"{item!r:.80} is not a conda package", "Write it like numpy=1.26.")


def _pip_lines(document: Document, where: KeyPath, items: object) -> list[str]:
    """Return the items of the `pip` section, each on the line that it has in the file."""
    if not isinstance(items, list) or not all(isinstance(item, str) for item in items):
        raise document.error(where, "`pip` should be a list of requirements")
    lines: list[str] = []
    for index, item in enumerate(items):
        key_path = (*where, index)
        lines += [""] * (document.lines[key_path] - 1 - len(lines))
        lines.append(item)
    return lines
