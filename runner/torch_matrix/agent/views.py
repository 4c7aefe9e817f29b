"""Gives each cell a view of the project: a folder under which its files have their usual paths.

What a cell writes in its view reaches neither the user's files nor another cell.
"""

import os
import shutil
import sys
from contextlib import suppress
from typing import Any, Dict, Iterator, List, Set, Tuple

from . import overlay
from .protocol import COPIES, Request, Setup
from .watch import BYTECODE

#: Past these, and outside the cell's own folder, files are hard links to the agent's copy.
MOST_COPIES = 300
LARGEST_COPY = 1 << 20
_MOST_SPARE_VIEWS = 8


def is_within(path: str, folder: str) -> bool:
    return (path + "/").startswith(folder.rstrip("/") + "/")


def remove(folder: str) -> None:
    """Remove a folder, even where a cell or an overlay left parts of it unreadable."""
    shutil.rmtree(folder, ignore_errors=True)
    if os.path.exists(folder):
        for parent, names, _ in os.walk(folder):
            for path in (os.path.join(parent, name) for name in names):
                if not os.path.islink(path):
                    with suppress(OSError):
                        os.chmod(path, 0o700)
        shutil.rmtree(folder, ignore_errors=True)


class Overlays:
    """Views that are mounted over this machine's own files."""

    changed = False

    def __init__(self, root: str, setup: Setup) -> None:
        self._view, self._folders = os.path.join(root, "view"), setup.overlays
        self._links = setup.links
        self._staged, self._generated = os.path.join(root, COPIES), setup.generated
        #: Modules that earlier cells compiled, under their paths in the project.
        self._bytecode = os.path.join(root, "bytecode")
        self._compiled: Set[str] = set()

    def make(self, request: Request) -> str:
        return self._view

    def enter(self, request: Request, scratch: str) -> None:
        """Mount the view. Called in the cell's own process."""
        writes = os.path.join(scratch, "writes")
        for project in request.projects:  # An overlay cannot copy another user's folder above it.
            os.makedirs(writes + project, exist_ok=True)
        for path, target in self._links.items():
            _link(writes + path, self._view + target)
        for path in self._generated:
            os.makedirs(os.path.dirname(writes + path), exist_ok=True)
            shutil.copy(self._staged + path, writes + path)
        for path in self._compiled:
            with suppress(OSError):
                os.makedirs(os.path.dirname(writes + path), exist_ok=True)
                os.link(self._bytecode + path, writes + path)
        overlay.enter(self._view, writes, self._folders)

    def moved(self, path: str, view: str, request: Request) -> str:
        """Return where in the view an entry of the module search path is."""
        in_project = any(is_within(path, project) for project in request.projects)
        if in_project and not any(is_within(path, p) for p in (sys.prefix, sys.base_prefix)):
            return view + path
        return path

    def release(self, view: str, request: Request, scratch: str, written: bool) -> None:
        """Keep the cell's bytecode, so that the next one need not compile the project again."""
        writes = os.path.join(scratch, "writes")
        for folder, _, names in os.walk(writes):
            source, name = os.path.split(folder[len(writes) :])
            for file in names if name == BYTECODE else ():
                module = os.path.join(source, file.partition(".")[0] + ".py")
                if os.path.exists(module) and not os.path.lexists(writes + module):
                    path = os.path.join(source, BYTECODE, file)
                    with suppress(OSError):
                        os.makedirs(os.path.dirname(self._bytecode + path), exist_ok=True)
                        os.replace(writes + path, self._bytecode + path)
                        self._compiled.add(path)


class Copies:
    """Views that are made of the copy which the runner staged."""

    def __init__(self, root: str, setup: Setup) -> None:
        self._root, self._staged, self._links = root, os.path.join(root, COPIES), setup.links
        self._count = self._in_use = 0
        #: Views that no cell has changed, for the next cell with the same needs.
        self._spare: List[Tuple[Any, str]] = []
        self._listings: Dict[str, Set[Any]] = {}
        #: A cell has changed a staged file through a hard link.
        self.changed = False

    def make(self, request: Request) -> str:
        self._in_use += 1
        for needs, view in self._spare:
            if needs == _needs(request):
                self._spare.remove((needs, view))
                return view
        self._count += 1
        view = os.path.join(self._root, f"view{self._count}")
        budget = [MOST_COPIES]
        for project in request.projects:
            if project not in self._listings:
                self._listings[project] = set(_listing(self._staged + project))
            self._mirror(project, view, request.folder, budget)
        for path, target in self._links.items():
            if not any(is_within(project, path) for project in request.projects):
                _link(view + path, target)
        return view

    def enter(self, request: Request, scratch: str) -> None:
        """A copy needs nothing more."""

    def moved(self, path: str, view: str, request: Request) -> str:
        """Return where in the view an entry of the module search path is."""
        if is_within(path, self._staged):
            return view + path[len(self._staged) :]
        if any(is_within(path, project) for project in request.projects):
            return view + path if os.path.exists(view + path) else path
        return path

    def release(self, view: str, request: Request, scratch: str, written: bool) -> None:
        """Keep the view if it is as it was made, and notice changes to the staged files."""
        self._in_use -= 1
        if written:
            remove(view)
        else:
            self._spare.append((_needs(request), view))
        if len(self._spare) > _MOST_SPARE_VIEWS:
            remove(self._spare.pop(0)[1])
        if written or self._in_use:
            for project, listing in self._listings.items():
                if set(_listing(self._staged + project)) != listing:
                    self.changed = True

    def _mirror(self, folder: str, view: str, own: str, budget: List[int]) -> None:
        source, target = self._staged + folder, view + folder
        os.makedirs(target, exist_ok=True)
        entries = [entry for entry in os.scandir(source) if entry.name != BYTECODE]
        is_own = is_within(folder, own)
        for entry in sorted(entries, key=lambda entry: entry.is_dir()):
            copy = os.path.join(target, entry.name)
            if entry.is_dir():
                self._mirror(os.path.join(folder, entry.name), view, own, budget)
            elif is_own and budget[0] and entry.stat().st_size <= LARGEST_COPY:
                budget[0] -= 1
                shutil.copy2(entry.path, copy)
            else:
                try:
                    os.link(entry.path, copy)
                except FileExistsError:  # One project lies within another.
                    pass
                except OSError:
                    shutil.copy2(entry.path, copy)
        if any(entry.name == "__init__.py" for entry in entries):
            with suppress(OSError):  # Else each cell would compile the project's packages again.
                os.makedirs(os.path.join(source, BYTECODE), exist_ok=True)
                os.symlink(os.path.join(source, BYTECODE), os.path.join(target, BYTECODE))


def _needs(request: Request) -> Any:
    return request.projects, request.folder, request.helper


def _link(path: str, target: str) -> None:
    with suppress(OSError):
        os.makedirs(os.path.dirname(path), exist_ok=True)
        os.symlink(target, path)


def _listing(folder: str) -> Iterator[Any]:
    with suppress(OSError):
        for entry in list(os.scandir(folder)):
            if not entry.is_dir(follow_symlinks=False):
                status = entry.stat(follow_symlinks=False)
                yield entry.path, status.st_size, status.st_mtime_ns
            elif entry.name != BYTECODE:
                yield from _listing(entry.path)
