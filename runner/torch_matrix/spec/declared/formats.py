"""Tells apart the files that `from` and `requirements` name, and hands each to its reader."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from packaging.specifiers import SpecifierSet

from torch_matrix.errors import CancelledError, InputError, MatrixError
from torch_matrix.spec.declared.conda_file import CondaFile, is_conda_list, read_conda_file
from torch_matrix.spec.declared.dockerfile import Dockerfile, read_dockerfile
from torch_matrix.spec.declared.locks import read_poetry_lock, read_pylock, read_uv_lock
from torch_matrix.spec.declared.lookups import Lookups
from torch_matrix.spec.declared.pipfile import read_pipfile, read_pipfile_lock
from torch_matrix.spec.declared.pixi import pixi_choices, pixi_tables, read_pixi
from torch_matrix.spec.declared.pyproject import extras_in, groups_in, is_dynamic, read_pyproject
from torch_matrix.spec.declared.requirements import Requirements, read_requirements
from torch_matrix.spec.declared.setup_files import add_metadata, read_setup_cfg
from torch_matrix.spec.declared.tox import read_tox
from torch_matrix.spec.document import read_text, read_toml

Reader = Callable[[Path, Sequence[str], Requirements], None]

_DOCKERFILE = re.compile(r"(?i)(.*[._-])?(docker|container)file([._-].*)?")
_NO_DOCKERFILES = (".txt", ".yml", ".yaml", ".j2", ".dockerignore", ".md", ".py", ".sh")
_READERS: dict[str, Reader] = {
    r"pyproject\.toml": read_pyproject,
    r"uv\.lock": read_uv_lock,
    r"pylock(\..+)?\.toml": read_pylock,
    r"poetry\.lock": read_poetry_lock,
    r"Pipfile": read_pipfile,
    r"Pipfile\.lock": read_pipfile_lock,
    r"setup\.cfg": read_setup_cfg,
    r"tox\.(ini|toml)": read_tox,
}
_REQUIREMENTS = re.compile(r".*\.(txt|in|pip)|requirements.*\.lock")
_KINDS = (
    "`from` takes a Dockerfile, a conda file, pixi.toml, pyproject.toml, setup.py, setup.cfg, a "
    "Pipfile, a lock of uv, Poetry or Pipenv, pylock.toml, or requirements in a .txt or .in file."
)


@dataclass
class EnvironmentFile:
    """The contents of a file that `from` names."""

    requirements: Requirements = field(default_factory=Requirements)
    conda: CondaFile | None = None
    dockerfile: Dockerfile | None = None
    #: The Python that the project chose, if it did.
    python: str = ""


def split_extras(text: str) -> tuple[str, list[str]]:
    """Return `pyproject.toml` and `["test"]` for `pyproject.toml[test]`."""
    match = re.fullmatch(r"(.*(?:\.toml|\.lock|setup\.py|setup\.cfg|Pipfile))\[([\w ,.-]*)\]", text)
    return (match[1], match[2].replace(",", " ").split()) if match else (text, [])


def is_dockerfile(text: str) -> bool:
    name = Path(text).name
    return bool(_DOCKERFILE.fullmatch(name)) and not name.endswith(_NO_DOCKERFILES)


def is_environment_file(path: Path) -> bool:
    """Return whether `path` is named like a file that makes an environment."""
    name = split_extras(path.name)[0]
    is_conda = name.endswith((".yml", ".yaml")) and not name.startswith("matrix.")
    return is_conda or name == "pixi.toml" or is_dockerfile(name) or _lists_packages(name)


def read_packages(
    path: Path, extras: Sequence[str], found: Requirements, lookups: Lookups | None = None
) -> None:
    """Add what a file asks pip to install."""
    if path.suffix in (".yml", ".yaml") or path.name == "pixi.toml" or is_dockerfile(path.name):
        raise InputError(f"{path} describes a whole environment", "Name it under `from`.")
    with naming_mistakes(path):
        if _needs_backend(path, extras):
            _read_from_backend(path, extras, found, lookups or Lookups())
        elif reader := _reader_for(path.name):
            reader(path, extras, found)
        else:
            read_requirements(path, found)
        SpecifierSet(found.python)


def read_environment_file(
    path: Path, extras: Sequence[str], lookups: Lookups | None = None
) -> EnvironmentFile:
    found = EnvironmentFile()
    pip = found.requirements
    if is_dockerfile(path.name):
        found.dockerfile = read_dockerfile(path)
    elif path.suffix in (".yml", ".yaml") or is_conda_list(path):
        found.conda = read_conda_file(path, pip)
    elif path.name == "pixi.toml" or pixi_tables(path):
        with naming_mistakes(path):
            found.conda = _read_pixi_project(path, extras, pip)
    elif _lists_packages(path.name):
        read_packages(path, extras, pip, lookups)
        found.python = chosen_python(path.parent) or pip.chosen_python
    else:
        raise InputError(f"no environment can be made from {path}", _KINDS)
    return found


def chosen_python(folder: Path) -> str:
    """Return the Python that a folder's `.python-version` names, or ""."""
    path = folder / ".python-version"
    match = re.search(r"(?m)^3\.\d+", read_text(path)) if path.is_file() else None
    return match[0] if match else ""


@contextmanager
def naming_mistakes(path: Path) -> Iterator[None]:
    """Turn what a reader trips over in a file's values into an error that names the file."""
    try:
        yield
    except KeyError as error:
        raise InputError(f"{path}: {error} is missing") from None
    except (AttributeError, TypeError, ValueError) as error:
        raise InputError(f"{path} has a value of the wrong form: {error}") from None


def _read_pixi_project(path: Path, names: Sequence[str], pip: Requirements) -> CondaFile:
    """In a pyproject.toml, pixi also installs the dependencies, and takes extras for features."""
    if path.name == "pyproject.toml":
        tables, own = read_toml(path), pixi_choices(pixi_tables(path))
        extras = [name for name in names if name in extras_in(tables) | groups_in(tables)]
        read_pyproject(path, extras, pip)
        names = [name for name in names if name in own or name not in extras]
    return read_pixi(path, names, pip)


def _needs_backend(path: Path, extras: Sequence[str]) -> bool:
    if path.name != "pyproject.toml":
        return path.name == "setup.py"
    tables = read_toml(path)
    only_groups = bool(extras) and set(extras) <= groups_in(tables)
    return is_dynamic(tables, path.parent) and not only_groups


def _read_from_backend(
    path: Path, extras: Sequence[str], found: Requirements, lookups: Lookups
) -> None:
    try:
        metadata = lookups.metadata(path.parent)
    except CancelledError:
        raise
    except MatrixError as error:
        raise InputError(
            f"the dependencies of {path} are not known: {error.message}",
            "Name a requirements file, or let `install: .` build the project.",
        ) from None
    add_metadata(metadata, path, extras, found)


def _lists_packages(name: str) -> bool:
    return name == "setup.py" or bool(_reader_for(name) or _REQUIREMENTS.fullmatch(name))


def _reader_for(name: str) -> Reader | None:
    return next((read for pattern, read in _READERS.items() if re.fullmatch(pattern, name)), None)
