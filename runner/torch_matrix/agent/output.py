"""Keeps the start and the end of a cell's output, and reads all of it for notes and losses."""

import re
from typing import Dict, Mapping, Optional

from .protocol import Notes
from .series import LONGEST_LINE, SeriesReader, without_colour

HEAD_BYTES = 64 << 10
TAIL_BYTES = 192 << 10
MOST_VALUES = 1000

# After a quote, the marker is source code that a traceback or pytest has printed.
_NOTE = re.compile(r"""(?<!["'`])(?<!\\n)::matrix::(skip|wrong|stage|value)\b ?([^\r\n]*)""")


class Output:
    """Takes any amount of output, in pieces, in bounded memory."""

    def __init__(self, patterns: Optional[Mapping[str, str]] = None) -> None:
        """`patterns` find the numbers to keep beside the losses."""
        self._head, self._tail, self._size = bytearray(), bytearray(), 0
        self._open_line = b""
        self._said: Dict[str, str] = {}
        self._values: Dict[str, str] = {}
        self._numbers = SeriesReader(patterns or {})

    def add(self, data: bytes) -> None:
        self._size += len(data)
        room = HEAD_BYTES - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[:-TAIL_BYTES]

        data = self._open_line + data
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        self._read(data[:end])
        self._open_line = data[end:]
        if len(self._open_line) > 2 * LONGEST_LINE:
            self._read(self._open_line)
            self._open_line = self._open_line[-LONGEST_LINE:]

    def log(self) -> str:
        """Return the start and the end, cut between words so that no secret is cut in two."""
        head, tail = bytes(self._head), bytes(self._tail)
        if self._size == len(head) + len(tail):
            return (head + tail).decode("utf-8", "replace")
        head = head[: max(head.rfind(b"\n"), head.rfind(b" "), 0)]
        tail = tail[min((n for n in map(tail.find, b"\n ") if n >= 0), default=len(tail)) + 1 :]
        gap = f"\n[... {self._size - len(head) - len(tail)} bytes left out ...]\n".encode()
        return (head + gap + tail).decode("utf-8", "replace")

    def notes(self) -> Notes:
        """Return what the output said. Call it once the output has ended."""
        self._read(self._open_line)
        said, bad, series = self._said.get, self._numbers.bad_losses(), self._numbers.series()
        return Notes(said("wrong"), said("skip"), said("stage"), self._values, bad, series)

    def _read(self, lines: bytes) -> None:
        decoded = without_colour(lines.decode("utf-8", "replace"))
        if "::matrix::" in decoded:
            for kind, text in _NOTE.findall(decoded):
                self._take_note(kind, text[:LONGEST_LINE])
        self._numbers.read(decoded)

    def _take_note(self, kind: str, text: str) -> None:
        if kind == "value":
            name, _, number = text.rpartition("=")
            if name in self._values or len(self._values) < MOST_VALUES:
                self._values[name] = number
        elif kind != "wrong" or kind not in self._said:  # The first `wrong` is the cause.
            self._said[kind] = text
