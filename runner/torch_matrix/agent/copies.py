"""Gives each cell a copy of the project, made of hard links to the copy that the runner staged.

The view is a folder under which the project's files have their usual paths.
"""

import glob
import json
import os
import shutil
import sys
from contextlib import suppress
from typing import Any, Dict, List, Optional, Tuple
from urllib.parse import unquote

from .mounts import own_mounts
from .paths import BYTECODE, is_within, make_links, remove
from .protocol import COPIES, Request, View
from .watch import Watch

#: Past these, and outside the cell's own folder, files are hard links to the agent's copy.
MOST_COPIES = 300
LARGEST_COPY = 1 << 20
_MOST_SPARE_VIEWS = 8
#: Under the agent's root: the user's own files, while a view covers them.
_ORIGINALS = "originals"
_STAND_IN = "# matrix has held this file back. List it under `bring` in the matrix file.\n"
_FOLDER, _LINK = (), (0,)

#: For each path, what changes when it does.
Stamps = Dict[str, Tuple[int, ...]]


class Copies:
    """Makes the view of each of an agent's cells."""

    def __init__(self, root: str, plan: View) -> None:
        self._root, self._plan, self._staged = root, plan, os.path.join(root, COPIES)
        self._count = self._in_use = 0
        #: Views that are as they were made, for the next cell with the same needs.
        self._spare: List[CopyView] = []
        self._stamps = _stamps(self._staged)
        self._stand_ins = _StandIns(os.path.join(root, "held-back"), plan.held_back)
        #: A cell has changed a staged file through a hard link.
        self.changed = False

    def make(self, request: Request, scratch: str) -> "CopyView":
        if self._plan.shows_commit and not self._plan.guarded:
            _refuse_editable_installs(request.projects)
        self._in_use += 1
        for view in self._spare:
            if _needs(view.request) == _needs(request):
                self._spare.remove(view)
                view.request = request
                return view
        self._count += 1
        prefix, budget = os.path.join(self._root, f"view{self._count}"), [MOST_COPIES]
        for project in request.projects:
            self._mirror(project, prefix, request.folder, budget)
        return CopyView(self._root, self._plan, request, prefix, self._stand_ins)

    def release(self, view: "CopyView") -> None:
        """Keep the view if it can be restored, and notice changes to the staged files."""
        self._in_use -= 1
        is_restored = view.restore()
        if is_restored:
            self._spare.append(view)
        else:
            remove(view.prefix)
        if len(self._spare) > _MOST_SPARE_VIEWS:
            remove(self._spare.pop(0).prefix)
        if (not is_restored or self._in_use) and _stamps(self._staged) != self._stamps:
            self.changed = True

    def _mirror(self, folder: str, prefix: str, own: str, budget: List[int]) -> None:
        source, target = self._staged + folder, prefix + folder
        os.makedirs(target, exist_ok=True)
        entries = list(os.scandir(source)) if os.path.isdir(source) else []
        for entry in sorted(entries, key=lambda entry: entry.is_dir()):
            copy = os.path.join(target, entry.name)
            if entry.name == BYTECODE:
                continue
            if entry.is_dir():
                self._mirror(os.path.join(folder, entry.name), prefix, own, budget)
            elif os.path.lexists(copy):  # One project lies within another.
                continue
            elif is_within(folder, own) and budget[0] and entry.stat().st_size <= LARGEST_COPY:
                budget[0] -= 1
                shutil.copy2(entry.path, copy)
            else:
                try:
                    os.link(entry.path, copy)
                except OSError:
                    shutil.copy2(entry.path, copy)
        if any(entry.name == "__init__.py" for entry in entries):
            with suppress(OSError):  # Else each cell would compile the project's packages again.
                os.makedirs(os.path.join(source, BYTECODE), exist_ok=True)
                os.symlink(os.path.join(source, BYTECODE), os.path.join(target, BYTECODE))


class _StandIns:
    """Files in place of those that are held back. They show whether a process reads one."""

    def __init__(self, folder: str, held_back: Dict[str, List[str]]) -> None:
        self._folder, self._held_back = folder, held_back
        os.mkdir(folder)
        self._watch = Watch(folder, [""]) if held_back else None

    def add_to(self, prefix: str) -> None:
        if self._watch and not self._watch.works:
            raise OSError("inotify is not to be had: raise fs.inotify.max_user_instances")
        for number, paths in enumerate(self._held_back.values()):
            stand_in = os.path.join(self._folder, f"{os.path.basename(prefix)}-{number}")
            with open(stand_in, "w") as stream:
                stream.write(_STAND_IN)
            make_links(prefix, dict.fromkeys(paths, stand_in))

    def read_in(self, prefix: str) -> List[str]:
        start, names = f"{os.path.basename(prefix)}-", list(self._held_back)
        files = self._watch.take_files_read(start) if self._watch else []
        return [names[int(file[len(start) :])] for file in files]

    def close(self) -> None:
        if self._watch:
            self._watch.close()


