"""Finds the calls that take longer on one side than on the other, beyond noise."""

import math
from dataclasses import dataclass
from statistics import median

from torch_matrix.analysis.ratios import Ratio, ratio_of
from torch_matrix.search.sampler import Sampler
from torch_matrix.search.trace.faults import capture
from torch_matrix.search.trace.messages import Place, TracerMessage
from torch_matrix.search.trace.reproducer import NoReproducerError, Reproducer, make_reproducer
from torch_matrix.search.trace.side import TracedSide
from torch_matrix.search.trace.symptoms import Symptom
from torch_matrix.search.trace.watched import Watched

#: A call counts only if its change is this share of the time of all calls, and this factor.
LEAST_SHARE = 0.03
LEAST_RATIO = 1.2

#: A call's file, line, name and phase.
_Key = tuple[str, int, str, str]


@dataclass(frozen=True)
class LineTimes:
    """The calls of one line, timed on both sides."""

    #: On each side.
    places: tuple[Place, Place]
    seconds: tuple[float, float]
    calls: int
    #: The second side over the first.
    ratio: Ratio

    @property
    def added(self) -> float:
        return self.seconds[1] - self.seconds[0]


@dataclass(frozen=True)
class _TimedRun:
    seconds: float
    #: The seconds of each line's calls.
    lines: dict[_Key, float]


class Timings:
    """The seconds of each line's calls in each turn, on two sides that take turns."""

    def __init__(self, sides: tuple[TracedSide, TracedSide]) -> None:
        self._sides = sides
        self._sampler = Sampler[int, _TimedRun](lambda indexes: list(map(self._time, indexes)))
        self._places: tuple[dict[_Key, Place], dict[_Key, Place]] = ({}, {})
        self._calls: dict[_Key, int] = {}

    @property
    def turns(self) -> int:
        return len(self._sampler.runs[0])

    def measure(self) -> list[LineTimes]:
        """Return the changes, the largest first.

        One that got slower leads, unless it is slight beside one that got faster.
        """
        self._sampler.take_turns(
            (0, 1), lambda: all(c.ratio.differs for c in self._large_changes())
        )
        changes = [change for change in self._large_changes() if change.ratio.differs]
        return sorted(changes, key=lambda change: -max(4 * change.added, -change.added))

    def _time(self, index: int) -> _TimedRun:
        seconds: dict[_Key, float] = {}
        calls: dict[_Key, int] = {}

        def listen(message: TracerMessage, watched: Watched) -> None:
            for place, count, first, others in message.times:
                key = (place.file, place.line, place.name, place.phase)
                # The first call pays for loading and tuning, so the others stand for it.
                total = others * count / (count - 1) if count > 1 else first
                seconds[key] = seconds.get(key, 0.0) + total
                calls[key] = calls.get(key, 0) + count
                self._places[index].setdefault(key, place)

        watched = self._sides[index].watch("time", listen)
        self._calls |= calls
        return _TimedRun(watched.outcome.seconds, seconds)

    def _large_changes(self) -> list[LineTimes]:
        sides = [[run.lines for run in self._sampler.runs[index]] for index in (0, 1)]
        whole = max(median(sum(turn.values()) for turn in turns) for turns in sides)
        keys = [key for key in self._calls if all(key in t for turns in sides for t in turns)]
        series = {key: [[turn[key] for turn in turns] for turns in sides] for key in keys}
        large = {
            key: pair
            for key, pair in series.items()
            if max(map(median, pair)) > LEAST_SHARE * whole
        }
        changes = []
        for key, (a, b) in large.items():
            low, high = sorted((median(a), median(b)))
            if high - low > LEAST_SHARE * whole and high > LEAST_RATIO * low:
                places = self._places[0][key], self._places[1][key]
                ratio = ratio_of(a, b, len(large))
                changes.append(LineTimes(places, (median(a), median(b)), self._calls[key], ratio))
        return changes


def reproduce_time(change: LineTimes, sides: tuple[TracedSide, TracedSide]) -> Reproducer:
    """Return a script that times the call, and fails on the slower side."""
    index = 1 if change.added > 0 else 0
    fast, slow, place = sides[1 - index], sides[index], change.places[index]
    trial = {"backward": "ones" if place.phase == "backward" else None}
    if (call := capture(slow, place)) is None:
        raise NoReproducerError("the call cannot run alone")
    low, high = (s.replay(call, trial | {"timed": True}).get("seconds", 0.0) for s in (fast, slow))
    if not 0 < 1.5 * low < high:
        raise NoReproducerError("alone, the call's time differs too little to test for")
    symptom = Symptom("slower", slow, call, trial)
    return make_reproducer(symptom, (fast, slow), math.sqrt(low * high))
