"""Tells apart the files that `from` and `requirements` name, and hands each to its reader."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from packaging.specifiers import SpecifierSet

from torch_matrix.errors import InputError
from torch_matrix.spec.conda_file import CondaFile, read_conda_file
from torch_matrix.spec.document import read_text
from torch_matrix.spec.locks import read_pylock, read_uv_lock
from torch_matrix.spec.pyproject import read_pyproject
from torch_matrix.spec.requirements import Requirements, read_requirements

_DOCKERFILE = re.compile(r"(?i)(.*[._-])?(docker|container)file([._-].*)?(?<!\.j2)")
_READERS: dict[str, Callable[[Path, Sequence[str], Requirements], None]] = {
    r"pyproject\.toml": read_pyproject,
    r"uv\.lock": read_uv_lock,
    r"pylock(\..+)?\.toml": read_pylock,
}
_REQUIREMENTS = re.compile(r".*\.(txt|in|pip)|requirements.*\.lock")
_KINDS = (
    "`from` takes a Dockerfile, environment.yml, uv.lock, pylock.toml, pyproject.toml, "
    "or a requirements file that ends in .txt or .in."
)


@dataclass
class EnvironmentFile:
    """The contents of a file that `from` names. A Dockerfile's are left to the engine."""

    requirements: Requirements = field(default_factory=Requirements)
    conda: CondaFile | None = None
    #: The Python that the project chose, if it did.
    python: str = ""


def split_extras(text: str) -> tuple[str, list[str]]:
    """Return `pyproject.toml` and `["test"]` for `pyproject.toml[test]`."""
    match = re.fullmatch(r"(.*\.(?:toml|lock))\[([\w ,.-]*)\]", text)
    return (match[1], match[2].replace(",", " ").split()) if match else (text, [])


def is_dockerfile(text: str) -> bool:
    name = Path(text).name
    return bool(_DOCKERFILE.fullmatch(name)) and not name.endswith((".txt", ".yml", ".yaml"))


def is_environment_file(path: Path) -> bool:
    """Return whether `path` is named like a file that makes an environment."""
    name = split_extras(path.name)[0]
    is_named_so = is_dockerfile(name) or _reader_for(Path(name)) or _REQUIREMENTS.fullmatch(name)
    is_conda = name.endswith((".yml", ".yaml")) and not name.startswith("matrix.")
    return bool(is_named_so or is_conda)


def read_packages(path: Path, extras: Sequence[str], found: Requirements) -> None:
    """Add what a pyproject.toml, a lock file or a requirements file asks for."""
    if path.suffix in (".yml", ".yaml") or is_dockerfile(path.name):
        raise InputError(f"{path} describes a whole environment", "Name it under `from`.")
    reader = _reader_for(path)
    if reader is None:
        read_requirements(path, found)
        return
    try:
        reader(path, extras, found)
        SpecifierSet(found.python)
    except KeyError as error:
        raise InputError(f"{path}: {error} is missing") from None
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"{path} has a value of the wrong form: {error}") from None


def read_environment_file(path: Path, extras: Sequence[str]) -> EnvironmentFile:
    found = EnvironmentFile()
    if is_dockerfile(path.name):
        if not read_text(path).strip():
            raise InputError(f"{path} is empty")
    elif path.suffix in (".yml", ".yaml"):
        found.conda = read_conda_file(path, found.requirements)
    elif _reader_for(path) or _REQUIREMENTS.fullmatch(path.name):
        read_packages(path, extras, found.requirements)
        found.python = _chosen_python(path.with_name(".python-version"))
    else:
        raise InputError(f"no environment can be made from {path}", _KINDS)
    return found


def _reader_for(path: Path) -> Callable[[Path, Sequence[str], Requirements], None] | None:
    return next((read for name, read in _READERS.items() if re.fullmatch(name, path.name)), None)


def _chosen_python(path: Path) -> str:
    match = re.search(r"(?m)^3\.\d+", read_text(path)) if path.is_file() else None
    return match[0] if match else ""
