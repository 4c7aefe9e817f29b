"""Reads what tox installs for tests, from tox.ini, tox.toml or pyproject.toml."""

import re
from collections.abc import Iterator, Sequence
from configparser import RawConfigParser
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch_matrix.spec.declared.requirements import Requirements, read_lines
from torch_matrix.spec.declared.setup_files import read_ini
from torch_matrix.spec.document import table_at, toml_tables

#: `old,new: dependency`: the factors of the environments that a line is for.
_CONDITION = re.compile(r"([\w{}!.-]+(?:\s*,\s*[\w{}!.-]+)*)\s*:\s+(.*)")
_REFERENCE = re.compile(r"\{\[([^\]]+)\](\w+)\}")
_ROOT = re.compile(r"\{(toxinidir|tox_root)\}(/|\{/\})")
_TORCH = re.compile(r"torch\s*(==|~=|<)[\w\s.,*<>=!~+]+")
_FOR_EVERY_TEST = frozenset({"test", "tests", "py", "py3", "pytest", "unit"})
_DEEPEST_REFERENCE = 3


@dataclass
class Tox:
    """What all of tox's test environments share, and the torch that only some of them get."""

    deps: list[str] = field(default_factory=list)
    #: Extras of the package, and dependency groups.
    extras: list[str] = field(default_factory=list)
    torches: list[str] = field(default_factory=list)


def read_tox(path: Path, extras: Sequence[str], found: Requirements) -> None:
    for line in tox_settings(path).deps:
        if "{" in line:
            found.notes.append(f"{path.name}: a line with a substitution of tox's is left out.")
        else:
            read_lines([line], path, found, are_numbered=False)


def tox_settings(path: Path) -> Tox:
    if path.suffix == ".toml":
        tables = toml_tables(path)
        return _from_toml(tables if path.name == "tox.toml" else table_at(tables, "tool", "tox"))
    return _from_ini(read_ini(path))


def _from_toml(tables: dict[str, Any]) -> Tox:
    def texts(table: dict[str, Any], key: str) -> list[str]:
        return [_ROOT.sub("", item) for item in table.get(key, []) if isinstance(item, str)]

    base = table_at(tables, "env_run_base")
    others = [texts(table_at(tables, "env", name), "deps") for name in table_at(tables, "env")]
    return Tox(
        texts(base, "deps"),
        texts(base, "extras") + texts(base, "dependency_groups"),
        [text for deps in others for text in deps if _TORCH.fullmatch(text)],
    )


def _from_ini(config: RawConfigParser) -> Tox:
    def shared(key: str) -> list[str]:
        return [text for is_shared, text in _lines(config, "testenv", key) if is_shared]

    sections = [name for name in config.sections() if name.partition(":")[0] == "testenv"]
    every = [text for name in sections for _, text in _lines(config, name, "deps")]
    return Tox(
        shared("deps"),
        " ".join(shared("extras") + shared("dependency_groups")).replace(",", " ").split(),
        [text for text in every if _TORCH.fullmatch(text)],
    )


def _lines(
    config: RawConfigParser, section: str, key: str, depth: int = 0
) -> Iterator[tuple[bool, str]]:
    """Yield each line of a value, and whether it holds for every test environment."""
    for line in (config.get(section, key, fallback="") or "").splitlines():
        text, is_shared = _ROOT.sub("", line.strip()), True
        if condition := _CONDITION.fullmatch(text):
            text = condition[2]
            is_shared = bool(_FOR_EVERY_TEST.intersection(re.split(r"\s*,\s*", condition[1])))
        if (reference := _REFERENCE.fullmatch(text)) and depth < _DEEPEST_REFERENCE:
            inner = _lines(config, reference[1], reference[2], depth + 1)
            yield from ((is_shared and holds, text) for holds, text in inner)
        elif text:
            yield is_shared, text
