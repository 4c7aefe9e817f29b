"""A folder of the user's that cases see, and what a copy of it is made of."""

import os
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from torch_matrix.project.credential_files import credential_files
from torch_matrix.project.listing import MOST_FILES, Listing, list_project
from torch_matrix.project.own_output import is_report
from torch_matrix.util.files import digest, file_stamp
from torch_matrix.util.paths import ancestors, is_within

#: The most that is copied of a project, besides its Python files and what `bring` names.
MOST_BYTES = 2 << 30
_LARGE_FILE = 64 << 20
_MOST_FOLDERS_OF_A_KIND = 2_000

SECRET = "it holds a credential"

#: A larger file is not read for its digest, so a new copy of it counts as a change.
_LARGEST_READ = 16 << 20


@dataclass
class Copy:
    """Sorts all of a project's files. Keys are absolute paths on the runner's machine."""

    #: Each file or empty folder that is copied, and where it is read from.
    files: dict[str, Path] = field(default_factory=dict)
    #: The size of each file that is too large to copy, or one of too many.
    data: dict[str, int] = field(default_factory=dict)
    #: Each file or folder that stays out of containers, and why.
    left_out: dict[str, str] = field(default_factory=dict)
    #: The paths that are symbolic links in the project, and where they really lead.
    links: dict[str, str] = field(default_factory=dict)

    def real_path(self, path: str) -> str:
        """Return where a path really leads, without a look at the disk."""
        for above in ancestors(path) if self.links else ():
            if above in self.links:
                return self.links[above] + path.removeprefix(above)
        return path


@dataclass(frozen=True, eq=False)
class Checkout:
    """How a commit differs from the files on disk. Keys are absolute paths in the repository."""

    repository: Path
    #: Where the commit is checked out, for builds to read.
    folder: Path
    #: The files that the commit has in another form, or has alone, each with its copy in `folder`.
    files: Mapping[str, Path]
    #: The same for symbolic links, each with its text.
    links: Mapping[str, str]
    #: The files that it lacks.
    removed: Collection[str]


