"""Lists a project's files in bounded time, however much data it holds."""

import heapq
import os
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import islice

from torch_matrix.project.own_output import RUN_FILES, is_run_folder

MOST_FILES = 20_000
MOST_FOLDERS = 5_000
#: How many names are kept of a folder that is not listed whole.
SAMPLE = 20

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
    #: A few of the files in the folders that hold too many.
    samples: list[str] = field(default_factory=list)


def list_project(root: str, wanted: Collection[str] = ()) -> Listing:
    """List a folder, following links. Tools' folders are listed only if they are `wanted`.

    Folders with few siblings come first. So the limits cut off a data set's thousand classes, and
    not the code.
    """
    listing = Listing()
    waiting = [(1, root)]
    while waiting:
        crowd, folder = heapq.heappop(waiting)
        room = MOST_FILES - len(listing.files) if len(listing.folders) < MOST_FOLDERS else 0
        is_wanted = folder == root or any(is_within(folder, path) for path in wanted)
        if not is_wanted:
            room //= 2  # One folder of data must not use up what the others need.
        entries = _entries(folder, max(room, SAMPLE) + 1) if room else []
        names = {entry.name for entry in entries}
        if is_run_folder(names):
            if folder != root:
                continue
            entries = [entry for entry in entries if entry.name not in RUN_FILES]
        if not is_wanted and (os.path.basename(folder) in _TOOL_NAMES or names & _TOOL_MARKS):
            listing.unlisted[folder] = TOOL_FOLDER
        elif not room or (len(entries) > room and folder != root):
            listing.unlisted[folder] = TOO_MANY
            listing.samples += [entry.path for entry in entries[:SAMPLE] if entry.is_file()]
        else:
            if len(entries) > room:
                listing.unlisted[folder] = TOO_MANY
            below = _add_folder(listing, folder, entries)
            for path in below:
                heapq.heappush(waiting, (crowd * len(below), path))
    return listing


def is_within(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies under it."""
    return f"{path}/".startswith(folder.rstrip("/") + "/")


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
