"""Who may run on a host right now. Requests are granted in order, so none starves."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field

from runner.model.device import Gpu


@dataclass(eq=False)
class Lease:
    choices: Sequence[Gpu]
    count: int
    alone: bool
    gpus: list[Gpu] = field(default_factory=list)
    #: At some time another cell ran on this host.
    ran_beside_others: bool = False


class Leases:
    def __init__(self, per_gpu: int = 1, total: int | None = None) -> None:
        self._per_gpu, self._total = per_gpu, total
        self._changed = threading.Condition()
        self._waiting: list[Lease] = []
        self._held: list[Lease] = []

    @contextmanager
    def hold(self, choices: Sequence[Gpu], count: int, alone: bool) -> Iterator[Lease]:
        """`count` GPUs out of `choices`; with `alone`, nothing else runs on the host meanwhile."""
        lease = Lease(choices, count, alone)
        with self._changed:
            self._waiting.append(lease)
            self._changed.wait_for(lambda: self._grant(lease))
            self._waiting.remove(lease)
            for other in self._held:
                other.ran_beside_others = lease.ran_beside_others = True
            self._held.append(lease)
            self._changed.notify_all()
        try:
            yield lease
        finally:
            with self._changed:
                self._held.remove(lease)
                self._changed.notify_all()

    def _grant(self, lease: Lease) -> bool:
        ahead = self._waiting[: self._waiting.index(lease)]
        if any(other.alone or lease.alone or other.choices == lease.choices for other in ahead):
            return False
        if any(other.alone or lease.alone for other in self._held):
            return False
        if self._total is not None and len(self._held) >= self._total:
            return False
        load = {gpu: sum(gpu in other.gpus for other in self._held) for gpu in lease.choices}
        free = sorted((gpu for gpu in load if load[gpu] < self._per_gpu), key=load.__getitem__)
        lease.gpus = free[: lease.count]
        return len(lease.gpus) == lease.count
