"""Reads the dependencies in a pyproject.toml."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from packaging.dependency_groups import resolve_dependency_groups
from packaging.errors import ExceptionGroup
from packaging.markers import Marker
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from torch_matrix.errors import InputError
from torch_matrix.spec.declared.poetry import poetry_lists, poetry_requirements, specifier
from torch_matrix.spec.declared.requirements import Requirements, read_requirements
from torch_matrix.spec.document import read_toml, suggest, table_at
from torch_matrix.util.redact import without_credentials
from torch_matrix.util.versions import package_name

_DYNAMIC = ("tool", "setuptools", "dynamic")
_HATCH_NAMES = {"hatch-test": "test", "default": "dev"}


def read_pyproject(path: Path, extras: Sequence[str], found: Requirements) -> None:
    """Add the project's dependencies, and those of the named extras or dependency groups."""
    document = read_toml(path)
    project, uv = document.get("project", {}), table_at(document, "tool", "uv")
    poetry = table_at(document, "tool", "poetry")
    dependencies = project.get("dependencies", [])
    if not isinstance(dependencies, list):
        raise InputError(f"{path}: `dependencies` should be a list of requirements")
    if "dependencies" in poetry and not dependencies:
        dependencies = poetry_requirements(poetry_lists(poetry)[""], poetry, path, found)
    elif (dynamic := table_at(document, *_DYNAMIC, "dependencies")) or not (project or extras):
        _read_dynamic(dynamic, path, found)
    listed = Requirements()
    for text in [*dependencies, *_of_extras(document, path, extras, found, set())]:
        listed.add(text, path.name)
    _check_conflicts(uv, extras, path)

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
    if not found.python and (python := table_at(poetry, "dependencies").get("python")):
        found.python = re.sub(r"^==(\d+\.\d+)$", r"==\1.*", specifier(python))


def lists_needs(document: dict[str, Any]) -> bool:
    """Return whether the file has a table in which a project's dependencies belong."""
    if table_at(document, "tool", "poetry", "dependencies"):
        return True
    return "project" in document and not _left_to_backend(document)


def is_dynamic(document: dict[str, Any], folder: Path) -> bool:
    """Return whether only the build backend can tell the dependencies or the extras."""
    has_backend = "project" in document or "build-system" in document
    return (has_backend or (folder / "setup.py").is_file()) and not lists_needs(document)


def _left_to_backend(document: dict[str, Any]) -> bool:
    dynamic = table_at(document, "project").get("dynamic", [])
    return any(
        key in dynamic and not table_at(document, *_DYNAMIC, key)
        for key in ("dependencies", "optional-dependencies")
    )


def extras_in(document: dict[str, Any]) -> set[str]:
    """Return the names that may follow the package in brackets."""
    return _names(
        table_at(document, "project", "optional-dependencies"),
        table_at(document, *_DYNAMIC, "optional-dependencies"),
        table_at(document, "tool", "poetry", "extras"),
    )


def groups_in(document: dict[str, Any], of_locks: bool = False) -> set[str]:
    """Return the dependency groups. The locks that are read have none of PDM's or Hatch's."""
    tool = table_at(document, "tool")
    has_dev = any("dev-dependencies" in table_at(tool, name) for name in ("poetry", "uv"))
    names = _names(table_at(document, "dependency-groups"), table_at(tool, "poetry", "group"))
    if not of_locks:
        names |= set(_tools_groups(document))
    return names | {"dev"} if has_dev else names


def _tools_groups(document: dict[str, Any]) -> dict[str, list[str]]:
    """Return PDM's groups, and Hatch's environments as if they were groups."""
    groups: dict[str, list[str]] = {}
    for name, texts in table_at(document, "tool", "pdm", "dev-dependencies").items():
        groups[canonicalize_name(name)] = [text for text in texts if not text.startswith("-e")]
    project = table_at(document, "project").get("name", "")
    for name in table_at(document, "tool", "hatch", "envs"):
        env = table_at(document, "tool", "hatch", "envs", name)
        texts = [*env.get("dependencies", []), *env.get("extra-dependencies", [])]
        texts += [f"{project}[{feature}]" for feature in env.get("features", [])]
        if texts := [text for text in texts if "{" not in text]:  # Only Hatch can fill those in.
            groups.setdefault(_HATCH_NAMES.get(name, canonicalize_name(name)), []).extend(texts)
    return groups


def _names(*tables: dict[str, Any]) -> set[str]:
    return {canonicalize_name(name) for table in tables for name in table}


def _read_dynamic(table: dict[str, Any], path: Path, found: Requirements) -> None:
    """Read the requirements files that setuptools takes a list of dependencies from."""
    files = table.get("file")
    if not files:
        raise InputError(
            f"{path} does not list its dependencies under [project]",
            "Name a requirements file, or let `install: .` build the project.",
        )
    for name in [files] if isinstance(files, str) else files:
        read_requirements(path.parent / name, found)


def _of_extras(
    document: dict[str, Any], path: Path, names: Sequence[str], found: Requirements, seen: set[str]
) -> Iterator[str]:
    """Yield the requirements of extras and groups, and of the project's extras that they name."""
    known = sorted(extras_in(document) | groups_in(document))
    project = canonicalize_name(table_at(document, "project").get("name", ""))
    for name in map(canonicalize_name, names):
        if name not in known:
            raise InputError(f"{path} has no extra or group {name!r}", suggest(name, known))
        if name in seen:
            continue
        seen.add(name)
        included = _item(table_at(document, "tool", "poetry", "group"), name, {})
        yield from _of_extras(document, path, included.get("include-groups", []), found, seen)
        for text in _of_extra(document, path, name, found):
            found.add(text, path.name, [])  # Says what is wrong with it.
            if package_name(text) == project:
                yield from _of_extras(document, path, sorted(Requirement(text).extras), found, seen)
            else:
                yield text


def _of_extra(document: dict[str, Any], path: Path, name: str, found: Requirements) -> list[str]:
    extras, groups = table_at(document, "project", "optional-dependencies"), "dependency-groups"
    if name in _names(extras):
        return list(_item(extras, name, []))
    if dynamic := _item(table_at(document, *_DYNAMIC, "optional-dependencies"), name, {}):
        _read_dynamic(dynamic, path, found)
        return []
    poetry = table_at(document, "tool", "poetry")
    texts = list(poetry_requirements(poetry_lists(poetry).get(name, {}), poetry, path, found))
    texts += _tools_groups(document).get(name, [])
    if name == "dev":
        texts += table_at(document, "tool", "uv").get("dev-dependencies", [])
    if name in _names(table_at(document, groups)):
        try:
            texts += resolve_dependency_groups(document[groups], name)
        except ExceptionGroup as errors:
            reason = without_credentials(str(errors.exceptions[0]).partition("\n")[0])
            raise InputError(f"{path}: the group {name!r} is not valid: {reason}") from None
    return texts


def _item(table: dict[str, Any], name: str, default: Any) -> Any:
    return next((item for key, item in table.items() if canonicalize_name(key) == name), default)


def _check_conflicts(uv: dict[str, Any], extras: Sequence[str], path: Path) -> None:
    for conflict in uv.get("conflicts", []):
        names = [item.get("extra", item.get("group")) for item in conflict]
        if len(both := [name for name in names if name in extras]) > 1:
            raise InputError(f"{path}: {' and '.join(both)} conflict", "Name only one of them.")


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
