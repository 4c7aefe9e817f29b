"""Lists a project's files: all of them, or as many as can be listed in a moment."""

import heapq
import os
import sys
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import islice

from torch_matrix.project.own_output import OTHER_OUTPUT, RUN_FILES, is_run_folder
from torch_matrix.util.paths import is_within

MOST_FILES = 20_000
MOST_FOLDERS = 5_000

TOO_MANY = "it holds too many files"
TOOL_FOLDER = "it is a tool's own folder"
_TOOL_NAMES = frozenset({".git", ".hg", "node_modules", ".tox", ".nox"})
_TOOL_MARKS = frozenset({"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"})


@dataclass
class Listing:
    """All paths are absolute."""

    folders: list[str] = field(default_factory=list)
    empty_folders: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    #: The symbolic links among the files and folders.
    links: list[str] = field(default_factory=list)
    #: Each folder that was not looked into, and why.
    unlisted: dict[str, str] = field(default_factory=dict)

    @property
    def is_whole(self) -> bool:
        return TOO_MANY not in self.unlisted.values()


def list_project(root: str, wanted: Collection[str] = (), whole: bool = False) -> Listing:
    """List a folder, following links. Tools' folders are listed only if they are `wanted`.

    Unless the `whole` is asked for, limits apply. Folders with few siblings come first, so the
    limits cut off a data set's thousand classes, and not the code.
    """
    listing = Listing()
    waiting = [(1, root)]
    while waiting:
        crowd, folder = heapq.heappop(waiting)
        is_wanted = folder == root or any(is_within(folder, path) for path in wanted)
        room = sys.maxsize - 1 if whole else _room(listing, is_wanted)
        entries = _entries(folder, room + 1) if room else []
        names = {entry.name for entry in entries}
        if is_run_folder(names):  # The user may have files of their own in it, as reports/figures.
            ours = RUN_FILES if folder == root else RUN_FILES | OTHER_OUTPUT
            entries = [entry for entry in entries if entry.name not in ours]
            if not entries and folder != root:
                continue
        if not is_wanted and is_tool_folder(os.path.basename(folder), names):
            listing.unlisted[folder] = TOOL_FOLDER
        elif not room or (len(entries) > room and folder != root):
            listing.unlisted[folder] = TOO_MANY
        else:
            if len(entries) > room:
                listing.unlisted[folder] = TOO_MANY
            below = _add_folder(listing, folder, entries)
            for path in below:
                heapq.heappush(waiting, (crowd * len(below), path))
    return listing


def is_tool_folder(name: str, entries: Collection[str]) -> bool:
    """Whether a folder with these entries is a repository's history, an environment or a cache."""
    if name in _TOOL_NAMES:
        return True
    # Hugging Face marks its downloads as a cache, but a cell with no network needs them.
    holds_downloads = any(entry.startswith(("models--", "datasets--")) for entry in entries)
    return not holds_downloads and not _TOOL_MARKS.isdisjoint(entries)


def _room(listing: Listing, is_wanted: bool) -> int:
    """Return how many entries the next folder may have."""
    room = MOST_FILES - len(listing.files) if len(listing.folders) < MOST_FOLDERS else 0
    # One folder of data must not use up what the others need.
    return max(0, room if is_wanted else room // 2)


def _entries(folder: str, most: int) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as found:
            return sorted(islice(found, most), key=lambda entry: entry.name)
    except OSError:
        return []


def _add_folder(listing: Listing, folder: str, entries: Iterable[os.DirEntry[str]]) -> list[str]:
    """Add a folder with its files, and return the folders in it."""
    below, is_empty = [], True
    for entry in entries:
        if entry.name == "__pycache__":
            continue
        is_empty = False
        if entry.is_symlink():
            target = os.path.realpath(entry.path)
            if not os.path.exists(target) or is_within(os.path.realpath(folder), target):
                continue  # It is broken, or leads to a folder above and so would never end.
            if os.path.isdir(target) or os.path.isfile(target):
                listing.links.append(entry.path)
        if entry.is_dir():
            below.append(entry.path)
        elif entry.is_file():
            listing.files.append(entry.path)
    listing.folders.append(folder)
    if is_empty:
        listing.empty_folders.append(folder)
    return below
