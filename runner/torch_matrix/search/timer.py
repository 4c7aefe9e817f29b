"""Times cells: one at a time, after all builds and a warm-up, and in turns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

from torch_matrix.analysis.ratios import (
    LEAST_GAPS,
    STEP_SECONDS,
    Ratio,
    difference,
    is_settled,
    ratio_of,
)
from torch_matrix.errors import InputError
from torch_matrix.model.cell import Cell
from torch_matrix.model.result import Result
from torch_matrix.search.sampler import Sampler
from torch_matrix.search.trials import Trials
from torch_matrix.workspace import Workspace


@dataclass
class Turns:
    """The runs of some cells that took turns."""

    #: For each cell, its result in each turn.
    results: list[list[Result]]
    #: The value that stands for the time, if not the whole cell's.
    clock: str = ""
    #: The position and the result of a cell that did not pass. The turns ended there.
    failed: tuple[int, Result] | None = None

    @property
    def is_per_step(self) -> bool:
        """Whether a step's time stands for the cell's: a step limit ended every run."""
        runs = (run for own in self.results for run in own)
        return not self.clock and all(r.was_stopped and _step_seconds(r) for r in runs)

    def name_of(self, measure: str) -> str:
        """Return the name of what really stands for a measure."""
        if measure != "seconds":
            return measure
        return STEP_SECONDS if self.is_per_step else self.clock or measure

    def numbers(self, side: int, measure: str = "seconds") -> list[float]:
        if measure == "seconds" and self.clock:
            return [result.values[self.clock] for result in self.results[side]]
        if self.name_of(measure) == STEP_SECONDS:
            return list(map(_step_seconds, self.results[side]))
        return [getattr(result, measure) for result in self.results[side]]

    @property
    def ratio(self) -> Ratio:
        """The time of the second cell over that of the first."""
        return ratio_of(self.numbers(0), self.numbers(1))

    def difference(self, measure: str = "seconds") -> Ratio | None:
        """Return the second cell's measure over the first's, if they were shown to differ."""
        if self.failed:
            return None
        name = self.name_of(measure)
        return difference(self.numbers(0, measure), self.numbers(1, measure), name)

    def timing(self, side: int) -> dict[str, list[float]]:
        """Return a cell's measures in each turn, with the values that it names `*_seconds`."""
        results = self.results[side]
        own = {
            name: [result.values[name] for result in results]
            for name in results[0].values
            if name.endswith("_seconds") and all(name in result.values for result in results)
        }
        if self.is_per_step:
            own |= {"seconds": [run.seconds for run in results], STEP_SECONDS: self.numbers(side)}
        return {measure: self.numbers(side, measure) for measure in LEAST_GAPS} | own

    def are_settled(self) -> bool:
        sides = [self.numbers(side) for side in range(len(self.results))]
        if self.clock:
            return self.ratio.is_settled(len(sides[0]))
        fastest = min(sides, key=sum)
        pairs = len(list(combinations(sides, 2)))
        others = (side for side in sides if side is not fastest)
        return all(is_settled(fastest, side, pairs, self.name_of("seconds")) for side in others)


def _step_seconds(result: Result) -> float:
    return result.training.step_seconds if result.training else 0.0


@dataclass(frozen=True)
class Timer:
    """Times cells. `clock` names a value that the case prints, to stand for the cell's time."""

    trials: Trials
    clock: str = ""

    def measure(
        self, cells: Sequence[Cell], is_enough: Callable[[Turns], bool] = Turns.are_settled
    ) -> Turns:
        """Run the cells in turns until `is_enough`, or until more turns would take too long."""
        cells = [replace(cell, is_timed=True) for cell in cells]
        # Where only some are forked, the times of the others would hold the import of torch.
        for fresh in (False, True):
            # The warm-up also builds, so no build is left for the turns.
            warm_up = self._turns([self.trials.again([cell], fresh) for cell in cells])
            if warm_up.failed:
                return warm_up
            if len({result.forked for (result,) in warm_up.results}) == 1:
                break
        sampler = Sampler(partial(self.trials.again, fresh=fresh))
        results = [sampler.runs[cell] for cell in cells]
        sampler.take_turns(cells, lambda: is_enough(self._turns(results)), self._is_usable)
        return self._turns(results)

    def _turns(self, results: list[list[Result]]) -> Turns:
        runs = ((side, run) for side, own in enumerate(results) for run in own)
        return Turns(
            results, self.clock, next((r for r in runs if not self._is_usable(r[1])), None)
        )

    def _is_usable(self, result: Result) -> bool:
        return result.status == "pass" and (not self.clock or self.clock in result.values)


def check_can_time(workspace: Workspace) -> None:
    if queue := workspace.executor.queue:
        raise InputError(
            f"time cannot be measured {queue}, whose jobs land on different nodes",
            "Leave the cluster out of the matrix file, and run matrix inside one allocation.",
        )
