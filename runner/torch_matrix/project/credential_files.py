"""Finds the untracked files that hold a credential. They stay out of containers and other hosts."""

import os
import re
import stat
import subprocess
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from torch_matrix.project.credential_clues import SURE, Clue, clues_in

#: The files of one suffix share this many bytes of reading, so a data set costs a page for each.
_BYTES_FOR_A_SUFFIX = 4 << 20
_LEAST_BYTES = 4 << 10
#: A notebook's code lies between its pictures, so more of it is read.
_NOTEBOOK_BYTES = 16 << 20
#: With more values than this, a field such as `token` is an id in a data set.
_MOST_VALUES = 8
_NEVER_TEXT = re.compile(r"(?i)\.(jpe?g|png|webp|tiff?|bmp|wav|flac|mp[34]|np[yz]|pth?|pyc|so)")


def credential_files(root: Path, files: Iterable[str]) -> set[str]:
    """Return those of a project's files, given by absolute path, that must be held back."""
    tracked = _tracked_files(root)
    by_suffix = defaultdict(list)
    for path in files:
        # Git tracks only where a link leads, and not what is there.
        if path not in tracked or (os.path.islink(path) and os.path.realpath(path) not in tracked):
            by_suffix[os.path.splitext(path)[1]].append(path)
    found: set[str] = set()
    for suffix, paths in by_suffix.items():
        if not _NEVER_TEXT.fullmatch(suffix):
            share = max(_BYTES_FOR_A_SUFFIX // len(paths), _LEAST_BYTES)
            found |= _with_credentials(
                root, paths, _NOTEBOOK_BYTES if suffix == ".ipynb" else share
            )
    return found


def _with_credentials(root: Path, paths: list[str], most_bytes: int) -> set[str]:
    """Return the files with a sure clue, or with one that is too rare among them to be data."""
    clues: dict[str, set[Clue]] = {}
    values: dict[str, set[str]] = defaultdict(set)
    ids: set[str] = set()
    for path in paths:
        clues[path] = clues_in(_start_of(path, most_bytes), path.removeprefix(f"{root}/"), ids)
        for field, value in clues[path]:
            values[field].add(value)
            if field != SURE and len(values[field]) > _MOST_VALUES:
                ids.add(field)
    return {path for path, own in clues.items() if any(clue.field not in ids for clue in own)}


def _start_of(path: str, size: int) -> bytes:
    try:
        if not stat.S_ISREG(os.stat(path).st_mode):
            return b""
        with open(path, "rb", buffering=0) as stream:
            return stream.read(size)
    except OSError:  # Then it cannot be copied either.
        return b""


def _tracked_files(root: Path) -> set[str]:
    """Return the files that git tracks: none outside a repository, or without git."""
    command = ["git", "-c", "core.fsmonitor=", "ls-files", "-z", "--recurse-submodules"]
    try:
        names = subprocess.run(command, cwd=root, capture_output=True).stdout
    except OSError:
        return set()
    return {f"{root}/{name}" for name in os.fsdecode(names).split("\0")}
