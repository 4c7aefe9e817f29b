"""Reads the pins in a pylock.toml, a uv.lock and a poetry.lock."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from packaging.pylock import Package, Pylock, PylockValidationError
from packaging.utils import canonicalize_name

from torch_matrix.errors import BuildError, InputError
from torch_matrix.spec.declared.pyproject import groups_in, read_pyproject
from torch_matrix.spec.declared.requirements import Requirements
from torch_matrix.spec.document import read_toml
from torch_matrix.util.text import one_line
from torch_matrix.uv import export_lock

_MEMBERSHIP = re.compile(r"""['"]([\w.-]+)['"] (not )?in (extras|dependency_groups)""")
_HOLDS = "python_version >= '3'"


def read_pylock(path: Path, extras: Sequence[str], found: Requirements) -> None:
    lock = _parse(read_toml(path), path)
    for name in extras:
        if name not in [*(lock.extras or ()), *(lock.dependency_groups or ())]:
            raise InputError(f"{path} has no extra or group {name!r}")
    _add_pins(lock, path, [*extras, *(lock.default_groups or ())], found)


def read_uv_lock(path: Path, extras: Sequence[str], found: Requirements) -> None:
    """Add what `uv sync --frozen` would install, less the project itself."""
    groups = groups_in(read_toml(_project_of(path)), of_locks=True)
    named_groups = [name for name in extras if name in groups]
    try:
        text = export_lock(path.parent, [n for n in extras if n not in groups], named_groups)
    except BuildError as error:
        raise InputError(error.message) from None
    lock = read_toml(path)
    found.python = lock.get("requires-python", "")
    registries = {
        f"{package['name']}=={package.get('version')}": package["source"].get("registry", "")
        for package in lock.get("package", [])
    }
    for line in text.splitlines():
        if line.startswith(("-e", ".", "/")):
            folder = line.removeprefix("-e ").partition(" ;")[0]
            found.notes.append(f"{path.name}: {folder} is a path, and is left out; see `install`.")
            continue
        found.add(line, path.name, found.locked)
        pin = line.partition(" ;")[0]
        _add_index(registries.get(pin, ""), pin, path, found)


def read_poetry_lock(path: Path, extras: Sequence[str], found: Requirements) -> None:
    """Add the project's dependencies, with the lock's pins as constraints on them.

    Before version 2.1 a lock does not say which group or platform needs a package.
    """
    read_pyproject(_project_of(path), extras, found)
    packages = read_toml(path).get("package", [])
    times = Counter(package["name"] for package in packages)
    for package in packages:
        source, markers = package.get("source", {}), package.get("markers", "")
        marker = markers.get("main", "") if isinstance(markers, dict) else markers
        is_only_one = times[package["name"]] == 1
        if source.get("type", "legacy") != "legacy" or not (is_only_one or marker):
            continue
        pin = f"{package['name']}=={package['version']}"
        # A constraint has no extras to test.
        marker = "" if is_only_one else re.sub(r'extra [!=]= "[^"]*"', _HOLDS, marker)
        found.add(f"{pin} ; {marker}" if marker else pin, path.name, found.constraints)
        _add_index(source.get("url", ""), pin, path, found)


def _project_of(lock: Path) -> Path:
    project = lock.with_name("pyproject.toml")
    if not project.is_file():
        raise InputError(f"{lock} needs its pyproject.toml beside it")
    return project


def _add_index(url: str, pin: str, path: Path, found: Requirements) -> None:
    # PyTorch's index has copies of common packages too, and those say nothing about torch.
    if "://" in url and ("/whl" not in url or "+" in pin):
        found.add_index(url, path.name)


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
        _add_index(package.index or "", str(package.version), path, found)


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
        return _HOLDS if holds else "python_version < '3'"

    return _MEMBERSHIP.sub(answer, marker)
