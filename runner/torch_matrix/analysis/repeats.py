"""Judges from repeated runs whether chance could explain why some cells fail and others do not."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from torch_matrix.model.result import Result, Status

#: A difference is confirmed where chance would give it at most this often.
MAX_CHANCE = 0.01
#: Runs that each of two cells needs before a difference between them is confirmed.
MIN_RUNS = 3
#: Runs of one cell after which no more are asked for.
MAX_RUNS = 8
#: Of a statement about many cases, so many are repeated.
MAX_CASES = 3


@dataclass(frozen=True)
class Counts:
    """Counts how often some cells ran, and how many of those runs failed."""

    cells: int
    runs: int
    failed: int

    @classmethod
    def of(cls, cells: Iterable[Result]) -> "Counts":
        each = [attempts_of(cell) for cell in cells]
        runs = sum(map(len, each))
        return cls(len(each), runs, runs - sum(attempts.count("pass") for attempts in each))

    @property
    def flaky(self) -> bool:
        return 0 < self.failed < self.runs


@dataclass(frozen=True)
class Contrast:
    """Holds two cells of one case that end differently, and so decide a finding."""

    cells: tuple[Result, Result]
    #: How often chance alone would split the case's cells as they are split.
    chance: float
    #: The tests that the two cells speak for; none where they speak for the whole.
    tests: tuple[str, ...] = ()


def attempts_of(cell: Result) -> tuple[Status, ...]:
    """Return the status of each run. A result without any stands for as few runs as it can."""
    if cell.attempts:
        return cell.attempts
    return ("fail", "pass") if cell.status == "flaky" else (cell.status,)


def log_choose(n: int, k: int) -> float:
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


def chance_of_split(failing: Counts, others: Counts) -> float:
    """Return how often one common failure rate would put all these failures in so few cells."""
    log_chance = (
        log_choose(failing.cells + others.cells, failing.cells)
        + log_choose(failing.runs, failing.failed)
        - log_choose(failing.runs + others.runs, failing.failed)
    )
    return math.exp(min(log_chance, 0))


def is_confirmed(contrasts: Sequence[Contrast]) -> bool:
    """Return whether the repeats rule out chance. Each contrast is of another case."""
    if not contrasts or min(_runs(contrasts)) < MIN_RUNS:
        return False
    return math.prod(contrast.chance for contrast in contrasts) <= MAX_CHANCE


def next_runs(contrasts: Sequence[Contrast]) -> list[Result]:
    """Return the cells to run once more: those with the fewest runs, until nothing is open."""
    if not contrasts or is_confirmed(contrasts):
        return []
    fewest = min(_runs(contrasts))
    if fewest >= MAX_RUNS:
        return []
    cells = (cell for contrast in contrasts for cell in contrast.cells)
    return [cell for cell in cells if len(attempts_of(cell)) == fewest]


def say_unconfirmed(contrasts: Sequence[Contrast]) -> str:
    """Say, as a clause, that chance is not ruled out; "" where it is, or nothing is stated."""
    if not contrasts or is_confirmed(contrasts):
        return ""
    if max(_runs(contrasts)) == 1:
        return "each cell ran once, so chance is not ruled out"
    return "the cells ran too few times to rule out chance"


def _runs(contrasts: Sequence[Contrast]) -> list[int]:
    return [len(attempts_of(cell)) for contrast in contrasts for cell in contrast.cells]
