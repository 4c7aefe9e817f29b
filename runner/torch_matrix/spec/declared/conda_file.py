"""Reads conda's files: an environment.yml, and the output of `conda list --export`."""

import re
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from torch_matrix.spec import fields as f
from torch_matrix.spec.declared.requirements import Requirements, read_lines
from torch_matrix.spec.document import Document, KeyPath, read_document, read_text
from torch_matrix.util.redact import has_credentials

#: `channel::name version build[key=value]`. micromamba judges the rest when it installs.
_BOUND = r"(?:[<>=!~]=|[<>=])?\s*[\w*][\w*.+!]*"
_SPEC = re.compile(
    rf"(?:\S+::)?(?P<name>\w[\w.-]*)(?![\w.*-])\s*(?P<version>\(?{_BOUND}\)?(?:\s*[,|]\s*\(?{_BOUND}\)?)*)?"
    r"(?P<build>[\s=]+[\w*.+]+)?\s*(?:\[(?P<keys>.*)\])?"
)
_PACKAGE_URL = re.compile(r"\w+://\S+/(?P<name>[^/]+)-(?P<version>[^-/]+)-[^-/]+\.(conda|tar\.bz2)")
_LIST_MARK = re.compile(r"(?m)^(@EXPLICIT|[\w.-]+=[\w.]+=\w+)\s*$")
_USUAL_CHANNELS = ("pytorch", "nvidia", "defaults", "conda-forge")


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


def is_conda_list(path: Path) -> bool:
    """Return whether a text file is one that `conda list` wrote."""
    return path.suffix == ".txt" and bool(_LIST_MARK.search(read_text(path)))


def read_conda_file(path: Path, pip: Requirements) -> CondaFile:
    """Return the file's conda packages, and add those that pip installs to `pip`."""
    return conda_file_of(_listed(path, pip) if path.suffix == ".txt" else read_document(path), pip)


def _listed(path: Path, pip: Requirements) -> Document:
    """Read a list as the environment.yml that says the same. It names no channels."""
    specs: list[str] = []
    document = Document(path, {"channels": list(_USUAL_CHANNELS), "dependencies": specs})
    for number, line in enumerate(map(str.strip, read_text(path).splitlines()), 1):
        if from_pip := re.fullmatch(r"([\w.-]+)=([^=]+)=pypi_0", line):
            pip.add(f"{from_pip[1]}=={from_pip[2]}", f"{path.name}:{number}")
        elif line and not line.startswith(("#", "@")):
            document.lines["dependencies", len(specs)] = number
            specs.append(line)
    return document


def conda_file_of(document: Document, pip: Requirements) -> CondaFile:
    """Check the keys of an environment.yml, wherever they were read."""
    keys, path = document.parse(_Keys), document.path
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


def parse_spec(text: str) -> CondaSpec | None:
    """Read the name and the version of a conda package; None if the text is not one."""
    if found := _PACKAGE_URL.match(text):
        return CondaSpec(text, found["name"].lower(), f"=={found['version']}")
    if not (found := _SPEC.fullmatch(text)):
        return None
    in_brackets = re.search(r"""version=(['"])(.*?)\1|version=([^,]*)""", found["keys"] or "")
    version = (in_brackets[2] or in_brackets[3]) if in_brackets else found["version"]
    version = re.sub(r"\s", "", version or "")
    if plain := re.fullmatch(r"(=?)(\w[\w.!]*?)(\.?\*)?", version):
        is_series = plain[3] or (plain[1] and not found["build"])  # `=1.7=py38` is one release.
        version = f"{plain[2]}.*" if is_series else f"=={plain[2]}"
    return CondaSpec(text, found["name"].lower(), "" if version in ("*", "=*") else version)


def _spec(document: Document, where: KeyPath, item: object) -> CondaSpec:
    text = str(item).strip()
    if has_credentials(text):
        raise document.error(where, "the URL holds credentials, which would land in images")
    if isinstance(item, str) and text.isprintable() and (spec := parse_spec(text)):
        return spec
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
