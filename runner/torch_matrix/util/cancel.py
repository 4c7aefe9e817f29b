"""Stops work that other threads are doing."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from torch_matrix.errors import CancelledError


class Cancel:
    """Tells threads that their work is no longer wanted."""

    def __init__(self) -> None:
        self._event = threading.Event()
        self._lock = threading.Lock()
        self._stops: list[Callable[[], object]] = []

    def set(self) -> None:
        with self._lock:
            self._event.set()
            stops = list(self._stops)
        for stop in stops:
            with suppress(Exception):
                stop()

    def is_set(self) -> bool:
        return self._event.is_set()

    def check(self) -> None:
        if self._event.is_set():
            raise CancelledError

    @contextmanager
    def calling(self, stop: Callable[[], object]) -> Iterator[None]:
        """Call `stop` if the work is cancelled while the block runs."""
        with self._lock:
            self._stops.append(stop)
        try:
            if self._event.is_set():
                stop()
            self.check()
            yield
        finally:
            with self._lock:
                self._stops.remove(stop)
