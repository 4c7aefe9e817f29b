"""Oracles say whether a cell is good, bad or neither. A search asks one, and runs nothing."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from statistics import median

from torch_matrix.analysis.endings import error_of
from torch_matrix.analysis.ratios import Ratio, show_step_time
from torch_matrix.analysis.repeats import MAX_CHANCE, Counts, attempts_of, chance_of_split
from torch_matrix.errors import MatrixError
from torch_matrix.model.cell import Cell
from torch_matrix.model.result import FAILING, Result
from torch_matrix.search.timer import Timer, Turns
from torch_matrix.search.trials import CellSampler

#: True for good, False for bad, and None for what tells nothing.
Verdict = bool | None

#: Runs that a cell gets before a search relies on its pass, once the failure is intermittent.
SCREENING_RUNS = 5
#: Runs of one cell after which the answer is left in doubt.
MOST_RUNS = 60
_BATCH = 4


class NoVerdictError(MatrixError):
    """A cell cannot be judged, for a reason that is not its own."""


class Oracle(ABC):
    """Judges cells, through a sampler. That is all that a narrowing of changes needs."""

    @abstractmethod
    def judge(self, cell: Cell) -> Verdict:
        """Judge a cell in few runs. Asking again repeats none of them."""

    @abstractmethod
    def confirm(self, cell: Cell) -> bool:
        """Return whether a cell is good in new runs, since those that chose it are no evidence."""


@dataclass(frozen=True)
class JudgedRuns:
    """Why a cell was judged as it was."""

    #: A run that is bad, else the first.
    result: Result
    #: One for each run.
    verdicts: list[Verdict]

    @property
    def verdict(self) -> Verdict:
        """One bad run makes a cell bad."""
        if False in self.verdicts:
            return False
        return True if True in self.verdicts else None

    @property
    def is_flaky(self) -> bool:
        return True in self.verdicts and False in self.verdicts


class BisectOracle(Oracle):
    """Also tells whether the two cells at which a bisection ends differ by more than chance."""

    @property
    @abstractmethod
    def is_steady(self) -> bool:
        """Whether what it says of a cell is worth telling without `tells_apart`."""

    @abstractmethod
    def tells_apart(self, good: Cell, bad: Cell) -> bool:
        """Run the two as often as it takes to rule out chance. That may show `good` to be bad."""

    @abstractmethod
    def between(self, good: Cell, bad: Cell) -> Oracle:
        """Return an oracle for cells that are part `good` and part `bad`."""

    @abstractmethod
    def evidence(self, cell: Cell) -> JudgedRuns:
        """Return what was seen of a cell that has been judged."""


@dataclass
class FailureOracle(BisectOracle):
    """A run is good if it passes and bad if it has `error`. Another failure tells nothing."""

    sampler: CellSampler
    error: str
    #: Makes a run speak for the test or the number that is followed.
    view: Callable[[Result], Result] = lambda result: result
    #: The runs that a pass needs, whatever they cost, to be relied on and to be confirmed.
    least_runs: int = 1
    confirming_runs: int = SCREENING_RUNS
    _evidence: dict[Cell, JudgedRuns] = field(default_factory=dict, init=False)

    @property
    def is_steady(self) -> bool:
        return not any(evidence.is_flaky for evidence in self._evidence.values())

    def judge(self, cell: Cell) -> Verdict:
        if (seen := self.evidence(cell)).verdict and self.least_runs > 1:
            self.sampler.add({cell: self.least_runs - len(seen.verdicts)})
        elif seen.verdict and not self.is_steady:
            self.sampler.spend({cell: SCREENING_RUNS - len(seen.verdicts)})
        return self.evidence(cell).verdict

    def confirm(self, cell: Cell) -> bool:
        self.sampler.add({cell: self.confirming_runs})
        return all(self.evidence(cell).verdicts)

    def tells_apart(self, good: Cell, bad: Cell) -> bool:
        def wanted() -> dict[Cell, int]:
            """Bring both cells to a few more runs than the one with fewer has."""
            if not self.evidence(good).verdict or self._chance(good, bad) <= MAX_CHANCE:
                return {}
            counts = {cell: len(self.evidence(cell).verdicts) for cell in (good, bad)}
            fewest = min(counts.values())
            goal = SCREENING_RUNS if fewest < SCREENING_RUNS else min(fewest + _BATCH, MOST_RUNS)
            return {cell: goal - count for cell, count in counts.items() if count < goal}

        self.sampler.repeat(wanted)
        return bool(self.evidence(good).verdict) and self._chance(good, bad) <= MAX_CHANCE

    def between(self, good: Cell, bad: Cell) -> Oracle:
        runs = len(self.evidence(good).verdicts)
        return replace(self, least_runs=1 if self.is_steady else runs, confirming_runs=runs)

    def evidence(self, cell: Cell) -> JudgedRuns:
        results = [self.view(result) for result in self.sampler.of(cell)]
        bad = [r for r in results if r.status in FAILING and error_of(r) == self.error]
        verdicts: list[Verdict] = []
        for result in results:
            _raise_for_error(result)
            if result.status == "pass" or any(result is one for one in bad):
                verdicts += [status == "pass" for status in attempts_of(result)]
            else:
                verdicts.append(None)
        self._evidence[cell] = JudgedRuns((bad or results)[0], verdicts)
        return self._evidence[cell]

    def _chance(self, good: Cell, bad: Cell) -> float:
        passing, failing = (self.evidence(cell).verdicts for cell in (good, bad))
        failed = failing.count(False)
        if not self.is_steady:
            failed -= 1  # The cell was chosen for its first failure, so that is no evidence.
        counts = Counts(1, failed + failing.count(True), failed)
        return chance_of_split(counts, Counts(1, passing.count(True), 0))


@dataclass
class TimeOracle(BisectOracle):
    """A cell takes turns with `reference`, and is good under `limit` times that one's time."""

    timer: Timer
    reference: Cell
    limit: float
    #: It is good from `limit` on instead.
    slow_is_good: bool = False
    #: The latest turns of each two cells that took some.
    turns: dict[tuple[Cell, Cell], Turns] = field(default_factory=dict)

    @property
    def is_steady(self) -> bool:
        return False

    def judge(self, cell: Cell) -> Verdict:
        if cell is self.reference:
            return (self.limit > 1) != self.slow_is_good
        if (self.reference, cell) not in self.turns:
            self._measure(cell)
        turns = self.turns[self.reference, cell]
        return None if turns.failed else (turns.ratio.value < self.limit) != self.slow_is_good

    def confirm(self, cell: Cell) -> bool:
        return bool(self._measure(cell).difference() and self.judge(cell))

    def tells_apart(self, good: Cell, bad: Cell) -> bool:
        # Only the first turns, those of the two ends, did not help to choose their cells.
        if (good, bad) != next(iter(self.turns)):
            self.turns[good, bad] = self.timer.measure([good, bad])
        ratio = self.turns[good, bad].difference()
        return ratio is not None and ratio.value > 1

    def between(self, good: Cell, bad: Cell) -> Oracle:
        return TimeOracle(self.timer, bad, halfway(self.turns[good, bad].ratio.inverse))

    def evidence(self, cell: Cell) -> JudgedRuns:
        side = int(cell is not self.reference)
        turns = self.turns[self.reference, cell] if side else next(iter(self.turns.values()))
        if turns.failed:
            return JudgedRuns(turns.failed[1], [None])
        middle, clock = median(turns.numbers(side)), self.timer.clock
        message = f"{clock} is {middle:.4g}" if clock else f"{middle:.3f} s"
        if turns.is_per_step:
            message = f"{show_step_time(middle)} a step"
        if side and (ratio := turns.difference()):
            message += f", {ratio} the good end's"
        result = replace(turns.results[side][0], message=message)
        return JudgedRuns(result, [self.judge(cell)] * len(turns.results[side]))

    def _measure(self, cell: Cell) -> Turns:
        turns = self.turns[self.reference, cell] = self.timer.measure(
            [self.reference, cell],
            lambda so_far: not so_far.ratio.low <= self.limit <= so_far.ratio.high,
        )
        if turns.failed and turns.failed[0] == 0:
            raise NoVerdictError(
                f"could not time {self.reference.env.name}: {turns.failed[1].message}"
            )
        if turns.failed:
            _raise_for_error(turns.failed[1])
        return turns


def halfway(ratio: Ratio) -> float:
    """Return the factor that parts the cells like one side of a ratio from those like the other."""
    return math.sqrt(ratio.value)


def _raise_for_error(result: Result) -> None:
    """An `error` is not its cell's trouble, and the next cell would have it too."""
    if result.status == "error":
        raise NoVerdictError(f"could not run {result.env}: {result.message}")
