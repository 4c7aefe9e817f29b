"""Times cells: one at a time, after all builds and a warm-up, and in turns."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from torch_matrix.analysis.ratios import (
    LEAST_GAPS,
    Ratio,
    difference,
    is_settled,
    ratio_of,
    take_turns,
)
from torch_matrix.analysis.repeats import MAX_SECONDS
from torch_matrix.errors import InputError
from torch_matrix.model.cell import Cell
from torch_matrix.model.result import Result
from torch_matrix.trials.options import Options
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

    def numbers(self, side: int, measure: str = "seconds") -> list[float]:
        if measure == "seconds" and self.clock:
            return [result.values[self.clock] for result in self.results[side]]
        return [getattr(result, measure) for result in self.results[side]]

    @property
    def ratio(self) -> Ratio:
        """The time of the second cell over that of the first."""
        return ratio_of(self.numbers(0), self.numbers(1))

    def difference(self, measure: str = "seconds") -> Ratio | None:
        """Return the second cell's measure over the first's, if they were shown to differ."""
        if self.failed:
            return None
        name = self.clock if self.clock and measure == "seconds" else measure
        return difference(self.numbers(0, measure), self.numbers(1, measure), name)

    def timing(self, side: int) -> dict[str, list[float]]:
        """Return a cell's measures in each turn, with the values that it names `*_seconds`."""
        results = self.results[side]
        own = {
            name: [result.values[name] for result in results]
            for name in results[0].values
            if name.endswith("_seconds") and all(name in result.values for result in results)
        }
        return {measure: self.numbers(side, measure) for measure in LEAST_GAPS} | own

    def are_settled(self) -> bool:
        sides = [self.numbers(side) for side in range(len(self.results))]
        if self.clock:
            return self.ratio.is_settled(len(sides[0]))
        fastest = min(sides, key=sum)
        pairs = len(list(combinations(sides, 2)))
        return all(is_settled(fastest, side, pairs) for side in sides if side is not fastest)


class Timer:
    """Measures through a workspace, and stores each run under `folder`."""

    def __init__(
        self, workspace: Workspace, folder: str, never_fork: bool = False, clock: str = ""
    ) -> None:
        """`clock` names a value that the case prints, to be used in place of the cell's time."""
        if workspace.spec.file.slurm:
            raise InputError(
                "time cannot be measured through Slurm, whose jobs land on different nodes",
                "Leave `slurm` out of the matrix file, and run matrix inside one allocation.",
            )
        self._workspace, self._folder, self.clock = workspace, folder, clock
        self._options = Options(jobs=1, repeat=1, rerun=True, fresh=never_fork)
        #: How many cells it has run.
        self.count = 0

    def measure(
        self, cells: Sequence[Cell], is_enough: Callable[[Turns], bool] = Turns.are_settled
    ) -> Turns:
        """Run the cells in turns until `is_enough`, or until more turns would take too long."""
        turns = Turns([[] for _ in cells], self.clock)
        options = self._options
        # The warm-up also builds, so no build is left for the turns.
        if not self._turn(cells, turns, options):
            return turns
        if len({results[0].forked for results in turns.results}) > 1:
            options = replace(options, fresh_cells=True)  # Else one side's time has torch's import.
            if not self._turn(cells, turns, options):
                return turns
        turns.results = [[] for _ in cells]

        def is_over() -> bool:
            spent = sum(result.seconds for results in turns.results for result in results)
            return is_enough(turns) or 2 * spent > MAX_SECONDS

        take_turns(lambda: self._turn(cells, turns, options), is_over)
        return turns

    def is_slower(self, quick: Cell, cell: Cell, factor: float) -> tuple[bool | None, Turns]:
        """Return whether `cell` takes `factor` times as long as `quick`; None if one fails."""

        def is_clear(turns: Turns) -> bool:
            return not turns.ratio.low <= factor <= turns.ratio.high

        turns = self.measure([quick, cell], is_clear)
        return None if turns.failed else turns.ratio.value >= factor, turns

    def _turn(self, cells: Sequence[Cell], turns: Turns, options: Options) -> bool:
        """Run each cell once, and return whether all passed. The order flips from turn to turn."""
        order = list(enumerate(cells))
        for side, cell in order[::-1] if len(turns.results[0]) % 2 else order:
            timed = replace(cell, is_timed=True)
            result = self._workspace.run_cells([timed], options, self._folder).results[timed]
            self.count += 1
            if result.status != "pass" or (self.clock and self.clock not in result.values):
                turns.failed = side, result
                return False
            turns.results[side].append(result)
        return True


def halfway(ratio: Ratio) -> float:
    """Return the factor that parts the cells like a ratio's quick side from those like its slow."""
    return math.sqrt(max(ratio.value, 1 / ratio.value))
