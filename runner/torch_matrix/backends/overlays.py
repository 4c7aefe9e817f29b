"""Decides which of this machine's folders local cells see through an overlay, with no copy."""

import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from torch_matrix.agent.views import remove
from torch_matrix.backends.cleanup import TempFolder
from torch_matrix.project.listing import is_within
from torch_matrix.project.project import Project, ancestors
from torch_matrix.util import shipped_files


@dataclass(frozen=True)
class OverlayPlan:
    #: The folders to mount, each before those within it.
    folders: list[str]
    #: The projects' absolute symbolic links, which must be led back into the view.
    links: dict[str, str]


def overlays_for(projects: Sequence[Project]) -> OverlayPlan | None:
    """Return how to show these projects, or None where they must be copied."""
    if sys.platform != "linux" or not projects or any(p.only_copy for p in projects):
        return None
    roots, links = {str(project.root) for project in projects}, {}
    for path in (path for project in projects for path in project.listing.links):
        target = os.path.realpath(path)
        roots.add(target if os.path.isdir(target) else os.path.dirname(target))
        link = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
        is_indirect = os.path.normpath(os.path.join(link, "..", os.readlink(path))) != target
        if is_indirect or os.path.isabs(os.readlink(path)):
            links[link] = target
    mounts = _mount_points()
    folders = {_highest_mountable_parent(root, mounts) for root in roots}
    folders |= {mount for mount in mounts for root in folders if is_within(mount, root)}
    if "/" in folders or not _can_mount(tuple(sorted(folders))):
        return None
    return OverlayPlan(sorted(folders), links)


def _mount_points() -> list[str]:
    lines = os.fsdecode(Path("/proc/self/mountinfo").read_bytes()).split("\n")
    escaped = (line.split(" ")[4] for line in lines if line)
    return [re.sub(r"\\(\d{3})", lambda code: chr(int(code[1], 8)), path) for path in escaped]


def _highest_mountable_parent(folder: str, mounts: list[str]) -> str:
    """Return the highest folder above this one that holds no other mount, so that `..` works."""
    for above in ancestors(folder)[1:]:
        if any(mount != above and is_within(mount, above) for mount in mounts):
            break
        folder = above
    return folder


@cache
def _can_mount(folders: tuple[str, ...]) -> bool:
    """Try it: the kernel, the file system and the user's rights all have a say."""
    scratch = TempFolder()
    try:
        program = [sys.executable, "-I", "-S", str(shipped_files.AGENT / "overlay.py")]
        tried = scratch.run([*program, scratch.path, *folders])
        return tried.returncode == 0
    finally:
        remove(str(scratch.path))  # The kernel's work folder has no permissions.
        scratch.remove()
