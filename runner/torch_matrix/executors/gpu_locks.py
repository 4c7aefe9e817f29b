"""Keeps runs on one machine, of any user, from using a GPU at the same time.

A lock is a name in Linux's abstract socket namespace. It needs no shared folder, and the kernel
frees it however its process ends. Each GPU has a second name, held by the run that waits for it,
so that two runs take turns cell by cell.
"""

import os
import socket
import sys
from collections.abc import Collection, Sequence

from torch_matrix.model.device import Gpu


class GpuLocks:
    """The locks that one run holds on one host's GPUs."""

    def __init__(self, is_wanted: bool = True) -> None:
        # A run that a cell has started works under that cell's lock.
        is_off = os.environ.get("MATRIX_GPU_LOCKS") == "0" or "MATRIX_DEVICE" in os.environ
        self._is_on = is_wanted and not is_off and sys.platform == "linux"
        self._held: dict[str, socket.socket] = {}

    def take(self, choices: Sequence[Gpu], count: int) -> list[Gpu]:
        """Lock the first `count` of these that no other run has. Return none if it must wait.

        This run is then next in line for them, until `stop_waiting`.
        """
        if not self._is_on:
            return list(choices[:count])
        next_for = []
        for gpu in sorted(choices, key=lambda gpu: gpu.uuid):
            if self._bind(f"{gpu.uuid}-next"):
                next_for.append(gpu)
            elif count > 1:
                # Queues are joined in one order, or two runs could wait for each other.
                self.stop_waiting([later for later in choices if later.uuid > gpu.uuid])
                break
        taken: list[Gpu] = []
        for gpu in choices:
            if len(taken) < count and gpu in next_for and self._bind(gpu.uuid):
                taken.append(gpu)
        return taken if len(taken) == count else []

    def stop_waiting(self, gpus: Collection[Gpu]) -> None:
        for gpu in gpus:
            self._close(f"{gpu.uuid}-next")

    def release(self, gpus: Collection[Gpu]) -> None:
        for gpu in gpus:
            self._close(gpu.uuid)

    def _bind(self, name: str) -> bool:
        if name not in self._held:
            lock = socket.socket(socket.AF_UNIX)
            try:
                lock.bind(f"\0torch-matrix/{name}")
            except OSError:
                lock.close()
                return False
            self._held[name] = lock
        return True

    def _close(self, name: str) -> None:
        if name in self._held:
            self._held.pop(name).close()
