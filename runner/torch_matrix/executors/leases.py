"""Who may run on a host right now. Requests are granted in order, so none starves."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from torch_matrix.executors.gpu_locks import GpuLocks
from torch_matrix.model.device import Gpu

#: Seconds between two tries for a GPU that another run has.
_RETRY = 0.02


@dataclass(eq=False)
class Lease:
    """One cell's request for `count` GPUs out of `choices`, and what it was given."""

    choices: Sequence[Gpu]
    count: int
    alone: bool
    #: The most cells, with this one, that may run on the host as it starts.
    most: int | None = None
    is_paused: bool = False
    gpus: list[Gpu] = field(default_factory=list)
    #: What runs under it, and what ran on this host at some time while it was held.
    work: Any = None
    neighbours: list[Any] = field(default_factory=list)
    #: All that keeps it waiting is another run on this machine.
    waits_for_another_run: bool = False


class Leases:
    """Hands out turns and GPUs to the cells of one host."""

    def __init__(self, per_gpu: int = 1, locks: GpuLocks | None = None) -> None:
        self._per_gpu = per_gpu
        self._locks = locks or GpuLocks()
        self._changed = threading.Condition()
        self._waiting: list[Lease] = []
        self._held: list[Lease] = []

    @contextmanager
    def hold(
        self,
        choices: Sequence[Gpu],
        count: int,
        alone: bool,
        most: int | None,
        while_waiting: Callable[[], None] = lambda: None,
        work: object = None,
    ) -> Iterator[Lease]:
        """Hold `count` GPUs out of `choices`; with `alone`, nothing else of this run runs.

        `while_waiting` is called again and again while another run has the GPUs. It may raise.
        """
        lease = Lease(choices, count, alone, most, work=work)
        with self._changed:
            self._waiting.append(lease)
            try:
                while not self._grant(lease):
                    if lease.waits_for_another_run:
                        while_waiting()
                    self._changed.wait(_RETRY if lease.waits_for_another_run else None)
            except BaseException:
                self._locks.stop_waiting(choices)
                self._unlock_unused(choices)
                raise
            finally:
                self._waiting.remove(lease)
                self._changed.notify_all()
            for other in self._held:
                other.neighbours.append(work)
                lease.neighbours.append(other.work)
            self._held.append(lease)
            self._locks.stop_waiting(choices)
            self._unlock_unused(choices)
        try:
            yield lease
        finally:
            with self._changed:
                self._held.remove(lease)
                self._unlock_unused(lease.gpus)
                self._changed.notify_all()

    def wait_for_processors(self, lease: Lease) -> None:
        """Wait, for a paused cell, until no other runs. None starts before this one has ended."""
        with self._changed:
            lease.alone = lease.is_paused = True
            self._changed.notify_all()
            self._changed.wait_for(lambda: all(other.is_paused for other in self._held))
            lease.is_paused = False

    def _unlock_unused(self, gpus: Sequence[Gpu]) -> None:
        self._locks.release(set(gpus) - {gpu for lease in self._held for gpu in lease.gpus})

    def _grant(self, lease: Lease) -> bool:
        lease.waits_for_another_run = False
        ahead = self._waiting[: self._waiting.index(lease)]
        if any(other.alone or lease.alone or other.choices == lease.choices for other in ahead):
            return False
        if any(other.alone or lease.alone for other in self._held):
            return False
        if lease.most is not None and len(self._held) >= lease.most:
            return False
        load = {gpu: sum(gpu in other.gpus for other in self._held) for gpu in lease.choices}
        free = sorted((gpu for gpu in load if load[gpu] < self._per_gpu), key=load.__getitem__)
        if len(free) < lease.count:
            return False
        lease.gpus = self._locks.take(free, lease.count)
        lease.waits_for_another_run = len(lease.gpus) < lease.count
        if lease.waits_for_another_run:
            self._unlock_unused(free)  # A run that waits keeps only its places in the queues.
        return not lease.waits_for_another_run
