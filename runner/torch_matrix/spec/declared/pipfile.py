"""Reads Pipenv's Pipfile and Pipfile.lock."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch_matrix.errors import InputError
from torch_matrix.spec.declared.requirements import Requirements
from torch_matrix.spec.document import LARGEST_LOCK, read_text, read_toml, suggest, table_at

_MARKER_KEYS = ("sys_platform", "platform_system", "platform_machine", "os_name", "python_version")


def read_pipfile(path: Path, extras: Sequence[str], found: Requirements) -> None:
    """Add `packages`, and the named categories. `dev` stands for `dev-packages`."""
    tables = read_toml(path)
    for section in ["packages", *_sections(path, tables, extras, dev="dev-packages")]:
        add_package_table(tables.get(section, {}), path, found, found.packages)
    _add_settings(tables.get("source", []), table_at(tables, "requires"), path, found)


def read_pipfile_lock(path: Path, extras: Sequence[str], found: Requirements) -> None:
    try:
        tables = json.loads(read_text(path, LARGEST_LOCK))
    except ValueError as error:
        raise InputError(f"{path}: not valid JSON: {error}") from None
    for section in ["default", *_sections(path, tables, extras, dev="develop")]:
        add_package_table(tables[section], path, found, found.locked)
    meta = table_at(tables, "_meta")
    _add_settings(meta.get("sources", []), table_at(meta, "requires"), path, found)


def add_package_table(
    table: dict[str, Any], path: Path, found: Requirements, to: list[str]
) -> None:
    """Add lines like `name = ">=1"` and `name = {git = ...}`, which pixi writes as Pipenv does."""
    for name, value in table.items():
        keys = value if isinstance(value, dict) else {"version": value}
        url = keys.get("url", keys.get("file", ""))
        if "path" in keys or (url and "://" not in url):
            found.notes.append(f"{path.name}: {name} is a path, and is left out; see `install`.")
            continue
        if "git" in keys:
            ref = next((f"@{keys[k]}" for k in ("ref", "rev", "tag", "branch") if k in keys), "")
            url = f"git+{keys['git'].removeprefix('git+')}{ref}"
        if url and "subdirectory" in keys:
            url += f"#subdirectory={keys['subdirectory']}"
        if "://" in keys.get("index", ""):
            found.add_index(keys["index"], path.name)
        version = keys.get("version", "*").strip().removeprefix("*")
        version = f"=={version}" if version[:1].isdigit() else version
        extras = f"[{','.join(keys['extras'])}]" if keys.get("extras") else ""
        markers = [f"{key} {keys[key]}" for key in _MARKER_KEYS if key in keys]
        markers += [f"({keys['markers']})"] if keys.get("markers") else []
        marker = f" ; {' and '.join(markers)}" if markers else ""
        found.add(f"{name}{extras}{f' @ {url}' if url else version}{marker}", path.name, to)


def _sections(path: Path, tables: dict[str, Any], extras: Sequence[str], dev: str) -> list[str]:
    for name in extras:
        if (dev if name == "dev" else name) not in tables:
            raise InputError(f"{path} has no category {name!r}", suggest(name, list(tables)))
    return [dev if name == "dev" else name for name in extras]


def _add_settings(
    sources: list[dict[str, Any]], requires: dict[str, Any], path: Path, found: Requirements
) -> None:
    for source in sources:
        found.add_index(source["url"], path.name)
    python = str(requires.get("python_version", requires.get("python_full_version", "")))
    found.choose_python(python)
