"""Reads losses, and the numbers that a case names under `values`, from printed text."""

import math
import re
from functools import lru_cache
from typing import Dict, List, Mapping, NamedTuple, Optional, Set, Tuple

#: Of a longer series, every second, fourth, ... point is kept, and always the last.
MOST_POINTS = 200
MOST_LOSSES = 20
LONGEST_LINE = 8 << 10
_MOST_NAMES = 1000

#: How many times the name had been printed before, and the number; None for NaN and infinity.
Point = Tuple[int, Optional[float]]
Series = Dict[str, List[Point]]


class BadLoss(NamedTuple):
    """A printed loss whose last value is NaN or infinite."""

    name: str
    value: str
    #: How many times in a row it was printed so, and whether it was finite before.
    times: int
    was_finite: bool
    #: Its name, or its line, says so.
    is_validation: bool


_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_NUMBER = r"[-+]?(?:nan|inf(?:inity)?|\d+\.?\d*(?:e[-+]?\d+)?|\.\d+)"
#: As in `NaN-free`, `nan/inf` and `0.52.ckpt`.
_GOES_ON = r"(?![a-z_]|(?<=[nf])[-/][a-z]|\d*\.\d*\.?[a-z]{2}|\d*\.[a-z]{2}|\d)"
_LOSS = re.compile(
    r"(?<![\w/.-])(?P<name>[\w/.-]{0,40}loss(?!less|y)[\w/.-]{0,40})"
    # `loss: 1`, `'loss': 1`, `loss is 1`, `loss (train): 1`, `loss after 3 steps = 1`
    r"""['"]?(?: ?\((?P<note>[\w ]{1,20})\)"""
    r"| (?:at|after|for|on|of|value)\b[\w #]{0,30}(?=[:=]))?"
    r"(?:\s{0,8}[:=]\s{0,20}|\s{1,20}(?:is |was |-> )?)"
    # `tensor(1.)`, `np.float32(1)`, and the last of `[2, 1]`
    r"""(?:[\w.]{1,20}\()?(?:\[(?:[-+.\w]{1,30},\s)*)?['"]?"""
    r"(?P<value>" + _NUMBER + r")" + _GOES_ON,
    re.IGNORECASE,
)
#: As in `loss is nan: False`.
_DENIED = re.compile(r"[?:=]\s*(?:false|no|0)\b", re.IGNORECASE)
_DIGITS_ALIKE = str.maketrans("123456789", "000000000")
# A best loss starts at infinity, and a gradient scaler's factor is no loss.
_NOT_A_LOSS = re.compile(
    r"(?<![a-z])(best|min|minimum|lowest|prev|previous|scale|scaler|weight|no|not|if)(?![a-z])"
)
#: The last of these before a loss's number tells which data it is of.
_PHASE = re.compile(r"train(ing)?|(?P<held_out>val|valid\w*|dev|test(ing)?|eval\w*)")
_DURATION = re.compile(r"(?<![a-z])(time|seconds|secs?|ms)$")
#: Words that tell one loss from another: `train loss`, `Loss (val)`.
_KINDS = frozenset(
    "train training val valid validation dev test eval avg average mean total final".split()  # noqa: SIM905
)


def without_colour(text: str) -> str:
    return _COLOUR.sub("", text)


class _Printed(NamedTuple):
    text: str
    #: The word right before its name, unless that is a part of the name.
    word: str
    is_validation: bool


def losses_on(line: str) -> Dict[str, _Printed]:
    """Return each loss on a line, by its name."""
    return {
        kind + line[name]: _Printed(line[value], word, is_validation)
        for kind, name, value, word, is_validation in _places(line.translate(_DIGITS_ALIKE))
        if not _DENIED.match(line, value.stop)
    }


@lru_cache(maxsize=512)
def _places(shape: str) -> List[Tuple[str, slice, slice, str, bool]]:
    """Find each loss's name and number. A log has many lines, and few shapes of line."""
    places = []
    for match in _LOSS.finditer(shape):
        name, before = " ".join(_words_in(match.group("name"))), _words_before(shape, match.start())
        if _NOT_A_LOSS.search(" ".join([*before, name])) or _DURATION.search(name):
            continue
        words = [*before, (match.group("note") or "").lower()]
        kind = "".join(f"{word} " for word in words if word in _KINDS)
        other = "".join(word for word in before[-1:] if word not in _KINDS)
        leading = _words_in(shape[max(match.start() - 100, 0) : match.start("value")])
        phases = [phase["held_out"] for phase in map(_PHASE.fullmatch, leading) if phase]
        spans = slice(*match.span("name")), slice(*match.span("value"))
        places.append((kind, spans[0], spans[1], other, bool(phases and phases[-1])))
    return places


def _words_in(name: str) -> List[str]:
    """Split a name such as `val/bestLoss_2` into its words, in lower case."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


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
        #: By name: each loss that is not finite now, with the word that stood before it.
        self._bad: Dict[Tuple[str, bool], Tuple[BadLoss, str]] = {}
        self._were_finite: Set[Tuple[str, bool]] = set()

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

    def _take_losses(self, losses: Dict[str, _Printed], is_redraw: bool) -> None:
        for name, printed in losses.items():
            if name not in self._curves and len(self._curves) < len(self._patterns) + MOST_LOSSES:
                self._curves[name] = _Curve()
            if name in self._curves and name not in self._patterns:
                self._curves[name].add(printed.text, is_redraw)
            self._note(name, printed)

    def _note(self, name: str, printed: _Printed) -> None:
        """Keep the losses whose last value is not finite. An `aux loss` mends no `loss`."""
        key, text, word = (name, printed.is_validation), printed.text.lower(), printed.word
        earlier, its_word = self._bad.get(key, (None, ""))
        if "n" not in text:
            if len(self._were_finite) < _MOST_NAMES:
                self._were_finite.add(key)
            if word in ("", its_word):
                self._bad.pop(key, None)
            return
        # Limits and records start at infinity, under any name: `max_loss`, `last_loss`.
        words = [word, *_words_in(name)]
        is_plain = all(len(w) < 2 or w in _KINDS or w.startswith("loss") for w in words)
        was_finite = key in self._were_finite
        if ("nan" in text or is_plain or was_finite) and (earlier or len(self._bad) < _MOST_NAMES):
            times = earlier.times + 1 if earlier else 1
            self._bad[key] = BadLoss(name, text, times, was_finite, printed.is_validation), word

    def bad_losses(self) -> List[BadLoss]:
        return [loss for loss, _ in self._bad.values()]

    def series(self) -> Series:
        """Return the points by name. A pattern that found no number has none."""
        return {name: curve.points() for name, curve in self._curves.items()}
