"""Runs the new side until nothing more breaks, going on past each break that it meets.

A break is an error that ended the command or a test, or a call that gives another result. An error
that the script catches is none. The way past one is an edit, another release of a package, or the
old side's result for that call.
"""

from dataclasses import replace

from torch_matrix.search.init.failure import Frame
from torch_matrix.search.trace.result import LossComparison
from torch_matrix.search.trace.watched import gaps
from torch_matrix.search.upgrade.bench import Bench, Trial
from torch_matrix.search.upgrade.breaks import Breaks, Found
from torch_matrix.search.upgrade.changes import Changes
from torch_matrix.search.upgrade.dependencies import Dependencies
from torch_matrix.search.upgrade.failures import Failures
from torch_matrix.util.text import counted
from torch_matrix.util.versions import package_name

MOST_RUNS = 100


class Upgrade:
    """Finds the `breaks`. `last` is the run that got furthest, and `losses` compares it."""

    def __init__(self, bench: Bench, dependencies: Dependencies) -> None:
        self._bench, self._breaks = bench, Breaks(bench)
        self._changes = Changes(bench, self._breaks)
        self.failures = Failures(bench, self._breaks, dependencies)
        self.breaks, self.dependencies = self._breaks.all, dependencies
        self.losses: LossComparison | None = None
        #: The sites at which the script reads another value than before, whatever its losses.
        self.other_values: list[str] = []
        self.is_out_of_runs = False

    def run(self) -> None:
        progress = self._bench.workspace.progress
        while True:
            known = f", past {counted(len(self.breaks), 'break')}" if self.breaks else ""
            progress.note(f"Running it in {self._bench.new.name}{known}.")
            self._take(self._bench.run(self._breaks.plan()))
            self.is_out_of_runs = self._bench.runs >= MOST_RUNS
            if self.is_out_of_runs:
                return
            if not self._learn(self.last):
                break
        self._settle_packages()

    def _take(self, trial: Trial) -> None:
        self.last = trial
        self.losses = self._changes.losses(trial)
        self.other_values = self._changes.other_values(trial)

    def _settle_packages(self) -> None:
        """Go through the packages in which a result changes, or that an error has moved."""
        changes: dict[str, list[Found]] = {}
        for one in self.breaks:
            if one.requirement:
                changes.setdefault(package_name(one.requirement), [])
            elif one.kind == "changed_result" and one.sites and not one.edit:
                module = Frame(one.sites[0], 0, "").module
                changes.setdefault(self.dependencies.package_of(module), []).append(one)
        for package in filter(None, changes):
            self._settle(package, changes[package])

    def _settle(self, package: str, changes: list[Found]) -> None:
        """Find the first release that gives the old results with no help from the old side.

        Only a run's results can judge one, since its calls may be others. So this comes last.
        """
        own, plan = {site for one in changes for site in one.sites}, self.last.plan
        plan = replace(plan, sites=[site for site in plan.sites if site not in own])
        unhelped = self._bench.run(plan) if changes else self.last
        if not self._is_as_before(unhelped):
            if cure := self.dependencies.cure(self._bench, plan, package, self._is_as_before):
                self._take(cure.trial)
                for one in changes:
                    one.requirement, one.sites = cure.pin, ()
        elif self.dependencies.has_moved(package, plan):  # The old side never made those calls.
            self._take(unhelped)
            self.breaks[:] = [one for one in self.breaks if one not in changes]

    def _is_as_before(self, trial: Trial) -> bool:
        """Whether a run gets as far as the last one, with the old side's results."""
        ours, last, old_run = trial.watched, self.last.watched, self._bench.old_run
        errors, known = ({(e.test, e.key) for e in run.errors} for run in (trial, self.last))
        if not errors <= known or ours.steps < last.steps or (ours.fails and not last.fails):
            return False
        if losses := self._changes.losses(trial):
            return not (losses.parts_at or self._changes.other_values(trial))
        found = {} if ours.outcome.tests else gaps(ours.points, old_run.theirs.points)
        return not old_run.first_beyond(found)

    def _learn(self, trial: Trial) -> bool:
        """Take in what a run shows. Return whether another would show more."""
        if any(error.is_of_build for error in trial.errors):
            self.failures.take_failed_build(trial.errors[0])
            return False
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
