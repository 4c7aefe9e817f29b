"""Shows a cell this machine's own files at their own paths, with its writes kept apart.

Nothing is copied, so the size of a project does not matter.
"""

import os
import shutil
import stat
from contextlib import suppress
from typing import Dict, List, Set

from .mounts import own_mounts
from .observation import PATH_HOOK, path_hook_file
from .paths import BYTECODE, is_within, make_links
from .protocol import COPIES, Request, View


class Overlays:
    """Makes the view of each of an agent's cells."""

    #: Whether a cell has changed files that others share. Under an overlay none can.
    changed = False

    def __init__(self, root: str, plan: View) -> None:
        self._root, self._plan, self._staged = root, plan, os.path.join(root, COPIES)
        #: Modules that earlier cells compiled, under their paths in the project.
        self._bytecode = os.path.join(root, "bytecode")
        self._compiled: Set[str] = set()
        self._hook = path_hook_file()

    def make(self, request: Request, scratch: str) -> "OverlayView":
        writes = os.path.join(scratch, "writes")
        for project in request.projects:  # An overlay cannot copy another user's folder above it.
            os.makedirs(writes + project, exist_ok=True)
        make_links(writes, self._plan.links)
        for path in self._plan.added:
            os.makedirs(os.path.dirname(writes + path), exist_ok=True)
            shutil.copy2(self._staged + path, writes + path)
        for path in self._compiled:
            with suppress(OSError):
                os.makedirs(os.path.dirname(writes + path), exist_ok=True)
                os.link(self._bytecode + path, writes + path)
        plan = self._plan
        if request.command[0] != "python" and not os.path.exists(self._hook):
            # A script may set PYTHONPATH anew, and the user's environment is not ours to change.
            site = os.path.dirname(self._hook)
            os.makedirs(writes + site, exist_ok=True)
            with open(writes + self._hook, "w") as stream:
                stream.write(PATH_HOOK)
            plan = plan._replace(added=[*plan.added, self._hook])
            if os.path.isdir(site) and not any(is_within(site, top) for top in plan.overlays):
                request = request._replace(neighbours=[*request.neighbours, site])
        return OverlayView(self._root, plan, request, writes)

    def release(self, view: "OverlayView") -> None:
        """Keep the cell's bytecode, so that the next one need not compile the project again."""
        for folder, _, names in os.walk(view.writes):
            source, name = os.path.split(folder[len(view.writes) :])
            for file in names if name == BYTECODE else ():
                module = os.path.join(source, file.partition(".")[0] + ".py")
                if os.path.exists(module) and not os.path.lexists(view.writes + module):
                    path = os.path.join(source, BYTECODE, file)
                    with suppress(OSError):
                        os.makedirs(os.path.dirname(self._bytecode + path), exist_ok=True)
                        os.replace(view.writes + path, self._bytecode + path)
                        self._compiled.add(path)


class OverlayView:
    """One cell's view."""

    #: What stands before the runner's paths in this view.
    prefix = ""

    def __init__(self, root: str, plan: View, request: Request, writes: str) -> None:
        self._root, self._plan, self._request, self.writes = root, plan, request, writes
        self._added = {path: os.stat(writes + path).st_ctime_ns for path in plan.added}

    def enter(self) -> None:
        """Mount the view. Called in the cell's own process."""
        with own_mounts() as mounts, mounts.sparing([self._root, *self._plan.spared]):
            mounts.overlay(self._plan.overlays, self.writes, optional=self._request.neighbours)
            # Only here is every one of them under an overlay: the spared folders come back.
            for path in self._plan.removed:
                if os.path.realpath(os.path.dirname(path)) == os.path.dirname(path):
                    with suppress(OSError):  # A folder may have taken its place.
                        os.unlink(path)
                        os.removedirs(os.path.dirname(path))

    def written(self) -> Dict[str, str]:
        """Return each file that the cell has written, and where that is now."""
        files = {}
        for folder, _, names in os.walk(self.writes):
            for file in (os.path.join(folder, name) for name in names):
                path, status = file[len(self.writes) :], os.lstat(file)
                if stat.S_ISREG(status.st_mode) and status.st_ctime_ns != self._added.get(path):
                    files[path] = file
        return files

    def stand_ins_read(self) -> List[str]:
        """Return nothing: no file is held back."""
        return []
