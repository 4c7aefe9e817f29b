"""Tells which cell an orphan came from, and ends those of cells that are over."""

import os
import re
import resource
import sys
from contextlib import suppress
from typing import Collection, Optional

from . import processes

#: Linux has not enforced RLIMIT_LOCKS since 2.4.25. It survives fork, exec and setsid, and others
#: can read it, so it can carry a cell's process id to every descendant.
_RLIMIT_LOCKS = 10
_MARK = 1 << 40


def mark_descendants() -> None:
    """Called in a new cell."""
    if sys.platform == "linux":
        with suppress(OSError, ValueError):
            hard = resource.getrlimit(_RLIMIT_LOCKS)[1]
            resource.setrlimit(_RLIMIT_LOCKS, (_MARK + os.getpid(), hard))


def kill(running: Collection[int], ended: Collection[int]) -> bool:
    """Takes the process ids of cells. Says whether anything that it killed has yet to be reaped.

    An orphan that lost its mark is killed once no running cell can be its parent.
    """
    orphans = [pid for pid in processes.children() if pid not in running]
    if not orphans:
        return False
    oldest = min(map(processes.start_time, running), default=sys.maxsize)
    doomed = [
        pid for pid in orphans if _cell_of(pid) in ended or processes.start_time(pid) < oldest
    ]
    for pid in doomed:
        processes.kill(pid)
    return bool(doomed)


def _cell_of(pid: int) -> Optional[int]:
    with suppress(OSError):
        if hasattr(resource, "prlimit"):
            return resource.prlimit(pid, _RLIMIT_LOCKS)[0] - _MARK
        # A Python that was built against a glibc before 2.13 lacks it, as conda-forge's 3.7 does.
        with open(f"/proc/{pid}/limits") as limits:
            found = re.search(r"Max file locks +(\d+)", limits.read())
        return int(found.group(1)) - _MARK if found else None
    return None
