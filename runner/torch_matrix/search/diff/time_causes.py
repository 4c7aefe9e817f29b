"""Finds by experiment what makes a cell slower on one side of a diff."""

from collections.abc import Sequence

from torch_matrix.analysis.cell_runs import CellRuns
from torch_matrix.analysis.differences import Side
from torch_matrix.analysis.ratios import Ratio
from torch_matrix.model.environment import Environment
from torch_matrix.search.diff.causes import Direction, Explanation, RunsBySubject, Search
from torch_matrix.search.subjects import Subject
from torch_matrix.search.timer import Timer, Turns, halfway
from torch_matrix.search.trials import Trials


class TimeSearch(Search):
    """A probe has the other side's outcome if it has gone half of the way to that side's time."""

    def __init__(self, trials: Trials, pairs: RunsBySubject, timer: Timer, ratio: Ratio) -> None:
        """`ratio` is the time of the second side over that of the first."""
        super().__init__(trials, pairs)
        self._timer, self._factor, self._slow = timer, halfway(ratio), int(ratio.value > 1)

    def _unexplained(self, subject: Subject, sides: tuple[Side, Side]) -> Explanation:
        return Explanation([subject], sides, self._slow, is_of_time=True)

    def _confirmed(
        self, direction: Direction, env: Environment, subjects: Sequence[Subject]
    ) -> list[Subject]:
        timed = {subject: self._against_start(direction, env, subject) for subject in subjects}
        return [
            subject for subject, (moved, turns) in timed.items() if moved and turns.difference()
        ]

    def _probe(
        self, direction: Direction, env: Environment, subject: Subject
    ) -> tuple[bool | None, CellRuns]:
        runs = self._trials.run(env, [subject], fresh=False)[subject]
        if not runs.passes:
            return None, runs
        return self._against_start(direction, env, subject)[0], runs

    def _against_start(
        self, direction: Direction, env: Environment, subject: Subject
    ) -> tuple[bool | None, Turns]:
        probe, start = subject.cell(env), subject.cell(direction.start.env)
        if direction.index == self._slow:
            return self._timer.is_slower(probe, start, self._factor)
        return self._timer.is_slower(start, probe, self._factor)
