"""Compares what a case prints on two sides, as far as each side repeats its own output."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from torch_matrix.analysis.endings import is_close

#: What differs between machines or moments whatever the case computes.
_INCIDENTAL = re.compile(
    r"::matrix::value\b.*"  # Compared as a recorded value.
    r"|(?<![\w.])/[\w.-]+/\S*"
    r"|\b0x[0-9a-f]+"
    r"|\b\d+\.\d+\.\d[\w.+]*"
    r"|\b\d{4}-\d\d-\d\d|\b\d+:\d\d(:\d\d)?([.,]\d+)?"
    r"|(?<![\w.])\d[\d.]* ?([mnuµ]?s|secs?|seconds|\w+/s)\b"
)
_NUMBER = re.compile(r"(?i)(?<![\w.])[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan\b|inf\b)")

#: A line without its numbers, and how many such lines came before it.
_Key = tuple[str, int]


@dataclass(frozen=True)
class Printed:
    """Says how the output of two sides differs."""

    #: How many numbers both sides repeat at the same position.
    compared: int = 0
    #: Each side's last line in which such a number differs.
    numbers: tuple[str, str] | None = None
    #: Whether one side always prints a line that the other never does.
    other_text: bool = False

    @property
    def differs(self) -> bool:
        return bool(self.numbers) or self.other_text


@dataclass(frozen=True)
class _Line:
    text: str
    numbers: list[float]


def compare_printed(a: Sequence[str], b: Sequence[str]) -> Printed:
    """Compare the logs of two sides' runs. What varies within a side is no difference."""
    if not a or not b:
        return Printed()
    ours, theirs = [_lines(log) for log in a], [_lines(log) for log in b]
    compared, numbers = 0, None
    for key in ours[0]:
        if not all(key in lines for lines in ours + theirs):
            continue
        for x, y in zip(_repeated(ours, key), _repeated(theirs, key), strict=True):
            if x is not None and y is not None:
                compared += 1
                if not _same(x, y):
                    numbers = ours[0][key].text, theirs[0][key].text
    return Printed(compared, numbers, _has_own_line(ours, theirs) or _has_own_line(theirs, ours))


def _lines(log: str) -> dict[_Key, _Line]:
    seen: Counter[str] = Counter()
    lines = {}
    for text in log.splitlines():
        kept = _INCIDENTAL.sub("", text).replace("\0", "")
        if shape := "".join(_NUMBER.sub("\0", kept).split()):
            lines[shape, seen[shape]] = _Line(text, list(map(float, _NUMBER.findall(kept))))
            seen[shape] += 1
    return lines


def _repeated(runs: list[dict[_Key, _Line]], key: _Key) -> list[float | None]:
    """Return the numbers of a line, with None for each that varies between the runs."""
    columns = zip(*(lines[key].numbers for lines in runs), strict=True)
    return [first if all(_same(first, x) for x in rest) else None for first, *rest in columns]


def _same(a: float, b: float) -> bool:
    return is_close(a, b) or (math.isnan(a) and math.isnan(b))


def _has_own_line(ours: list[dict[_Key, _Line]], theirs: list[dict[_Key, _Line]]) -> bool:
    always = set(ours[0]).intersection(*ours[1:])
    return bool(always.difference(*theirs))
