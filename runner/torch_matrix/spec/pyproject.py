"""Reads the dependencies in a pyproject.toml."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torch_matrix.errors import InputError
from torch_matrix.spec.document import read_toml, suggest
from torch_matrix.spec.requirements import Requirements, read_requirements


def read_pyproject(path: Path, extras: Sequence[str], found: Requirements) -> None:
    """Add the project's dependencies, and those of the named extras or dependency groups."""
    document = read_toml(path)
    project, uv = document.get("project", {}), document.get("tool", {}).get("uv", {})
    if "dependencies" in project.get("dynamic", []) or not (project or extras):
        for name in _dynamic_files(document, path):
            read_requirements(path.parent / name, found)
    listed = Requirements()
    if not isinstance(project.get("dependencies", []), list):
        raise InputError(f"{path}: `dependencies` should be a list of requirements")
    for text in project.get("dependencies", []):
        listed.add(text, path.name)
    _add_extras(document, path, extras, listed, set())

    sources = {canonicalize_name(name): source for name, source in uv.get("sources", {}).items()}
    indexes = {index.get("name"): index["url"] for index in uv.get("index", [])}
    for text in listed.packages:
        source = _source_for(sources.get(canonicalize_name(Requirement(text).name)), extras)
        if "index" in source:
            found.add_index(indexes[source["index"]], path.name)
        if "path" in source or source.get("workspace"):
            found.notes.append(f"{path.name}: {text} is a folder, and is left out; see `install`.")
        else:
            found.add(_from_source(text, source), path.name)
    for index in uv.get("index", []):
        if not index.get("explicit"):
            found.add_index(index["url"], path.name)
    for text in uv.get("constraint-dependencies", []):
        found.add(text, path.name, found.constraints)
    found.python = project.get("requires-python", "")


def _dynamic_files(document: dict[str, Any], path: Path) -> list[str]:
    """Return the requirements files that setuptools takes the dependencies from."""
    dynamic = document.get("tool", {}).get("setuptools", {}).get("dynamic", {})
    files = dynamic.get("dependencies", {}).get("file")
    if not files:
        raise InputError(
            f"{path} does not list its dependencies under [project]",
            "Name a requirements file, or let `install: .` build the project.",
        )
    return [files] if isinstance(files, str) else list(files)


def _add_extras(
    document: dict[str, Any], path: Path, names: Sequence[str], to: Requirements, seen: set[str]
) -> None:
    """Add extras and groups, and those that they include."""
    project = document.get("project", {})
    tables = [document.get("dependency-groups", {}), project.get("optional-dependencies", {})]
    lists = {canonicalize_name(name): items for table in tables for name, items in table.items()}
    for name in map(canonicalize_name, names):
        if name not in lists:
            raise InputError(f"{path} has no extra or group {name!r}", suggest(name, [*lists]))
        if name in seen:
            continue
        seen.add(name)
        for item in lists[name]:
            if isinstance(item, dict):
                _add_extras(document, path, [item["include-group"]], to, seen)
                continue
            to.add(item, path.name)
            parsed = Requirement(to.packages[-1])
            if canonicalize_name(parsed.name) == canonicalize_name(project.get("name", "")):
                to.packages.pop()
                _add_extras(document, path, sorted(parsed.extras), to, seen)


def _source_for(listed: Any, extras: Sequence[str]) -> dict[str, Any]:
    """Return the entry of `tool.uv.sources` that applies on Linux with these extras."""

    def applying() -> Iterator[dict[str, Any]]:
        linux = {"sys_platform": "linux", "platform_system": "Linux"}
        for source in listed if isinstance(listed, list) else [listed or {}]:
            if source.get("extra", source.get("group")) not in (None, *extras):
                continue
            if "marker" not in source or Marker(source["marker"]).evaluate(linux):
                yield source

    return next(applying(), {})


def _from_source(text: str, source: dict[str, Any]) -> str:
    """Return a requirement with the URL that uv would take it from, if there is one."""
    url = source.get("url", "")
    if "git" in source:
        revision = source.get("rev") or source.get("tag") or source.get("branch")
        url = f"git+{source['git'].removeprefix('git+')}" + (f"@{revision}" if revision else "")
    if not url:
        return text
    if "subdirectory" in source:
        url += f"#subdirectory={source['subdirectory']}"
    parsed = Requirement(text)
    extras = f"[{','.join(sorted(parsed.extras))}]" if parsed.extras else ""
    return f"{parsed.name}{extras} @ {url}" + (f" ; {parsed.marker}" if parsed.marker else "")
