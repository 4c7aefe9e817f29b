"""Decides how this machine's own files are kept from the local cells that see them."""

import os
import re
import sys
from collections import Counter
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from torch_matrix.agent.paths import remove
from torch_matrix.backends.cleanup import TempFolder
from torch_matrix.errors import MatrixError
from torch_matrix.model.environment import Mount
from torch_matrix.project.project import Project, repository_around
from torch_matrix.util import shipped_files
from torch_matrix.util.paths import is_within, outermost

#: Where links lead to more files of one folder, the folder gets one overlay in place of theirs.
_MOST_SINGLE_FILES = 20
_UNPROTECTED = (
    "This machine gives a cell no mount namespace, so local cells run in a copy of the project. "
    "A write to an absolute path, through an editable install, to `../` or to data that is too "
    "large to copy reaches your files. A container keeps them safe."
)


def overlays_for(projects: Sequence[Project], mounts: Sequence[Mount] = ()) -> tuple[str, ...]:
    """Return the paths to lay overlays over; none where the projects must be copied."""
    if not projects or any(project.only_copy for project in projects):
        return ()
    return _if_possible("overlay", _to_protect(projects, mounts))


def guards_for(projects: Sequence[Project], mounts: Sequence[Mount]) -> tuple[str, ...]:
    """Return the paths to make read-only beneath a copy; none where that cannot be done."""
    return _if_possible("bind", _to_protect(projects, mounts))


def warning_without_guards(mounts: Sequence[Mount]) -> str:
    """Return what does not hold where nothing can be mounted. Refuse a read-only mount there."""
    for mount in mounts:
        if not mount.writable and os.access(mount.source, os.W_OK):
            raise MatrixError(
                f"{mount.source} is a read-only mount, and this machine gives a local cell no "
                "mount namespace in which to keep it so.",
                "Use a container, give `mounts` only to containers, or add `:rw` to it.",
            )
    return _UNPROTECTED


def mount_points() -> list[str]:
    if sys.platform != "linux":
        return []
    lines = os.fsdecode(Path("/proc/self/mountinfo").read_bytes()).split("\n")
    escaped = (line.split(" ")[4] for line in lines if line)
    return [re.sub(r"\\(\d{3})", lambda code: chr(int(code[1], 8)), path) for path in escaped]


def _to_protect(projects: Sequence[Project], mounts: Sequence[Mount]) -> tuple[str, ...]:
    """Return the projects' repositories, where their links lead, and the read-only mounts."""
    paths = {str(repository_around(project.root) or project.root) for project in projects}
    paths |= {os.path.realpath(mount.source) for mount in mounts if not mount.writable}
    paths |= {target for project in projects for target in project.links.values()}
    files = Counter(os.path.dirname(path) for path in paths if os.path.isfile(path))
    paths |= {folder for folder, count in files.items() if count > _MOST_SINGLE_FILES}
    tops = outermost(path for path in paths if os.path.exists(path))
    # A mount does not reach into the mounts within it.
    inner = {point for point in mount_points() if any(is_within(point, top) for top in tops)}
    return tuple(sorted({*tops, *inner}))


@cache
def _if_possible(how: str, paths: tuple[str, ...]) -> tuple[str, ...]:
    """Return the paths if they can be mounted so. The kernel, disk and user all have a say."""
    if sys.platform != "linux" or "/" in paths:
        return ()
    scratch = TempFolder()
    try:
        program = [sys.executable, "-I", "-S", str(shipped_files.AGENT / "mounts.py")]
        return paths if scratch.run([*program, how, scratch.path, *paths]).returncode == 0 else ()
    finally:
        remove(str(scratch.path))  # The kernel's work folder has no permissions.
        scratch.remove()