class CopyView:
    """A view that serves one cell at a time. `prefix` stands before the runner's paths in it."""

    def __init__(
        self, root: str, plan: View, request: Request, prefix: str, stand_ins: _StandIns
    ) -> None:
        self._root, self._plan, self.request, self.prefix = root, plan, request, prefix
        self._stand_ins = stand_ins
        make_links(prefix, {path: self._uncovered(to) for path, to in plan.links.items()})
        stand_ins.add_to(prefix)
        self._made = self._left = _stamps(prefix)

    def _uncovered(self, path: str) -> str:
        """Return a path to the user's own file, where the view will cover it."""
        if self._plan.guarded and any(is_within(path, top) for top in self.request.projects):
            return os.path.join(self._root, _ORIGINALS) + path
        return path

    def enter(self) -> None:
        """Lead the project's own paths into the view. Called in the cell's own process."""
        self._stand_ins.close()
        if self._plan.guarded:
            self._guard_originals()
        sys.path[:] = map(self._moved, sys.path)
        for name in list(os.environ) if self._plan.shows_commit else ["PYTHONPATH"]:
            if name in os.environ:
                os.environ[name] = ":".join(map(self._moved, os.environ[name].split(":")))
        if self._plan.shows_commit:
            self.request.command[:] = map(self._moved, self.request.command)

    def _guard_originals(self) -> None:
        """Make the user's files read-only, and show the view at the projects' own paths too."""
        projects, spared = sorted(self.request.projects), [self._root, *self._plan.spared]
        with own_mounts() as mounts:
            with mounts.sparing(spared):
                mounts.overlay([], f"{self.prefix}.writes", optional=self.request.neighbours)
                for path in self._plan.guarded:
                    mounts.bind(path, path)
                    mounts.make_read_only(path)
            for project in projects:
                os.makedirs(self._uncovered(project), exist_ok=True)
                mounts.bind(project, self._uncovered(project))
            views = {project: mounts.hold(self.prefix + project) for project in projects}
            with mounts.sparing(
                [path for path in spared if not os.path.islink(self.prefix + path)]
            ):
                for project, view in views.items():
                    mounts.bind(view, project)

    def _moved(self, path: str) -> str:
        """Return where a path of the project is in the view. Its virtualenv stays where it is."""
        staged = os.path.join(self._root, COPIES)
        if is_within(path, staged):
            return self.prefix + path[len(staged) :]
        in_project = any(is_within(path, project) for project in self.request.projects)
        if in_project and os.path.exists(self.prefix + path) and not is_within(path, sys.prefix):
            return self.prefix + path
        return path

    def written(self) -> Dict[str, str]:
        """Return each file that the cell has written, and where that is now."""
        self._left, beside = _stamps(self.prefix), f"{self.prefix}.writes"
        return {
            file[len(top) :]: file
            for top, stamps in ((self.prefix, self._left), (beside, _stamps(beside)))
            for file, stamp in stamps.items()
            if stamp not in (_FOLDER, _LINK, self._made.get(file))
        }

    def stand_ins_read(self) -> List[str]:
        """Return the keys of `View.held_back` of which a process has read a file."""
        return self._stand_ins.read_in(self.prefix)

    def restore(self) -> bool:
        """Remove what `written` found to be new. Return False if the cell changed more."""
        for folder in glob.glob(f"{glob.escape(self.prefix)}.writes*"):  # The overlays' folders.
            remove(folder)
        if any(self._left.get(path) != stamp for path, stamp in self._made.items()):
            return False
        for path in self._left.keys() - self._made.keys():
            if self._left[path] == _FOLDER:
                remove(path)
            with suppress(OSError):
                os.unlink(path)
            if os.path.lexists(path):
                return False
        return True


def _needs(request: Request) -> Any:
    return request.projects, request.folder


def _stamps(top: str) -> Stamps:
    stamps: Stamps = {}
    waiting = [top]
    while waiting:
        with suppress(OSError):
            for entry in list(os.scandir(waiting.pop())):
                if entry.name == BYTECODE:
                    continue
                if entry.is_dir(follow_symlinks=False):
                    stamps[entry.path] = _FOLDER
                    waiting.append(entry.path)
                elif entry.is_file(follow_symlinks=False):
                    status = entry.stat()
                    stamps[entry.path] = status.st_size, status.st_mtime_ns, status.st_mode
                else:
                    stamps[entry.path] = _LINK
    return stamps


def _refuse_editable_installs(projects: List[str]) -> None:
    """A mix of a commit with the user's files would blame one that is innocent."""
    for folder in sys.path:
        for record in glob.glob(f"{glob.escape(folder)}/*"):
            source = _editable_source(record)
            if source and any(is_within(os.path.realpath(source), top) for top in projects):
                raise OSError(
                    f"{source} is installed as editable, and this machine cannot show a commit in "
                    "its place. Give `--install .`, or use a container."
                )


def _editable_source(record: str) -> Optional[str]:
    """Return the folder that an entry of site-packages installs as editable."""
    with suppress(OSError, ValueError, KeyError):
        if record.endswith(".egg-link"):
            with open(record) as stream:
                return stream.readline().strip()
        if record.endswith(".dist-info"):
            with open(os.path.join(record, "direct_url.json")) as stream:
                origin = json.load(stream)
            if origin["dir_info"]["editable"]:
                return unquote(origin["url"].partition("://")[2])
    return None
