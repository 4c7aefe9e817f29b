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
class Proof:
    """Says what confirms a finding. Together these give a coin flip a cause under 1 time in 20."""

    #: The least runs of the failing cell and of the passing one.
    runs: tuple[int, int]
    #: The most that `chance_of_split` may be.
    chance: float


FLAKY = Proof((MIN_RUNS, MIN_RUNS), MAX_CHANCE)
#: No cell has both passed and failed. Three repeats of each side are then always enough.
STEADY = Proof((MIN_RUNS, MIN_RUNS), 0.03)
#: Where failures are rare, three in a row are no accident.
LONE_FAILURE = Proof((MIN_RUNS, MIN_RUNS), 0.075)
#: One step on one axis parts several environments that fail alike from several that pass.
SHARED = Proof((2, 2), 1)
#: The error is known to come with the failing release, and not with any that passes.
EXPLAINED = Proof((2, 1), 1)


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
    proof: Proof = STEADY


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


def proof_for(failing: Counts, others: Counts) -> Proof:
    """Return what it takes to confirm that these cells end differently."""
    if failing.flaky or others.flaky:
        return FLAKY
    return LONE_FAILURE if failing.cells == 1 and others.cells >= 3 else STEADY


def is_confirmed(contrasts: Sequence[Contrast]) -> bool:
    """Return whether the repeats rule out chance. Each contrast is of another case."""
    if not contrasts or _short_of_runs(contrasts):
        return False
    chance = math.prod(contrast.chance for contrast in contrasts)
    return chance <= min(contrast.proof.chance for contrast in contrasts)


def next_runs(contrasts: Sequence[Contrast]) -> list[Result]:
    """Return the cells to run once more: those with the fewest runs, until nothing is open."""
    if not contrasts or is_confirmed(contrasts):
        return []
    cells = _short_of_runs(contrasts) or [cell for one in contrasts for cell in one.cells]
    fewest = min(len(attempts_of(cell)) for cell in cells)
    return [cell for cell in cells if len(attempts_of(cell)) == fewest < MAX_RUNS]


def _short_of_runs(contrasts: Sequence[Contrast]) -> list[Result]:
    """Return the cells that must run again, however small the chance is.

    First runs are forks, which share a hash seed. Only repeats are independent, and those of
    several steady cases add up.
    """
    add_up = len(contrasts) > 1 and all(contrast.proof != FLAKY for contrast in contrasts)
    return [
        cell
        for contrast in contrasts
        for cell, least in zip(contrast.cells, contrast.proof.runs, strict=True)
        if len(attempts_of(cell)) < (min(least, 2) if add_up else least)
    ]


def say_unconfirmed(contrasts: Sequence[Contrast]) -> str:
    """Say, as a clause, that chance is not ruled out; "" where it is, or nothing is stated."""
    if not contrasts or is_confirmed(contrasts):
        return ""
    if max(_runs(contrasts)) == 1:
        return "each cell ran once, so chance is not ruled out"
    return "the cells ran too few times to rule out chance"


def _runs(contrasts: Sequence[Contrast]) -> list[int]:
    return [len(attempts_of(cell)) for contrast in contrasts for cell in contrast.cells]