@dataclass(eq=False)
class Project:
    """A folder of the user's. Its files are listed and sorted once, when first asked for."""

    root: Path
    #: Paths that the matrix file asks for under `bring`.
    brought: Collection[str] = ()
    #: The files that say what to run. They count by their meaning, elsewhere.
    matrix_file: str = ""
    #: Only the copy may be used, as on another host.
    only_copy: bool = False
    #: The commit that cells see at `root`, in place of the files there.
    checkout: Checkout | None = None

    @cached_property
    def listing(self) -> Listing:
        """Its files, as far as they can be listed in a moment."""
        return list_project(str(self.root), self.brought)

    @cached_property
    def links(self) -> dict[str, str]:
        """The symbolic links in its `listing` that lead out of it, and where they lead."""
        links = {path: os.path.realpath(path) for path in self.listing.links}
        return {path: to for path, to in links.items() if not is_within(to, str(self.root))}

    def top_entry(self, path: str) -> str:
        """Return the file or folder directly under `root` that is, or holds, a path."""
        return f"{self.root}/{path.removeprefix(f'{self.root}/').partition('/')[0]}"

    def place_of(self, path: Path) -> Path:
        """Return where a cell sees a path, which may be one in the folder of its `checkout`."""
        if self.checkout and path.is_relative_to(self.checkout.folder):
            place = self.checkout.repository / path.relative_to(self.checkout.folder)
            return place if place.is_relative_to(self.root) else path
        return path

    @cached_property
    def listed_copy(self) -> Copy:
        """The files of its `listing`, sorted by how they get into a container."""
        return self._sorted(self.listing)

    @cached_property
    def copy(self) -> Copy:
        """The same for all of its files, however long they take to list."""
        if self.listing.is_whole:
            return self.listed_copy
        return self._sorted(list_project(str(self.root), self.brought, whole=True))

    def _sorted(self, listing: Listing) -> Copy:
        sizes = {}
        for path in listing.files:
            with suppress(OSError):
                if os.access(path, os.R_OK):
                    sizes[path] = os.path.getsize(path)
        brought = {path for path in sizes if any(is_within(path, top) for top in self.brought)}
        secrets = credential_files(self.root, [path for path in sizes if path not in brought])
        others = {p: size for p, size in sizes.items() if p not in brought and p not in secrets}
        data = _too_much_to_copy(others, f"{self.root}/")
        copied = [*listing.empty_folders, *(p for p in sizes if p not in data and p not in secrets)]
        copy = Copy(
            files={path: Path(path) for path in copied},
            data=data,
            left_out=listing.unlisted | dict.fromkeys(sorted(secrets), SECRET),
            links={path: os.path.realpath(path) for path in listing.links},
        )
        if self.checkout:
            self._apply(self.checkout, copy)
        return copy

    def _apply(self, checkout: Checkout, copy: Copy) -> None:
        gone = {*checkout.removed, *checkout.links, *checkout.files}
        copy.files = {p: file for p, file in copy.files.items() if gone.isdisjoint(ancestors(p))}
        copy.data = {p: size for p, size in copy.data.items() if gone.isdisjoint(ancestors(p))}
        for path, file in checkout.files.items():
            is_left_out = any(above in copy.left_out for above in ancestors(path))
            if is_within(path, str(self.root)) and not is_left_out:
                copy.files[path] = file

    @cached_property
    def content_digest(self) -> str:
        """A digest of the name, content and mode of its files. See `is_hashed_whole`.

        The matrix file counts by its meaning, elsewhere, and our own reports do not count.
        """
        copy = self.listed_copy
        stamps = {
            path: file_stamp(source, _LARGEST_READ)
            for path, source in copy.files.items()
            if path != self.matrix_file and not is_report(source)
        }
        held_back = sorted(path for path, why in copy.left_out.items() if why == SECRET)
        return digest(stamps, copy.data, held_back, self.checkout and dict(self.checkout.links))

    @property
    def is_hashed_whole(self) -> bool:
        """Whether `content_digest` covers all that a container sees. Large data it does not."""
        return self.listing.is_whole and not self.listed_copy.data


def _too_much_to_copy(sizes: dict[str, int], root: str) -> dict[str, int]:
    """Return the files that do not fit into a copy.

    Files of one kind under one top folder go together, the lightest kind first. So a data set
    stays out whole, and the labels and checkpoints beside it are copied and can be written to.
    """
    kinds: defaultdict[object, dict[str, int]] = defaultdict(dict)
    for path, size in sizes.items():
        top, _, below = path.removeprefix(root).partition("/")
        if not path.endswith(".py"):
            kinds[top if below else "", os.path.splitext(path)[1], size > _LARGE_FILE][path] = size
    data: dict[str, int] = {}
    room, count = MOST_BYTES, MOST_FILES
    for files in sorted(kinds.values(), key=_weight):
        is_spread_out = len(set(map(os.path.dirname, files))) > _MOST_FOLDERS_OF_A_KIND
        if sum(files.values()) <= room and len(files) <= count and not is_spread_out:
            room, count = room - sum(files.values()), count - len(files)
        else:
            data |= files
    return data


def _weight(files: dict[str, int]) -> float:
    return sum(files.values()) / MOST_BYTES + len(files) / MOST_FILES


def repository_around(path: Path) -> Path | None:
    """Return the top of the git repository that holds a path, unless that is the home folder."""
    folders = (folder for folder in (path, *path.parents) if folder != Path.home())
    return next((folder for folder in folders if (folder / ".git").exists()), None)


def project_around(path: Path) -> Path:
    """Return the project of a case for which no matrix file names one."""
    if repository := repository_around(path):
        return repository
    here = Path.cwd()
    if path.is_relative_to(here) and here not in (Path("/"), Path.home()):
        return here
    return path if path.is_dir() else path.parent
