"""Reads losses, and the numbers that a case names under `values`, from printed text."""

import math
import re
from functools import lru_cache
from typing import Dict, List, Mapping, Optional, Tuple

#: Of a longer series, every second, fourth, ... point is kept, and always the last.
MOST_POINTS = 200
MOST_LOSSES = 20
LONGEST_LINE = 8 << 10

#: How many times the name had been printed before, and the number; None for NaN and infinity.
Point = Tuple[int, Optional[float]]
Series = Dict[str, List[Point]]

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_NUMBER = r"[-+]?(?:nan|inf(?:inity)?|\d+\.?\d*(?:e[-+]?\d+)?|\.\d+)(?![a-z_])"
_LOSS = re.compile(
    r"(?<![\w/.-])(?P<name>[\w/.-]{0,40}loss(?!less|y)[\w/.-]{0,40})"
    # `loss: 1`, `'loss': 1`, `loss is 1`, `loss (train): 1`, `loss after 3 steps = 1`
    r"""['"]?(?: ?\((?P<note>[\w ]{1,20})\)"""
    r"| (?:at|after|for|on|of|value)\b[\w #]{0,30}(?=[:=]))?"
    r"(?:\s{0,8}[:=]\s{0,20}|\s{1,20}(?:is |was |-> )?)"
    # `tensor(1.)`, `np.float32(1)`, and the last of `[2, 1]`
    r"""(?:[\w.]{1,20}\()?(?:\[(?:[-+.\w]{1,30},\s)*)?['"]?"""
    r"(?P<value>" + _NUMBER + r")",
    re.IGNORECASE,
)
#: As in `loss is nan: False`.
_DENIED = re.compile(r"[?:=]\s*(?:false|no|0)\b", re.IGNORECASE)
_DIGITS_ALIKE = str.maketrans("123456789", "000000000")
# A best loss starts at infinity, and a gradient scaler's factor is no loss.
_NOT_A_LOSS = re.compile(
    r"(?<![a-z])(best|min|minimum|lowest|prev|previous|scale|scaler|weight|no|not|if)(?![a-z])"
)
_DURATION = re.compile(r"(?<![a-z])(time|seconds|secs?|ms)$")
#: Words that tell one loss from another: `train loss`, `Loss (val)`.
_KINDS = frozenset(
    "train training val valid validation dev test eval avg average mean total final".split()  # noqa: SIM905
)


def series_in(text: str, patterns: Optional[Mapping[str, str]] = None) -> Series:
    """Return the losses that a log prints, and what `patterns` find in it, by name."""
    reader = SeriesReader(patterns or {})
    reader.read(without_colour(text))
    return reader.series()


def without_colour(text: str) -> str:
    return _COLOUR.sub("", text)


def losses_on(line: str) -> Dict[str, str]:
    """Return the text of each loss on a line, by its name."""
    return {
        kind + line[name]: line[value]
        for kind, name, value in _places(line.translate(_DIGITS_ALIKE))
        if not _DENIED.match(line, value.stop)
    }


@lru_cache(maxsize=512)
def _places(shape: str) -> List[Tuple[str, slice, slice]]:
    """Find each loss's kind, name and number. A log has many lines, and few shapes of line."""
    places = []
    for match in _LOSS.finditer(shape):
        name, before = match.group("name").lower(), _words_before(shape, match.start())
        if _NOT_A_LOSS.search(" ".join([*before, name])) or _DURATION.search(name):
            continue
        words = [*before, (match.group("note") or "").lower()]
        kind = "".join(f"{word} " for word in words if word in _KINDS)
        places.append((kind, slice(*match.span("name")), slice(*match.span("value"))))
    return places


def _words_before(line: str, position: int) -> List[str]:
    """Return the one or two plain words that lead up to a position, in lower case."""
    *words, rest = line[max(position - 40, 0) : position].lower().split(" ")
    if rest or not words:
        return []
    found = []
    for word in reversed(words[-2:]):
        if word.isalpha():
            found.append(word)
            continue
        found += re.findall(r"[a-z]+$", word)  # As in `[train loss`.
        break
    return found[::-1]


class _Curve:
    """Keeps an evenly thinned sample of any number of points."""

    def __init__(self) -> None:
        self._points: List[Point] = []
        self._count, self._stride = 0, 1
        self._last: Optional[float] = None

    def add(self, text: str, is_redraw: bool) -> None:
        try:
            number = float(text) if math.isfinite(float(text)) else None
        except ValueError:
            return
        # A progress bar is redrawn by the clock, so its repeats differ from run to run.
        if is_redraw and self._count and number == self._last:
            return
        if self._count % self._stride == 0:
            self._points.append((self._count, number))
        if len(self._points) > MOST_POINTS:
            self._points, self._stride = self._points[::2], self._stride * 2
        self._count, self._last = self._count + 1, number

    def points(self) -> List[Point]:
        if self._points and self._points[-1][0] != self._count - 1:
            return [*self._points, (self._count - 1, self._last)]
        return list(self._points)


class SeriesReader:
    """Takes whole lines, any number of them, in bounded memory."""

    def __init__(self, patterns: Mapping[str, str]) -> None:
        """A pattern's number is its first group, or without one all that it matches."""
        self._patterns = {name: re.compile(pattern) for name, pattern in patterns.items()}
        self._curves = {name: _Curve() for name in patterns}
        #: As `loss is nan`, if the last line with losses has one that is not finite.
        self.bad_loss = ""

    def read(self, lines: str) -> None:
        if not self._patterns and "loss" not in lines.lower():
            return
        for whole in lines.splitlines(keepends=True):
            line, is_redraw = whole[-LONGEST_LINE:].rstrip("\r\n"), whole.endswith("\r")
            for name, pattern in self._patterns.items():
                for match in pattern.finditer(line):
                    text = match.group(1 if pattern.groups else 0) or ""
                    self._curves[name].add(text.strip(" ,;%()[]").rstrip("."), is_redraw)
            if "loss" in line.lower():
                self._take_losses(losses_on(line), is_redraw)

    def _take_losses(self, losses: Dict[str, str], is_redraw: bool) -> None:
        for name, text in losses.items():
            if name not in self._curves and len(self._curves) < len(self._patterns) + MOST_LOSSES:
                self._curves[name] = _Curve()
            if name in self._curves and name not in self._patterns:
                self._curves[name].add(text, is_redraw)
        if losses:
            bad = [(name, text.lower()) for name, text in losses.items() if "n" in text.lower()]
            self.bad_loss = f"{bad[0][0].split()[-1]} is {bad[0][1]}" if bad else ""

    def series(self) -> Series:
        """Return the points by name. A pattern that found no number has none."""
        return {name: curve.points() for name, curve in self._curves.items()}
