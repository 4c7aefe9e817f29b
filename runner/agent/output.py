"""Keeps the start and the end of a cell's output, and reads all of it for notes and losses."""

import re
from typing import Dict

from .protocol import Notes

HEAD_BYTES = 64 << 10
TAIL_BYTES = 192 << 10
MOST_VALUES = 1000
_LONGEST_LINE = 8 << 10

# After a quote, the marker is source code that a traceback or pytest has printed.
_NOTE = re.compile(r"""(?<!["'`])(?<!\\n)::matrix::(skip|wrong|stage|value)\b ?([^\r\n]*)""")
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_NUMBER = r"[-+]?(?:nan|inf(?:inity)?|\d+\.?\d*(?:e[-+]?\d+)?|\.\d+)(?![a-z_])"
_LOSS = re.compile(
    r"(?P<name>(?:[a-z]{1,12} ){0,2}(?<![\w/.-])[\w/.-]{0,40}loss(?!less|y)[\w/.-]{0,40})"
    # `loss: 1`, `'loss': 1`, `loss is 1`, `loss (train): 1`, `loss after 3 steps = 1`
    r"""['"]?(?: ?\([\w ]{1,20}\)| (?:at|after|for|on|of|value)\b[\w #]{0,30}(?=[:=]))?"""
    r"(?:\s{0,8}[:=]\s{0,20}|\s{1,20}(?:is |was |-> )?)"
    # `tensor(1.)`, `np.float32(1)`, and the last of `[2, 1]`
    r"""(?:[\w.]{1,20}\()?(?:\[(?:[-+.\w]{1,30},\s)*)?['"]?"""
    r"(?P<value>" + _NUMBER + r")(?![?:=]\s*(?:false|no|0)\b)",
    re.IGNORECASE,
)
# A best loss starts at infinity, and a gradient scaler's factor is no loss.
_NOT_A_LOSS = re.compile(
    r"(?<![a-z])(best|min|minimum|lowest|prev|previous|scale|scaler|weight|no|not|if)(?![a-z])"
)


class Output:
    """Takes any amount of output, in pieces, in bounded memory."""

    def __init__(self) -> None:
        self._head, self._tail, self._size = bytearray(), bytearray(), 0
        self._open_line = b""
        self._said: Dict[str, str] = {}
        self._values: Dict[str, str] = {}
        self._bad_loss = ""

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
        if len(self._open_line) > 2 * _LONGEST_LINE:
            self._read(self._open_line)
            self._open_line = self._open_line[-_LONGEST_LINE:]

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
        said = self._said.get
        return Notes(said("wrong"), said("skip"), said("stage"), self._values, self._bad_loss)

    def _read(self, lines: bytes) -> None:
        if b"::matrix::" in lines:
            for kind, text in _NOTE.findall(_decoded(lines)):
                self._take_note(kind, text[:_LONGEST_LINE])
        if b"loss" in lines.lower():
            for line in reversed(_decoded(lines).splitlines()):
                if "loss" in line.lower() and self._take_losses(line[-_LONGEST_LINE:]):
                    break

    def _take_note(self, kind: str, text: str) -> None:
        if kind == "value":
            name, _, number = text.rpartition("=")
            if name in self._values or len(self._values) < MOST_VALUES:
                self._values[name] = number
        elif kind != "wrong" or kind not in self._said:  # The first `wrong` is the cause.
            self._said[kind] = text

    def _take_losses(self, line: str) -> bool:
        """Note whether the losses on a line are finite. Return False if it holds none."""
        losses = {}
        for match in _LOSS.finditer(line):
            if not _NOT_A_LOSS.search(match.group("name").lower()):
                losses[match.group("name").split()[-1]] = match.group("value").lower()
        if losses:
            bad = [f"{name} is {value}" for name, value in losses.items() if "n" in value]
            self._bad_loss = bad[0] if bad else ""
        return bool(losses)


def _decoded(lines: bytes) -> str:
    return _COLOUR.sub("", lines.decode("utf-8", "replace"))
