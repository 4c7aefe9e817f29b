"""Chooses which of the files that a cell wrote are kept, and sets them aside for the runner."""

import os
import re
import shutil
from typing import Dict, List, Mapping, Pattern, Tuple

from .paths import BYTECODE, is_within
from .protocol import MOST_KEPT_BYTES, MOST_KEPT_FILES, Request

#: The first folder in the name of a file that was written outside the cell's own folder.
ELSEWHERE = "_elsewhere"
_TOOL_CACHES = frozenset(
    {BYTECODE, ".git", ".hypothesis", ".ipynb_checkpoints", ".mypy_cache", ".nox", ".pytest_cache"}
    | {".ruff_cache", ".tox", ".venv", "dist-packages", "node_modules", "site-packages"}
)
_WILDCARDS = {"**/": "(.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def set_aside(
    written: Mapping[str, str], request: Request, links: Mapping[str, str], target: str
) -> Tuple[List[str], List[str]]:
    """Move the files to keep into `target`. Return their names, and those of the dropped ones.

    `written` has each file's path and where it is now. `links` are the project's, with where they
    lead. The files that `request.keep` names are kept at any size, and the others smallest first.
    """
    files = {_name(path, request, links): file for path, file in written.items()}
    patterns = [_pattern(glob) for glob in request.keep or ()]
    kept, dropped = [], []
    room, count = MOST_KEPT_BYTES, MOST_KEPT_FILES
    sizes = {name: os.path.getsize(file) for name, file in files.items()}
    for name in sorted(files, key=lambda name: (sizes[name], name)):
        if _is_ours(name, request):
            continue
        if not any(pattern.fullmatch(name) for pattern in patterns):
            if _TOOL_CACHES.intersection(name.split("/")):
                continue
            if sizes[name] > room or not count:
                dropped.append(name)
                continue
            room, count = room - sizes[name], count - 1
        try:
            _move(files[name], os.path.join(target, name))
            kept.append(name)
        except OSError:
            dropped.append(name)
    return sorted(kept), dropped[::-1]


def _name(path: str, request: Request, links: Mapping[str, str]) -> str:
    """Return a file's path from the cell's folder, as the project spells it."""
    if not any(is_within(path, project) for project in request.projects):
        spellings: Dict[str, str] = {to: link for link, to in links.items() if is_within(path, to)}
        if spellings:
            path = spellings[max(spellings)] + path[len(max(spellings)) :]
    if is_within(path, request.folder):
        return os.path.relpath(path, request.folder)
    top = next((project for project in request.projects if is_within(path, project)), "/")
    return os.path.join(ELSEWHERE, os.path.relpath(path, top))


def _is_ours(name: str, request: Request) -> bool:
    is_helper = request.helper and os.path.basename(name) == "matrix_case.py"
    return is_helper or f"{BYTECODE}/" in name


def _pattern(glob: str) -> Pattern[str]:
    """Match what a glob names, and all within a folder that it names."""
    parts = re.findall(r"\*\*/?|\[[^\]]+\]|.", os.path.normpath(glob))
    for index, part in enumerate(parts):
        if len(part) > 2 and part.startswith("["):
            parts[index] = re.sub(r"^\[!", "[^", part.replace("\\", "\\\\"))
        else:
            parts[index] = _WILDCARDS.get(part, re.escape(part))
    return re.compile("".join(parts) + "(/.*)?", re.DOTALL)


def _move(file: str, target: str) -> None:
    os.makedirs(os.path.dirname(target), exist_ok=True)
    if os.stat(file).st_nlink > 1:  # Other cells share it.
        shutil.copyfile(file, target)
    else:
        os.rename(file, target)
