"""Compares the time or the memory of two sides that took turns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean, median, stdev

#: The numbers of turns after which a measurement may end.
LOOKS = (5, 10, 20, 40)
#: How often one look may show a difference between equal sides.
RISK = 0.01
#: Equal sides can differ steadily by a little, as their memory is laid out differently.
LEAST_RATIO = 1.05
#: For each measure of a result, the smallest difference that counts.
LEAST_GAPS = {"seconds": 0.01, "peak_memory": 16 << 20, "peak_gpu_memory": 1 << 20}
#: The measure that stands for the time under a step limit. Any gap in it counts. Users name
#: their own times `*_seconds`.
STEP_SECONDS = "seconds_per_step"
#: An interval within this factor of 1 needs no more turns.
_CLOSE_ENOUGH = 1.15


@dataclass(frozen=True)
class Ratio:
    """How many times one side takes what the other does, with its confidence interval."""

    value: float
    low: float
    high: float

    @property
    def differs(self) -> bool:
        is_large = not 1 / LEAST_RATIO < self.value < LEAST_RATIO
        return is_large and not self.low <= 1 <= self.high

    def is_settled(self, turns: int) -> bool:
        """Return whether it shows a difference, or that there is none to speak of.

        The last look is only for a ratio that is far from 1, on a machine that is busy.
        """
        low, high = (self.value, self.value) if turns >= LOOKS[-2] else (self.low, self.high)
        return self.differs or 1 / _CLOSE_ENOUGH < low <= high < _CLOSE_ENOUGH

    @property
    def inverse(self) -> "Ratio":
        return Ratio(1 / self.value, 1 / self.high, 1 / self.low)

    def __str__(self) -> str:
        return f"{self.value:.2f} times ({self.low:.2f} to {self.high:.2f})"


def ratio_of(a: Sequence[float], b: Sequence[float], pairs: int = 1) -> Ratio:
    """Return `b` over `a`, by Student's t on the logarithms of each turn's ratio.

    So a slow spell of the machine, which meets both sides of a turn, cancels out. `pairs` is how
    many ratios this one was picked from.
    """
    logs = [math.log(max(y, 1e-9) / max(x, 1e-9)) for x, y in zip(a, b, strict=True)]
    mean = fmean(logs)
    margin = t_quantile(RISK / pairs, len(logs) - 1) * stdev(logs) / math.sqrt(len(logs))
    return Ratio(math.exp(mean), math.exp(mean - margin), math.exp(mean + margin))


def difference(
    a: Sequence[float], b: Sequence[float], measure: str, pairs: int = 1
) -> Ratio | None:
    """Return `b` over `a` if that shows a difference, and else None."""
    if min(*a, *b) <= 0 or abs(median(a) - median(b)) < LEAST_GAPS.get(measure, 0):
        return None
    ratio = ratio_of(a, b, pairs)
    return ratio if ratio.differs else None


def is_settled(
    a: Sequence[float], b: Sequence[float], pairs: int = 1, measure: str = "seconds"
) -> bool:
    """Return whether more turns could not change what is said of two sides' seconds."""
    both = [*a, *b]
    if max(both) - min(both) < LEAST_GAPS.get(measure, 0):
        return True
    return ratio_of(a, b, pairs).is_settled(len(a))


def what_is_timed(forked: bool, per_step: bool = False) -> str:
    """Say what a cell's time holds. Later imports can outweigh a short case's own work."""
    if per_step:
        return "A time is that of one step of the training, without the start-up."
    if forked:
        return "A time is that of the whole case after `import torch`, with its other imports."
    return "A time is that of the whole case, with its imports."


def show_step_time(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:,.2f} s"


@cache
def t_quantile(risk: float, degrees: int) -> float:
    """Return the t that Student's distribution exceeds, on either side, with chance `risk`."""
    low, high = 0.0, math.pi / 2
    for _ in range(50):
        angle = (low + high) / 2
        low, high = (angle, high) if _t_within(angle, degrees) < 1 - risk else (low, angle)
    return math.sqrt(degrees) * math.tan(high)


def _t_within(angle: float, degrees: int) -> float:
    """Return the chance that |t| < sqrt(degrees) tan(angle), as a finite series in the cosine."""
    is_odd = degrees % 2
    total, term = 0.0, math.cos(angle) if is_odd else 1.0
    for power in range(is_odd, degrees - 1, 2):
        total += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    total *= math.sin(angle)
    return (angle + total) * 2 / math.pi if is_odd else total
