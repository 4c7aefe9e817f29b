"""Reads the pins in a pylock.toml, and in a uv.lock, which uv exports as one."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from packaging.pylock import Package, Pylock, PylockValidationError
from packaging.utils import canonicalize_name

from torch_matrix.errors import BuildError, InputError
from torch_matrix.spec.document import parse_toml, read_toml
from torch_matrix.spec.pyproject import groups_in
from torch_matrix.spec.requirements import Requirements
from torch_matrix.util.text import one_line
from torch_matrix.uv import export_lock

_MEMBERSHIP = re.compile(r"""['"]([\w.-]+)['"] (not )?in (extras|dependency_groups)""")


def read_pylock(path: Path, extras: Sequence[str], found: Requirements) -> None:
    lock = _parse(read_toml(path), path)
    for name in extras:
        if name not in [*(lock.extras or ()), *(lock.dependency_groups or ())]:
            raise InputError(f"{path} has no extra or group {name!r}")
    _add_pins(lock, path, [*extras, *(lock.default_groups or ())], found)


def read_uv_lock(path: Path, extras: Sequence[str], found: Requirements) -> None:
    """Add what `uv sync --frozen` would install, less the project itself."""
    project = path.with_name("pyproject.toml")
    if not project.is_file():
        raise InputError(f"{path} needs its pyproject.toml beside it")
    groups = groups_in(read_toml(project))
    named_groups = [name for name in extras if name in groups]
    try:
        text = export_lock(path.parent, [n for n in extras if n not in groups], named_groups)
    except BuildError as error:
        raise InputError(error.message) from None
    _add_pins(_parse(parse_toml(text, path), path), path, (), found)


def _parse(tables: dict[str, Any], path: Path) -> Pylock:
    """Check a lock, but for its lists of files: each environment chooses its own wheels."""
    if not str(tables.get("lock-version", "")).startswith("1."):
        raise InputError(f"{path} is not a lock file of version 1: see its `lock-version`")
    for package in tables.get("packages", []):
        package["name"] = canonicalize_name(package["name"])
        if not {"vcs", "directory", "archive"} & set(package):
            sdist = {"path": f"{package['name']}-{package['version']}.tar.gz", "hashes": {"": ""}}
            package |= {"wheels": [], "sdist": sdist}
    try:
        return Pylock.from_dict({"created-by": "", "packages": []} | tables)
    except PylockValidationError as error:
        raise InputError(f"{path} is not a valid lock file: {one_line(str(error), 400)}") from None


def _add_pins(lock: Pylock, path: Path, chosen: Collection[str], found: Requirements) -> None:
    found.python = str(lock.requires_python or "")
    for package in lock.packages:
        if package.directory or (package.archive and not package.archive.url):
            note = f"{path.name}: {package.name} is a path, and is left out; see `install`."
            found.notes.append(note)
            continue
        marker = f" ; {_with_choice(str(package.marker), chosen)}" if package.marker else ""
        found.add(_pin(package) + marker, path.name, found.locked)
        # PyTorch's index has copies of common packages too, and those say nothing about torch.
        if package.index and ("/whl" not in package.index or "+" in str(package.version)):
            found.add_index(package.index, path.name)


def _pin(package: Package) -> str:
    if vcs := package.vcs:
        url, folder = f"{vcs.type}+{vcs.url}@{vcs.commit_id}", vcs.subdirectory
    elif archive := package.archive:
        url, folder = str(archive.url), archive.subdirectory
    else:
        return f"{package.name}=={package.version}"
    return f"{package.name} @ {url}" + (f"#subdirectory={folder}" if folder else "")


def _with_choice(marker: str, chosen: Collection[str]) -> str:
    """Answer a marker's tests for extras and groups, which only lock files may have."""

    def answer(test: re.Match[str]) -> str:
        holds = (test[1] in chosen) != bool(test[2])
        return "python_version >= '3'" if holds else "python_version < '3'"

    return _MEMBERSHIP.sub(answer, marker)
