"""Follows the environments that this process holds, so that on a small disk they can take turns.

A run holds each of its environments against other runs until it ends. When it lacks room itself,
it drops one that nothing in it is using, or waits for one whose cells are running.
"""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from weakref import WeakSet

from torch_matrix.cache.holds import Hold
from torch_matrix.util.cancel import Cancel

_SECONDS_BETWEEN_LOOKS = 10


class Stay:
    """One environment of one run, and the parts of the cache that it is made of."""

    def __init__(self, stays: "Stays", hold: Hold, forget: Callable[[], None]) -> None:
        """`forget` makes the run look again, the next time, whether the environment is built."""
        self._stays, self.hold, self.forget = stays, hold, forget
        self.is_built = False
        #: How many pieces of work use it, and how many of these end without further builds.
        self.users = self.running = 0
        self.left_at = 0.0
        self.drops = 0
        #: Ends the agents that are kept warm in it.
        self.close_agents: Callable[[], None] = lambda: None

    @contextmanager
    def using(self, runs_cells: bool = False) -> Iterator[None]:
        """Keep this process, too, from dropping it. With `runs_cells`, a build may wait for it."""
        with self._stays.lock:
            self.users, self.running = self.users + 1, self.running + runs_cells
        try:
            yield
        finally:
            with self._stays.changing() if runs_cells else self._stays.lock:
                self.users, self.running = self.users - 1, self.running - runs_cells
                self.left_at = time.monotonic()

    def drop(self) -> None:
        self.close_agents()
        self.forget()
        self.is_built, self.drops = False, self.drops + 1
        self.hold.release()


class Stays:
    def __init__(self) -> None:
        self._all: WeakSet[Stay] = WeakSet()
        self.lock = threading.Condition()
        #: Counts the changes, so that none is missed between a look and a wait.
        self.version = 0

    def add(self, hold: Hold, forget: Callable[[], None]) -> Stay:
        with self.lock:
            self._all.add(stay := Stay(self, hold, forget))
        return stay

    @contextmanager
    def changing(self) -> Iterator[None]:
        with self.lock:
            yield
            self.version += 1
            self.lock.notify_all()

    def drop_one(self) -> bool:
        """Drop the idle environment that was used longest ago. Return False if there is none."""
        with self.lock:
            idle = [stay for stay in self._all if stay.hold.names and not stay.users]
            built = sorted((stay for stay in idle if stay.is_built), key=lambda stay: stay.left_at)
            # One that was only looked for may hold the very parts of another.
            for stay in [*built[:1], *(stay for stay in idle if not stay.is_built)]:
                stay.drop()
            return bool(idle)

    def has_running_cells(self) -> bool:
        with self.lock:
            return any(stay.running and stay.is_built for stay in self._all)

    def wait_for_change(self, version: int, cancel: Cancel) -> None:
        """Wait for a change in this process, but not for long: other runs free room too."""
        with self.lock:
            for _ in range(_SECONDS_BETWEEN_LOOKS):
                cancel.check()
                if self.lock.wait_for(lambda: self.version != version, 1):
                    return
