"""A folder of the user's that cases see, and the copy of it that goes where it cannot be seen."""

import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from torch_matrix.errors import InputError
from torch_matrix.project.listing import MOST_FILES, TOO_MANY, Listing, is_within, list_project
from torch_matrix.project.own_output import is_report
from torch_matrix.project.secrets import is_secret_file
from torch_matrix.util.files import digest, file_digest, show_size

#: A project up to this size is copied whole. Of a larger one only the smallest files go.
MOST_BYTES = 2 << 30
SMALL_FILES_BYTES = 128 << 20
MOST_WATCHED_FOLDERS = 1_000

TOO_LARGE = "it is too large"
SECRET = "it looks like a secret"


@dataclass
class Copy:
    """What is copied of a project. Keys are absolute paths on the runner's machine."""

    #: Each file or empty folder, and where it is read from.
    files: dict[str, Path] = field(default_factory=dict)
    #: Each file or folder that stays out, and why.
    left_out: dict[str, str] = field(default_factory=dict)


@dataclass(eq=False)
class Project:
    root: Path
    #: Paths that the matrix file asks for under `bring`.
    brought: Collection[str] = ()
    #: The scripts and folders of its cases, which go before any other file.
    case_paths: Collection[str] = ()
    #: The files that say what to run. They count by their meaning, elsewhere.
    matrix_file: str = ""
    #: Only the copy may be used, as on another host.
    only_copy: bool = False

    @cached_property
    def listing(self) -> Listing:
        return list_project(str(self.root), self.brought)

    @cached_property
    def watched_folders(self) -> list[str] | None:
        """The folders in which a cell's reads are watched; None if they are too many."""
        if len(self.listing.folders) > MOST_WATCHED_FOLDERS:
            return None
        with_code = {os.path.dirname(path) for path in self.listing.files if path.endswith(".py")}
        return [*self.listing.folders, *(f"{folder}/__pycache__" for folder in sorted(with_code))]

    @cached_property
    def copy(self) -> Copy:
        listing = self.listing
        copy = Copy({path: Path(path) for path in listing.empty_folders}, dict(listing.unlisted))
        copy.left_out |= dict.fromkeys(listing.samples, TOO_MANY)
        sizes = {}
        for path in listing.files:
            with suppress(OSError):
                if os.access(path, os.R_OK):
                    sizes[path] = os.path.getsize(path)
        brought = {path for path in sizes if any(is_within(path, top) for top in self.brought)}
        self._check_brought(sum(sizes[path] for path in brought))

        chosen = self._within_limit(sizes, brought)
        for path, size in sizes.items():
            if path not in chosen:
                copy.left_out[path] = TOO_LARGE
            elif path not in brought and is_secret_file(path, size, str(self.root)):
                copy.left_out[path] = SECRET
            else:
                copy.files[path] = Path(path)
        return copy

    @cached_property
    def content_digest(self) -> str:
        """A digest of the name, content and mode of everything that a container gets a copy of.

        The matrix file counts by its meaning, elsewhere, and our own reports do not count.
        """
        stamps = {
            path: _stamp(source)
            for path, source in self.copy.files.items()
            if path != self.matrix_file and not is_report(source)
        }
        return digest(stamps, self.copy.left_out)

    @property
    def is_hashed_whole(self) -> bool:
        """Whether `content_digest` covers all that a container sees. Mounted files it does not."""
        return not {TOO_LARGE, TOO_MANY}.intersection(self.copy.left_out.values())

    def _check_brought(self, size: int) -> None:
        cut = [path for path, why in self.listing.unlisted.items() if why == TOO_MANY]
        if size > MOST_BYTES or any(is_within(path, top) for path in cut for top in self.brought):
            raise InputError(
                f"`bring` names more than {MOST_FILES:,} files or {show_size(MOST_BYTES)}, "
                "too much to copy into each environment",
                "List data under `mounts`.",
            )

    def _within_limit(self, sizes: dict[str, int], brought: set[str]) -> set[str]:
        if sum(sizes.values()) <= MOST_BYTES:
            return set(sizes)
        tops = set(self.case_paths)
        of_cases = {path for path in sizes if tops.intersection(ancestors(path))}
        chosen = set(brought)
        if sum(sizes[path] for path in of_cases | brought) <= MOST_BYTES:
            chosen |= of_cases
        room = SMALL_FILES_BYTES
        for path in sorted(sizes.keys() - chosen, key=lambda p: (p[-3:] != ".py", sizes[p], p)):
            if sizes[path] <= room:
                room -= sizes[path]
                chosen.add(path)
        return chosen


def _stamp(path: Path) -> str:
    try:
        return "folder" if path.is_dir() else f"{file_digest(path)} {path.stat().st_mode & 0o100}"
    except OSError:
        return "absent"


def ancestors(path: str) -> list[str]:
    """Return an absolute path and the folders above it, but not `/`."""
    parts = path.split("/")
    return ["/".join(parts[:count]) for count in range(len(parts), 1, -1)]


def project_around(path: Path) -> Path:
    """Return the project of a case for which no matrix file names one."""
    for folder in (path, *path.parents):
        if (folder / ".git").exists() and folder != Path.home():
            return folder
    here = Path.cwd()
    if path.is_relative_to(here) and here not in (Path("/"), Path.home()):
        return here
    return path if path.is_dir() else path.parent
