"""Runs the new side until nothing more breaks, going on past each break that it meets.

A break is an error that ended the command or a test, or a call that gives another result. An error
that the script catches is none. The way past one is an edit, another release of a package, or the
old side's result for that call.
"""

from torch_matrix.search.trace.result import LossComparison
from torch_matrix.search.upgrade.bench import Bench, Trial
from torch_matrix.search.upgrade.breaks import Breaks
from torch_matrix.search.upgrade.changes import Changes
from torch_matrix.search.upgrade.dependencies import Dependencies
from torch_matrix.search.upgrade.failures import Failures
from torch_matrix.util.text import counted

MOST_RUNS = 100


class Upgrade:
    """Finds the `breaks`. `last` is the run that got furthest, and `losses` compares it."""

    def __init__(self, bench: Bench, dependencies: Dependencies) -> None:
        self._bench, self._breaks = bench, Breaks(bench)
        self._changes = Changes(bench, self._breaks)
        self.failures = Failures(bench, self._breaks, dependencies)
        self.breaks = self._breaks.all
        self.losses: LossComparison | None = None
        #: The sites at which the script reads another value than before, whatever its losses.
        self.other_values: list[str] = []
        self.is_out_of_runs = False

    def run(self) -> None:
        progress = self._bench.workspace.progress
        while True:
            known = f", past {counted(len(self.breaks), 'break')}" if self.breaks else ""
            progress.note(f"Running it in {self._bench.new.name}{known}.")
            self.last = self._bench.run(self._breaks.plan())
            self.losses = self._changes.losses(self.last)
            self.other_values = self._changes.other_values(self.last)
            self.is_out_of_runs = self._bench.runs >= MOST_RUNS
            if self.is_out_of_runs or not self._learn(self.last):
                return

    def _learn(self, trial: Trial) -> bool:
        """Take in what a run shows. Return whether another would show more."""
        # An error may only follow from a result that has changed, so those come first.
        steps = (
            self._changes.drop_misfits,
            self.failures.take_removed_calls,
            self._changes.take_calls,
        )
        if any([step(trial) for step in steps]):  # noqa: C419
            return True
        errors = {e.key: e for e in trial.errors}
        # A line may have several errors, and one run tells of only one edit there.
        by_line = {(error.file, error.line): error for error in errors.values()}
        stuck = [error for error in by_line.values() if not self.failures.get_past(error, trial)]
        for one in self.breaks:
            one.tests |= {e.test for e in trial.errors if e.test and one.is_about(e)}
        if len(stuck) < len(by_line):
            return True
        step = self.losses.parts_at if self.losses else None
        if (stuck or step or self.other_values) and self._changes.blame_suspects(
            trial, stuck, step
        ):
            return True
        self.failures.take_dead_ends(list(errors.values()), trial)
        return False
