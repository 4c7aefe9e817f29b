"""Gives each cell a folder of its own, so that cells side by side never share a file."""

import os
import shutil
from contextlib import suppress
from typing import Any, Dict, Iterator, List, Set

#: Past these, and outside the case's own folder, files are hard links to the staged copy.
MOST_COPIES = 300
LARGEST_COPY = 1 << 20
PROJECT, WORK = "project", "work"
_BYTECODE = "__pycache__"


class Shared:
    """Watches the staged files that cells reach through links and imports, and so could change."""

    def __init__(self, root: str) -> None:
        self.root = root
        self.changed = False
        self._first: Dict[str, Set[Any]] = {}

    def look(self, tree: str) -> bool:
        """Whether any has changed so far. The first look at a tree says how it should be."""
        for name in {tree, PROJECT}:
            if not self.changed:
                now = set(_listing(os.path.join(self.root, name)))
                self.changed = self._first.setdefault(name, now) != now
        return self.changed

    def before(self, tree: str) -> bool:
        return self.changed if tree in self._first else self.look(tree)


def _listing(folder: str) -> Iterator[Any]:
    with suppress(OSError):
        for entry in list(os.scandir(folder)):
            if not entry.is_dir(follow_symlinks=False):
                status = entry.stat(follow_symlinks=False)
                yield entry.path, status.st_size, status.st_mtime_ns
            elif entry.name != _BYTECODE:
                yield entry.path
                yield from _listing(entry.path)


def prepare(root: str, scratch: str, request: Dict[str, Any]) -> str:
    """Mirrors the case's tree under `scratch`, and gives the folder that holds the script."""
    os.makedirs(os.path.join(scratch, "tmp"))
    tree, work = os.path.join(root, request["tree"]), os.path.join(scratch, WORK)
    own = os.path.normpath(os.path.join(tree, request["folder"]))
    _mirror(tree, work, own, [MOST_COPIES], request["tree"] == PROJECT)
    folder = os.path.normpath(os.path.join(work, request["folder"]))
    helper = os.path.join(folder, "matrix_case.py")
    if request["helper"] and not os.path.lexists(helper):
        shutil.copyfile(os.path.join(os.path.dirname(__file__), "matrix_case.py"), helper)
    return folder


def moved_into(scratch: str, root: str, paths: List[str]) -> List[str]:
    """A case inside its project imports from its own mirror of the project."""
    shared, own = os.path.join(root, PROJECT), os.path.join(scratch, WORK)
    return [own + p[len(shared) :] if (p + "/").startswith(shared + "/") else p for p in paths]


def _mirror(source: str, target: str, own: str, budget: List[int], share_bytecode: bool) -> None:
    os.mkdir(target)
    entries = [entry for entry in os.scandir(source) if entry.name != _BYTECODE]
    for entry in sorted(entries, key=lambda entry: entry.is_dir()):
        copy = os.path.join(target, entry.name)
        if entry.is_dir():
            _mirror(entry.path, copy, own, budget, share_bytecode)
        elif (
            budget[0] and entry.path.startswith(own + "/") and entry.stat().st_size <= LARGEST_COPY
        ):
            budget[0] -= 1
            shutil.copy2(entry.path, copy)
        else:
            try:
                os.link(entry.path, copy)
            except OSError:
                shutil.copy2(entry.path, copy)
    if share_bytecode and any(entry.name == "__init__.py" for entry in entries):
        with suppress(OSError):  # Else each cell would compile the project's packages again.
            os.makedirs(os.path.join(source, _BYTECODE), exist_ok=True)
            os.symlink(os.path.join(source, _BYTECODE), os.path.join(target, _BYTECODE))
