"""Decides when a command whose training has reached its step limit is ended, and how it did.

A process that reaches the limit waits: see `probes/steps.py`. The command is ended once no other
process can still reach it, so that a rank which is slower may yet fail.
"""

import time
from typing import Dict, Iterable, List, NamedTuple, Optional, Set

from . import processes
from .probes import events, loaded

#: Seconds for which a process with torch that has taken no step, and is no rank, is waited for.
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
    #: One still trains, or is a rank that has yet to begin.
    must_wait: bool
    #: One might be about to train.
    may_wait: bool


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

    # What ended before the training began is the command's own business.
    start = next(number for number, event in enumerate(found) if event.pid in held)
    errors = [e for e in found if isinstance(e, events.Raised) and e.ends_process]
    raised = {e.pid for e in errors if e.rank or e.pid in training or e in found[start:]} - helpers
    # A fork sends no `TorchImported`, and ends without a word even when all is well.
    recent = ({event.pid for event in found[start:]} & training) | ranks
    silent = (recent & _senders(found, events.TorchImported)) - _senders(found, events.Ended)
    died = (silent & training) | held
    parents = {alive[pid].parent for pid in held if pid in alive}
    codes = [
        process.code
        for pid, process in others.items()
        if process.code and (pid in training | ranks or process.parent in parents)
    ]
    has_failed = any(e.location or e.rank or e.pid in training for e in errors if e.pid in raised)
    is_gone = any(pid not in alive or (pid in held and alive[pid].code) for pid in died)
    return Outlook(
        code=codes[0] if codes else int(has_failed or is_gone),
        must_wait=bool(running & (training | ranks)),
        may_wait=any(others[pid].has_torch for pid in running),
    )


def _senders(found: List[events.Event], kind: type) -> Set[int]:
    return {event.pid for event in found if isinstance(event, kind)}


def _ancestors(pid: int, alive: Dict[int, Process]) -> Iterable[int]:
    while pid in alive:
        pid = alive[pid].parent
        yield pid


class StepLimit:
    """Follows one cell from the moment that a process of it reaches the limit."""

    def __init__(self) -> None:
        self._since = time.monotonic()
        self._failed_at: Optional[float] = None
        #: The most resident bytes of a process. The kernel tells no one of those that are killed.
        self.peak_memory = 0

    def exit_status(self, found: List[events.Event], family: Iterable[int]) -> Optional[int]:
        """Return the status with which to end the command now, or None to let it go on."""
        pids = {*family, *(event.pid for event in found)}
        alive = {pid: process for pid, process in zip(pids, map(_look_at, pids)) if process}
        self.peak_memory = max([self.peak_memory, *map(processes.peak_bytes_now, alive)])
        seen, now = outlook(found, alive), time.monotonic()
        if seen.code:
            self._failed_at = self._failed_at or now
            return seen.code if now >= self._failed_at + LAUNCHER_SECONDS else None
        if seen.must_wait or (seen.may_wait and now < self._since + PATIENCE):
            return None
        return 0 if self._failed_at is None else 1


def _look_at(pid: int) -> Optional[Process]:
    parent = processes.parent_of(pid)
    if parent < 0:
        return None
    has_torch = bool(loaded.torch_libraries(loaded.mapped_code(pid)))
    return Process(parent, processes.uncollected_code(pid), has_torch)
