"""Decides which edits a run has confirmed, and puts an upgrade's findings into words."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from torch_matrix.agent.series import Point
from torch_matrix.search.trace.same_inputs import loss_gaps
from torch_matrix.search.trace.watched import Watched
from torch_matrix.search.upgrade.bench import Bench
from torch_matrix.search.upgrade.breaks import Found
from torch_matrix.search.upgrade.result import Break, Remark, UpgradeResult
from torch_matrix.search.upgrade.upgrade import MOST_RUNS, Upgrade
from torch_matrix.util.text import counted, one_line
from torch_matrix.util.versions import package_name

#: No step has amplified rounding yet in the first loss, so a larger gap there has another cause.
_FIRST_GAP = 1e-2
#: A larger gap is named, since "to rounding" alone would promise more.
_SMALL_GAP = 1e-3
_MOST_PLOTTED = 500


@dataclass(frozen=True)
class Agreement:
    """Whether the last run gave the old side's results, and that in words."""

    holds: bool
    words: str


class Answer:
    def __init__(self, search: Upgrade, bench: Bench) -> None:
        self._search, self._bench, self._sources = search, bench, bench.sources
        self._last, self._theirs = search.last, bench.old_run.theirs
        self._hide: Callable[[str], str] = bench.new.hide
        #: The step from which the losses differ for no known reason; else 0.
        self.parts_at = 0
        self._agreement = self._compare()
        self._patched = [one for one in search.breaks if self._is_confirmed(one)]

    def patch(self) -> bytes:
        edits = [(one.file, one.edit) for one in self._patched if one.file and one.edit]
        return self._sources.edited(edits).patch()

    def fill(self, result: UpgradeResult) -> None:
        """`result` already has the path of the patch."""
        search, last = self._search, self._last
        breaks = sorted(search.breaks, key=lambda one: (str(one.file), one.line))
        result.breaks = list(map(self._as_break, breaks))
        is_cut_short = (
            last.watched.steps < self._theirs.steps or last.watched.outcome.status == "timeout"
        )
        result.is_complete = not (last.errors or is_cut_short or search.is_out_of_runs)
        is_mended = all(one.fix in ("patched", "release") for one in result.breaks)
        result.confirmed = self._agreement.holds and is_mended and not search.other_values
        result.verdict = self._hide(self._verdict(result))
        result.comparison, result.runs = search.losses, self._bench.runs
        result.warnings = self._warnings()
        curves = {self._bench.old.name: self._theirs, self._bench.new.name: last.watched}
        result.losses = {name: _curve(run) for name, run in curves.items()}
        result.notes += map(self._hide, dict.fromkeys(search.dependencies.notes))
        for error in search.failures.doubtful[:5]:
            where = f"{self._sources.shown(error.file)}:{error.line}" if error.file else "its end"
            said = f"At {where}, seen only while matrix stepped in, so not listed as a break"
            result.notes.append(f"{said}: {self._hide(one_line(error.text, 300))}")
        if self._theirs.was_stopped:
            steps = counted(self._theirs.steps, "step")
            result.notes.append(f"The training was ended after {steps}. --steps N sets that.")
        if before := self._bench.failed_before:
            result.notes.append(f"Left out {counted(len(before), 'test')} that failed before too.")
        if hidden := last.watched.topics["hidden"]:
            result.notes.append(f"Calls within these were not compared: {', '.join(hidden[:5])}.")

    def _compare(self) -> Agreement:
        ours, theirs, losses = self._last.watched, self._theirs, self._search.losses
        if self._search.is_out_of_runs:
            return Agreement(False, f"the search ended after {MOST_RUNS} runs")
        if any(error.is_of_build for error in self._last.errors):
            return Agreement(False, "it does not build, so none of it has run")
        if theirs.outcome.tests:
            return self._compare_tests()
        if errors := self._last.errors:
            shown = self._sources.shown(errors[0].file)
            where = f" at {shown}:{errors[0].line}" if shown else ""
            return Agreement(False, f"it ends{where}, and the rest was not reached")
        if ours.fails or ours.steps != theirs.steps:
            ending = f"is {ours.outcome.status}" if ours.fails else "ends"
            steps = f"{counted(ours.steps, 'step')}, where the old side took {theirs.steps}"
            return Agreement(False, f"it {ending} after {steps}")
        if losses is None:
            return Agreement(True, "it ends as before; it has no losses or values to compare")
        has_losses = any(name.split()[0] == "loss" for name in ours.points)
        what = "losses" if has_losses else "values"
        first = next(iter(loss_gaps(ours, theirs).values()), 0.0)
        if step := losses.parts_at or int(first > _FIRST_GAP):
            self.parts_at = step
            gap = f"by up to {losses.gap:.2%}, and no call was found to cause that"
            return Agreement(False, f"the {what} differ from the old ones from step {step}, {gap}")
        subject = f"{counted(losses.steps, 'step')}" if losses.steps else "its results"
        words = f"{subject} match{'es' * (losses.steps == 1)} the old {what} to rounding"
        if losses.gap > _SMALL_GAP:
            words += f", which this run amplifies to {losses.gap:.2%}"
        if others := self._search.other_values:
            file, _, line = others[0].rpartition(":")
            where = f"{self._sources.shown(self._sources.own(file)) or file}:{line.split()[0]}"
            words += f"; but the value read at {where} differs, and no call was found to cause that"
        return Agreement(True, words)

    def _compare_tests(self) -> Agreement:
        before, now = _passed(self._theirs), _passed(self._last.watched)
        if lost := before - now:
            count = f"{len(lost)} of the {counted(len(before), 'test')} that passed"
            rest = "does not, and its rest" if len(lost) == 1 else "do not, and the rest of those"
            return Agreement(False, f"{count} {rest} was not reached")
        return Agreement(True, f"the {counted(len(before), 'test')} that passed still pass")

    def _is_confirmed(self, found: Found) -> bool:
        """The whole run must agree, or else the edit's own tests, or the run up to its error."""
        if not found.edit or found.edit.rule.unsafe or self._search.is_out_of_runs:
            return False
        if self._agreement.holds or (found.tests and not any(map(self._is_lost, found.tests))):
            return True
        errors, so_far = self._last.errors, loss_gaps(self._last.watched, self._theirs)
        if not errors or (not errors[0].test and self._bench.old_run.first_beyond(so_far)):
            return False
        has_run = not self._last.lines.get(found.file or Path(), set()).isdisjoint(found.edit.lines)
        ends_there = any(e.file == found.file and e.line in found.edit.lines for e in errors)
        return has_run and not ends_there and found.is_replayed

    def _is_lost(self, name: str) -> bool:
        """Whether a test, or any in a file that could not be collected, has stopped passing."""
        before, now = _passed(self._theirs), _passed(self._last.watched)
        tests = {test for test in before if f"{test}::".startswith(f"{name}::")}
        return not tests or not tests <= now

    def _as_break(self, found: Found) -> Break:
        fix, change, remedy = "none", "", f"not patched: {found.advice or 'no rule fits it'}"
        if found.requirement:  # A later break may have moved the package further.
            name, pins = package_name(found.requirement), self._last.plan.requirements
            pin = next((one for one in pins if package_name(one) == name), found.requirement)
            fix, change, remedy = "release", pin, f"cured by {pin}"
        elif found.file and (edit := found.edit):
            edited = self._sources.edited([(found.file, edit)])
            change = one_line(edited.new_text(found.file, edit.lines), 200)
            fix = "patched" if found in self._patched else "suggested"
            words = change or "without this import, which is not used"
            remedy = f"patched: {words}"
            if fix == "suggested":
                remedy = f"not patched, {edit.rule.unsafe or 'since no run confirms it'}: {words}"
        elif found.refuted:
            remedy = f"not patched: the usual edit ends in {found.refuted}"
        return Break(
            file=self._sources.shown(found.file),
            line=found.line,
            message=self._hide(found.message),
            kind=found.kind,
            since=found.since,
            error=self._hide(found.error[:2000]),
            fix=fix,
            change=self._hide(change),
            remedy=self._hide(remedy),
        )

    def _verdict(self, result: UpgradeResult) -> str:
        words, fixes = self._agreement.words, [one.fix for one in result.breaks]
        if not fixes:
            return f"{'Nothing breaks' if result.confirmed else 'Not confirmed'}: {words}."
        helped = sum(
            one.has_way_past and not (one.edit or one.requirement) for one in self._search.breaks
        )
        means = [
            result.patch if "patched" in fixes else "",
            "the new pins" * ("release" in fixes),
            counted(n, "suggested edit") if (n := fixes.count("suggested")) else "",
            f"the old side's results at {counted(helped, 'line')}" if helped else "",
        ]
        used = " and ".join(filter(None, means))
        verdict = f"With {used}, {words}." if used else f"{words[0].upper()}{words[1:]}."
        if left := fixes.count("none"):
            verdict += f" Left to you: {counted(left, 'break')}."
        return verdict

    def _warnings(self) -> list[Remark]:
        edited, found = self._last.plan.edited, set()
        for one in self._last.watched.outcome.deprecations:
            line = edited.original_line(self._sources.own(one.file), one.line)
            found.add((one.file, line, self._hide(one_line(one.message, 500))))
        return [Remark(*one) for one in sorted(found)]


def _passed(run: Watched) -> set[str]:
    return {test["id"] for test in run.outcome.tests if test["status"] == "pass"}


def _curve(run: Watched) -> list[Point]:
    points = next((own for name, own in sorted(run.points.items()) if name.startswith("loss")), [])
    shown = [(step - 1, y if math.isfinite(y) else None) for step, y in points]
    return shown[:: len(shown) // _MOST_PLOTTED + 1]
