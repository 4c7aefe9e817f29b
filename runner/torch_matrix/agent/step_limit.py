"""Decides when a command whose training has reached its step limit is ended, and how it did.

A process that reaches the limit waits: see `probes/steps.py`. The command is ended once no other
process can still reach it, so that a rank which is slower may yet fail.
"""

import os
import sys
import time
from itertools import dropwhile
from typing import Callable, Dict, Iterable, List, NamedTuple, Optional, Set

from . import processes
from .probes import events, loaded

#: The least seconds to wait for a process with torch that has taken no step, and is no rank.
PATIENCE = 10.0
#: Seconds that a launcher gets to report a rank that died. torchrun may look only every five.
LAUNCHER_SECONDS = 7.0


class Process(NamedTuple):
    parent: int
    #: None while it runs. Its parent has not collected it yet, or it would be gone.
    code: Optional[int] = None
    has_torch: bool = False


class Outlook(NamedTuple):
    """What the other processes of a cell mean for those that have reached the limit."""

    #: The exit status of one that failed; 0 if none did.
    code: int
    #: Those that still train, and ranks that have yet to begin.
    awaited: Set[int]
    #: Those that might be about to train.
    hoped_for: Set[int]


def outlook(found: List[events.Event], alive: Dict[int, Process]) -> Outlook:
    """`found` are the cell's events in their order, and `alive` its processes by id."""
    held = _senders(found, events.ReachedLimit)
    training = _senders(found, events.Stepped) | _senders(found, events.Losses)
    ranks = {e.pid for e in found if isinstance(e, events.TorchImported) and e.rank}
    launchers = {above for pid in held for above in _ancestors(pid, alive)}
    # Such as a DataLoader's workers, which inherit a rank.
    helpers = {pid for pid in alive if training.intersection(_ancestors(pid, alive))} - training
    others = {pid: alive[pid] for pid in set(alive) - held - launchers - helpers}
    running = {pid for pid, process in others.items() if process.code is None}

    parents = {alive[pid].parent for pid in held if pid in alive}
    codes = [
        process.code
        for pid, process in others.items()
        if process.code and (pid in training | ranks or process.parent in parents)
    ]
    living = {pid for pid, process in alive.items() if process.code is None}
    has_failed = _has_one_raised(found, training) or _silent_trainings(found, training) - living
    return Outlook(
        code=codes[0] if codes else int(bool(has_failed or held - living)),
        awaited=running & (training | ranks),
        hoped_for={pid for pid in running if others[pid].has_torch},
    )


def _has_one_raised(found: List[events.Event], training: Set[int]) -> bool:
    """Whether an error ended a training, a rank, or a script of the user's that ran beside them.

    An earlier command's error is the shell script's business, as in `python a.py || true`.
    """
    recent = _since_training_began(found)
    errors = (e for e in found if isinstance(e, events.Raised) and e.ends_process)
    return any(e.rank or e.pid in training or (e.location and e in recent) for e in errors)


def _silent_trainings(found: List[events.Event], training: Set[int]) -> Set[int]:
    """Return the trainings that would report their exit, and have not. A fork never reports it."""
    recent = {event.pid for event in _since_training_began(found)}
    reporting = _senders(found, events.TorchImported) & training & recent
    return reporting - _senders(found, events.Ended)


def _since_training_began(found: List[events.Event]) -> List[events.Event]:
    held = _senders(found, events.ReachedLimit)
    return list(dropwhile(lambda event: event.pid not in held, found))


def _senders(found: List[events.Event], kind: type) -> Set[int]:
    return {event.pid for event in found if isinstance(event, kind)}


def _ancestors(pid: int, alive: Dict[int, Process]) -> Iterable[int]:
    while pid in alive:
        pid = alive[pid].parent
        yield pid


class StepLimit:
    """Follows one cell from the moment that a process of it reaches the limit."""

    def __init__(self, seconds_so_far: float) -> None:
        # Another process may need as long to start as the first did.
        self._patient_until = time.monotonic() + max(PATIENCE, seconds_so_far)
        self._awaited: Set[int] = set()
        #: Set once a process has ended short of the limit. Its parent may be about to fail.
        self._launcher_until = 0.0
        self._code = 0
        #: The most resident bytes of a process. The kernel tells no one of those that are killed.
        self.peak_memory = 0

    def exit_status(
        self, read_events: Callable[[], List[events.Event]], family: Iterable[int]
    ) -> Optional[int]:
        """Return the status with which to end the command now, or None to let it go on."""
        pids = {*family, *(event.pid for event in read_events())}
        alive = {pid: process for pid, process in zip(pids, map(_look_at, pids)) if process}
        self.peak_memory = max([self.peak_memory, *map(processes.peak_bytes_now, alive)])
        # Read again, for the last words of a process that has just ended.
        seen, now = outlook(read_events(), alive), time.monotonic()
        self._code = self._code or seen.code
        if self._code or self._awaited - set(alive):
            self._launcher_until = self._launcher_until or now + LAUNCHER_SECONDS
        self._awaited |= seen.awaited | seen.hoped_for
        if now < self._launcher_until:
            return None
        is_waiting = seen.awaited or (seen.hoped_for and now < self._patient_until)
        return self._code or (None if is_waiting else 0)


def _look_at(pid: int) -> Optional[Process]:
    if sys.platform != "linux":  # With no /proc, only this much can be known.
        try:
            os.kill(pid, 0)
        except OSError:
            return None
        return Process(parent=0)
    code = loaded.mapped_code(pid)  # One that is exiting has none, and no exit status yet.
    has_torch = not code or bool(loaded.torch_libraries(code))
    status, parent = processes.uncollected_code(pid), processes.parent_of(pid)
    return Process(parent, status, has_torch) if parent >= 0 else None
