"""The oracle of a diff. A probe is good if it has come to end as the other side does."""

from dataclasses import dataclass

from torch_matrix.model.cell import Cell
from torch_matrix.search.diff.cell_runs import CellRuns, flipped
from torch_matrix.search.oracle import Oracle, Verdict
from torch_matrix.search.trials import CellSampler

#: Runs in which a cause must flip the outcome again before it is believed.
CONFIRMATIONS = 3


@dataclass(frozen=True)
class OutcomeOracle(Oracle):
    """A cell is good if it ends as `goal` does, with its numbers, and bad if as `start` does."""

    sampler: CellSampler
    start: CellRuns
    goal: CellRuns

    def judge(self, cell: Cell) -> Verdict:
        return flipped(CellRuns(tuple(self.sampler.of(cell))), self.start, self.goal)

    def confirm(self, cell: Cell) -> bool:
        again = self.sampler.add({cell: CONFIRMATIONS})
        return bool(flipped(CellRuns(tuple(again)), self.start, self.goal))
