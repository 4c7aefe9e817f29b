"""Stopping work that other threads are doing."""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import TypeVar

from runner.errors import CancelledError

Item = TypeVar("Item")
Answer = TypeVar("Answer")


class Cancel:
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
        """Calls `stop` if the work is cancelled while the block runs."""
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


def in_parallel(
    work: Callable[[Item], Answer], items: Sequence[Item], at_once: int
) -> list[Answer]:
    """Like a thread pool's `map`, but a call stuck on the network does not hold up Ctrl-C."""
    futures: list[Future[Answer]] = [Future() for _ in items]
    waiting = deque(zip(items, futures, strict=True))

    def drain() -> None:
        with suppress(IndexError):
            while True:
                item, future = waiting.popleft()
                try:
                    future.set_result(work(item))
                except Exception as error:
                    future.set_exception(error)

    for _ in range(min(at_once, len(items))):
        threading.Thread(target=drain, daemon=True).start()
    try:
        return [future.result() for future in futures]
    finally:
        waiting.clear()
