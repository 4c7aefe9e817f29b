"""Keeps the first weights, the batches and the random draws of one run, for others to take."""

import json
import os
from dataclasses import dataclass
from typing import IO

#: As `agent/tracing/sharing.py` describes them, each in the words of an answer.
KINDS = {
    "weights": "the first weights",
    "order": "the order of the data",
    "draws": "the random draws",
    "batches": "the contents of the batches",
}
#: A run that has given so much is ended after its step.
MOST_BYTES = 1 << 30


class InputStore:
    """Holds the tensors in a file, as the text in which they are sent."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.size = file, 0
        self._spans: dict[tuple[str, str], tuple[int, int]] = {}

    def put(self, process: str, key: str, tensor: object) -> None:
        length = os.pwrite(self._file.fileno(), json.dumps(tensor).encode(), self.size)
        self._spans[process, key] = length, self.size
        self.size += length

    def get(self, process: str, key: str) -> str:
        """Return a tensor as JSON; `null` if the run that gave them made no such tensor."""
        span = self._spans.get((process, key))
        return os.pread(self._file.fileno(), *span).decode() if span else "null"


@dataclass(frozen=True)
class Given:
    """The inputs that a side's runs take in place of their own."""

    store: InputStore
    kinds: tuple[str, ...] = tuple(KINDS)
