"""Reads the pins in a pylock.toml, and in a uv.lock, which uv exports as one."""

import os
import re
import subprocess
import sys
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from torch_matrix.errors import InputError
from torch_matrix.spec.document import parse_toml, read_toml
from torch_matrix.spec.requirements import Requirements
from torch_matrix.util.redact import without_credentials
from torch_matrix.util.text import one_line
from torch_matrix.util.uv import uv_program

_MEMBERSHIP = re.compile(r"""['"]([\w.-]+)['"] (not )?in (extras|dependency_groups)""")


def read_pylock(path: Path, extras: Sequence[str], found: Requirements) -> None:
    lock = read_toml(path)
    if not str(lock.get("lock-version", "")).startswith("1."):
        raise InputError(f"{path} is not a lock file of version 1: see its `lock-version`")
    for name in extras:
        if name not in [*lock.get("extras", []), *lock.get("dependency-groups", [])]:
            raise InputError(f"{path} has no extra or group {name!r}")
    _add_pins(lock, path, [*extras, *lock.get("default-groups", [])], found)


def read_uv_lock(path: Path, extras: Sequence[str], found: Requirements) -> None:
    """Add what `uv sync --frozen` would install, less the project itself."""
    project = path.with_name("pyproject.toml")
    if not project.is_file():
        raise InputError(f"{path} needs its pyproject.toml beside it")
    groups = read_toml(project).get("dependency-groups", {})
    command = [uv_program(), "export", "--frozen", "--offline", "--no-cache", "--quiet"]
    command += ["--format=pylock.toml", "--no-emit-project", f"--python={sys.executable}"]
    command += [f"--group={name}" if name in groups else f"--extra={name}" for name in extras]
    variables = {name: value for name, value in os.environ.items() if not name.startswith("UV_")}
    try:
        done = subprocess.run(
            command, cwd=path.parent, env=variables, capture_output=True, encoding="utf-8"
        )
    except OSError as error:
        raise InputError(f"cannot start uv to read {path}: {error.strerror}") from None
    if done.returncode:
        reason = without_credentials(" ".join(done.stderr.split()).removeprefix("error: "))
        raise InputError(f"uv cannot read {path}: {one_line(reason, 400)}")
    _add_pins(parse_toml(done.stdout, path), path, (), found)


def _add_pins(
    lock: dict[str, Any], path: Path, chosen: Collection[str], found: Requirements
) -> None:
    found.python = lock.get("requires-python", "")
    for package in lock.get("packages", []):
        name = package["name"]
        if "directory" in package or "path" in package.get("archive", {}):
            found.notes.append(f"{path.name}: {name} is a path, and is left out; see `install`.")
            continue
        marker = _with_choice(package.get("marker", ""), chosen)
        found.add(_pin(package) + (f" ; {marker}" if marker else ""), path.name, found.locked)
        # PyTorch's index has copies of common packages too, and those say nothing about torch.
        index = package.get("index", "")
        if index and ("/whl" not in index or "+" in package.get("version", "")):
            found.add_index(index, path.name)


def _pin(package: dict[str, Any]) -> str:
    if vcs := package.get("vcs"):
        url, source = f"{vcs['type']}+{vcs['url']}@{vcs['commit-id']}", vcs
    elif archive := package.get("archive"):
        url, source = archive["url"], archive
    else:
        return f"{package['name']}=={package['version']}"
    folder = source.get("subdirectory")
    return f"{package['name']} @ {url}" + (f"#subdirectory={folder}" if folder else "")


def _with_choice(marker: str, chosen: Collection[str]) -> str:
    """Answer a marker's tests for extras and groups, which only lock files may have."""

    def answer(test: re.Match[str]) -> str:
        holds = (test[1] in chosen) != bool(test[2])
        return "python_version >= '3'" if holds else "python_version < '3'"

    return _MEMBERSHIP.sub(answer, marker)
