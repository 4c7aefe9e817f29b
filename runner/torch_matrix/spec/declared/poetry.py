"""Reads Poetry's tables in a pyproject.toml, and spells their dependencies as requirements."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from torch_matrix.spec.declared.requirements import Requirements


def poetry_lists(poetry: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Return the dependencies of each group and extra. The main ones have no name."""
    main = {name: on for name, on in poetry.get("dependencies", {}).items() if name != "python"}
    lists = {"": {name: on for name, on in main.items() if not _is_optional(on)}}
    for extra, names in poetry.get("extras", {}).items():
        wanted = set(map(canonicalize_name, names))
        lists[extra] = {name: on for name, on in main.items() if canonicalize_name(name) in wanted}
    if "dev-dependencies" in poetry:
        lists["dev"] = lists.get("dev", {}) | poetry["dev-dependencies"]
    for name, group in poetry.get("group", {}).items():
        lists[name] = lists.get(name, {}) | group.get("dependencies", {})
    return {canonicalize_name(name): dependencies for name, dependencies in lists.items()}


def _is_optional(constraint: Any) -> bool:
    return all(one.get("optional") for one in _alternatives(constraint))


def _alternatives(constraint: Any) -> list[dict[str, Any]]:
    listed = constraint if isinstance(constraint, list) else [constraint]
    return [one if isinstance(one, dict) else {"version": one} for one in listed]


def poetry_requirements(
    dependencies: dict[str, Any], poetry: dict[str, Any], path: Path, found: Requirements
) -> Iterator[str]:
    """Yield a requirement for each dependency. Its index, or a note on it, goes to `found`."""
    for name, constraint in dependencies.items():
        for one in _alternatives(constraint):
            if "path" in one or "file" in one:
                found.notes.append(
                    f"{path.name}: {name} is a path, and is left out; see `install`."
                )
                continue
            from poetry.core.factory import Factory

            for source in poetry.get("source", []):
                is_general = source.get("priority") != "explicit"
                if "url" in source and (is_general or source["name"] == one.get("source")):
                    found.add_index(source["url"], path.name)
            dependency = Factory.create_dependency(name, one | {"version": "*"})
            requirement = Requirement(dependency.to_pep_508())
            if not requirement.url:
                requirement.specifier = SpecifierSet(specifier(one.get("version", "*")))
            yield str(requirement)


def specifier(constraint: str) -> str:
    """Return `>=2.3,<3.0` for `^2.3`. A specifier has no "or", so `A || B` becomes their span."""
    from poetry.core.constraints.version import (
        Version,
        VersionRange,
        VersionUnion,
        parse_constraint,
    )

    with suppress(InvalidSpecifier):
        return str(SpecifierSet(constraint))
    parsed = parse_constraint(constraint)
    if isinstance(parsed, VersionUnion) and "||" in str(parsed):
        low, high = parsed.ranges[0], parsed.ranges[-1]
        parsed = VersionRange(low.min, high.max, low.include_min, high.include_max)
    if isinstance(parsed, Version):
        return f"=={parsed}"
    return "" if parsed.is_any() else str(parsed)
