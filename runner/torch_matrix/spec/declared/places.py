"""Finds the line that states a requirement, in formats whose parsers keep no lines.

This only says where to look. What a file requires is never taken from here.
"""

import re
from collections.abc import Sequence
from pathlib import Path

from packaging.requirements import Requirement

from torch_matrix.errors import InputError
from torch_matrix.spec.document import read_text
from torch_matrix.util.versions import package_name

_STARTS_A_LIST = re.compile(r"(?i)dependencies|requir|deps|packages")
_SAYS_PYTHON = re.compile(r"requires-python|python[_-]requires|^\s*python\s*=")


def place_of(requirement: str, paths: Sequence[Path]) -> tuple[Path, int]:
    """Return the likeliest of the files, and the line in it; the first file and 0 for none."""
    spellings = "[-_.]+".join(map(re.escape, package_name(requirement).split("-")))
    named = re.compile(rf"""(?i)(^\s*|["']|[=:]\s*){spellings}\s*(["'\[<>=!~;@(#]|$)""")
    versions = [one.version.rstrip(".*") for one in Requirement(requirement).specifier]
    best, best_rank = (paths[0], 0), (-1, False)
    for path in paths:
        is_in_list = path.suffix == ".txt"
        for number, line in enumerate(_lines(path), 1):
            is_in_list = is_in_list or bool(_STARTS_A_LIST.search(line))
            if named.search(line) and not re.match(r"\s*(#|keywords|name\b)", line):
                rank = sum(version in line for version in versions), is_in_list
                if rank > best_rank:
                    best, best_rank = (path, number), rank
    return best


def line_of_python(path: Path) -> int:
    return next((n for n, line in enumerate(_lines(path), 1) if _SAYS_PYTHON.search(line)), 0)


def _lines(path: Path) -> list[str]:
    try:
        return read_text(path).splitlines()
    except InputError:  # It is absent, or is a setup.py in an encoding of its own.
        return []
