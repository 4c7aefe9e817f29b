"""Finds, measures and ends processes."""

import ctypes
import glob
import json
import os
import signal
import sys
import time
from contextlib import suppress
from typing import Any, Callable, Dict, List, Optional

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
#: The seconds of crowding that are allowed at first, since thread pools spin as they start, and at
#: most. That is small, since a cell that had no neighbour has saved nothing.
_FIRST_CREDIT, _MOST_CREDIT = 2.0, 10.0


def read(path: str) -> str:
    """A file under /proc or /sys; "" where this system lacks it."""
    try:
        with open(path, "rb") as stream:
            return stream.read().decode("utf-8", "replace")
    except OSError:
        return ""


def adopt_orphans() -> None:
    """Makes every orphaned descendant a child of this process, so that none can slip away."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def end_with_parent() -> None:
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, int(signal.SIGKILL), 0, 0, 0)


def _stat_field(pid: int, number: int) -> int:
    fields = read(f"/proc/{pid}/stat").rpartition(")")[2].split()
    return int(fields[number - 3]) if fields else -1


def start_time(pid: int) -> int:
    return _stat_field(pid, 22)


def parent_of(pid: int) -> int:
    """Return -1 if the process is gone."""
    return _stat_field(pid, 4)


def uncollected_code(pid: int) -> Optional[int]:
    """Return the exit status of a process that is over, and that its parent has not waited for."""
    fields = read(f"/proc/{pid}/stat").rpartition(")")[2].split()
    return return_code(int(fields[-1])) if fields[:1] == ["Z"] else None


def peak_bytes_now(pid: int) -> int:
    """Return the peak of resident memory of a process that still runs."""
    rest = read(f"/proc/{pid}/status").partition("VmHWM:")[2]
    return int(rest.split()[0]) * 1024 if rest else 0


def seconds_waited(pid: int) -> float:
    """Return how long a process has waited for a processor."""
    stats = read(f"/proc/{pid}/schedstat").split()
    return int(stats[1]) / 1e9 if stats else 0


def size_of_libraries(pid: int) -> str:
    """Return how much code of shared libraries a process has mapped, as the kernel words it."""
    return read(f"/proc/{pid}/status").partition("\nVmLib:")[2].partition("\n")[0]


def children() -> List[int]:
    me = os.getpid()
    listing = f"/proc/{me}/task/{me}/children"
    if os.path.exists(listing):
        return [int(pid) for pid in read(listing).split()]
    everyone = os.listdir("/proc") if os.path.isdir("/proc") else []
    return [int(pid) for pid in everyone if pid.isdigit() and _stat_field(int(pid), 4) == me]


def descendants(pid: int) -> List[int]:
    """Return a process's children, theirs and so on, where the kernel lists them."""
    found = read(f"/proc/{pid}/task/{pid}/children").split()
    return [one for child in map(int, found) for one in (child, *descendants(child))]


def signal_group(pid: int, number: int) -> None:
    with suppress(OSError):
        os.killpg(pid, number)


def signal_family(pid: int, number: int) -> None:
    """Signal a process's group, and its descendants that have left the group."""
    signal_group(pid, number)
    for descendant in descendants(pid):
        with suppress(OSError):
            os.kill(descendant, number)


def kill(pid: int) -> None:
    signal_group(pid, signal.SIGKILL)
    with suppress(OSError):
        os.kill(pid, signal.SIGKILL)


def kill_descendants(patience: float = 10) -> None:
    deadline = time.monotonic() + patience
    while time.monotonic() < deadline:
        for pid in children():
            kill(pid)
        try:
            if os.waitpid(-1, os.WNOHANG)[0] == 0:
                time.sleep(0.002)
        except ChildProcessError:
            return


def return_code(status: int) -> int:
    """As subprocess gives it: negative for a signal."""
    return -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)


def peak_bytes(usage: Any) -> int:
    """Return the peak of resident memory in a child's resource usage. Linux counts it in KiB."""
    return int(usage.ru_maxrss) * (1024 if sys.platform == "linux" else 1)


def oom_kills() -> int:
    """How many processes the kernel has killed for memory, in any cgroup."""
    rest = read("/proc/vmstat").partition("\noom_kill ")[2]
    return int(rest.split()[0]) if rest else 0


class Crowding:
    """Tells when the threads of a process and its descendants mostly wait for a processor.

    OpenMP's threads spin while they wait for each other, so two threaded programs side by side can
    each take hundreds of times as long as alone. Each second without crowding allows one second
    of it, since running side by side has saved that much.
    """

    def __init__(self, pid: int) -> None:
        self._pid, self._since, self._running, self._waiting = pid, time.monotonic(), 0.0, 0.0
        #: Seconds of crowding that are still allowed.
        self._credit = _FIRST_CREDIT

    def is_bad(self) -> bool:
        """Return whether the allowed crowding is used up. It measures every half second."""
        passed = time.monotonic() - self._since
        if passed < 0.5:
            return False
        family = [self._pid, *descendants(self._pid)[:64]]
        paths = [path for pid in family for path in glob.glob(f"/proc/{pid}/task/*/schedstat")]
        stats = [read(path).split() for path in paths]
        running, waiting = (sum(int(stat[n]) for stat in stats if stat) / 1e9 for n in (0, 1))
        ran, waited = running - self._running, waiting - self._waiting
        self._since, self._running, self._waiting = self._since + passed, running, waiting
        is_crowded = ran + waited > 1.5 * passed and waited > ran / 2
        self._credit = min(self._credit + (-passed if is_crowded else passed), _MOST_CREDIT)
        return self._credit < 0


def in_fork(question: Callable[[], Dict[str, Any]]) -> Dict[str, Any]:
    """Return what a function returns in a forked process; {} if that process dies."""
    reader, writer = os.pipe()
    pid = os.fork()
    if pid == 0:
        try:
            with open(writer, "w") as stream:
                json.dump(question(), stream, default=str)
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader) as stream:
        answer = stream.read()
    os.waitpid(pid, 0)
    return dict(json.loads(answer or "{}"))
