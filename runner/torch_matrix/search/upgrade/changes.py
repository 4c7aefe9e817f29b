"""Finds the results that change with no error, and the calls that change them."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from torch_matrix.search.trace.compare import Gap
from torch_matrix.search.trace.messages import Place, RecordedCall
from torch_matrix.search.trace.reach import past
from torch_matrix.search.trace.result import LossComparison
from torch_matrix.search.trace.same_inputs import loss_gaps, rounding_of
from torch_matrix.search.trace.watched import gaps
from torch_matrix.search.upgrade import rules
from torch_matrix.search.upgrade.bench import Bench, Trial
from torch_matrix.search.upgrade.breaks import Breaks, Found
from torch_matrix.search.upgrade.calls import Calls, Change, gap_in_words, is_of_integers, is_tie
from torch_matrix.search.upgrade.errors import Error
from torch_matrix.util.text import counted

#: So many calls that differ are tried as the cause of an error, or of other losses.
_MOST_SUSPECTS = 12
#: While the losses are within the first gap, a value that is beyond the second is another one.
_UNMOVED, _OTHER = 1e-5, 1e-2
_TIE = rules.Rule(
    says="{name} gives other indices for equal values",
    advice="both are right, so it matters only if the code relies on one order",
)


class Changes:
    """Compares a run's calls, losses and values with the old side's."""

    def __init__(self, bench: Bench, breaks: Breaks) -> None:
        self._bench, self._breaks = bench, breaks
        self._sources, self._judge = bench.sources, bench.judge

    def losses(self, trial: Trial) -> LossComparison | None:
        """Return how the losses, or else the values that were read, compare with the old ones."""
        old_run, watched = self._bench.old_run, trial.watched
        if watched.outcome.tests or not watched.points.keys() & old_run.theirs.points.keys():
            return None
        old_run.allow_for(rounding_of(call for _, call in watched.calls))
        return None if trial.errors else old_run.compare(watched)

    def other_values(self, trial: Trial) -> list[str]:
        """Once rounding has moved the losses, it may move an accuracy by any amount."""
        ours, theirs = trial.watched, self._bench.old_run.theirs
        if trial.errors or ours.outcome.tests or "loss" not in " ".join(n[:4] for n in ours.points):
            return []
        moved = (step for step, gap in loss_gaps(ours, theirs).items() if gap > _UNMOVED)
        until = next(moved, math.inf)
        return [
            name
            for name, points in ours.points.items()
            if any(g > _OTHER and s < until for s, g in gaps({name: points}, theirs.points).items())
        ]

    def drop_misfits(self, trial: Trial) -> bool:
        """Take back each edit for integers whose call has since been given something else."""
        misfits = {
            (self._sources.own(place.file), place.line)
            for place, call in trial.watched.calls
            if re.search(r"rounding_mode| // ", call.body[-1]) and not is_of_integers(call)
        }
        edited = [one for one in self._breaks.all if one.edit and one.edit.rule.only_integers]
        wrong = [one for one in edited if (one.file, one.line) in misfits]
        for one in wrong:
            one.edits.pop(0)
        return bool(wrong)

    def take_calls(self, trial: Trial) -> bool:
        calls = self._comparable(trial.watched.calls)
        changed = {p.site: (p, call, gap) for p, call, gap in self._judge.changed(calls)}
        return self._add_changes(changed.values(), calls)

    def _comparable(self, calls: Calls) -> Calls:
        """Leave out the layers with an edited argument, which the old side reads in its own way."""
        edits = [(b.file, b.edit) for b in self._breaks.all if b.edit and b.edit.rule.value]
        edited = {(file, line) for file, edit in edits for line in edit.lines}
        if not edited:
            return calls
        return [(place, call) for place, call in calls if self._made_at(place) not in edited]

    def _made_at(self, place: Place) -> tuple[Path | None, int]:
        """Return the project's file and the line that constructed a call's layer, if any did."""
        if not place.made_at:
            return None, 0
        file, line = place.made_at
        return self._sources.own(file), line

    def _add_changes(self, changes: Iterable[Change], calls: Calls) -> bool:
        found = [self._from_change(*change, calls) for change in changes]
        # A layer may be called from several lines, and its edit is not refuted by the second.
        is_news = [self._breaks.add(one) for one in _merged(found)]
        return any(is_news)

    def _from_change(self, place: Place, call: RecordedCall, gap: Gap, calls: Calls) -> Found:
        file, line = self._sources.own(place.file), place.line
        known = rules.rules_for_change(place.name)
        edits = [] if place.library else self._breaks.edits(known, file, line, [call])
        if not edits and (edits := self._breaks.edits(known, *self._made_at(place), [call])):
            file, line = self._made_at(place)
        if len({edit.nodes for edit in edits}) == 1:  # Then the line's other calls are its too.
            same = (place.site, place.made_at)
            others = [other for at, other in calls if (at.site, at.made_at) == same]
            edits = [edit for edit in edits if not self._judge.refutes(edit.rule, others)]
        known = [edit.rule for edit in edits] or [
            r for r in known if not self._judge.refutes(r, [call])
        ]
        known = [_TIE] if is_tie(place, gap) else known
        within = f" in {place.library}" if place.library else ""
        what = known[0].says.replace("{name}", place.name) if known else f"{place.name} has changed"
        message = f"{what}{within}: {gap_in_words(gap)}, with no error"
        found = Found(file, line, place.name, "changed_result", message, edits=edits)
        return replace(found, sites=[place.site], is_replayed=True).explain(known)

    def blame_suspects(self, trial: Trial, errors: Sequence[Error], step: int | None) -> bool:
        """Find the fewest calls whose old results cure an error, or make the losses match."""
        calls = list(trial.watched.calls)
        if step:  # The one in which the losses part.
            plan = replace(trial.plan, every_call=[step - 1, step], last_step=step)
            calls += self._bench.run(plan).watched.calls
        compared = self._comparable(calls)
        suspects = {p.site: (p, call, gap) for p, call, gap in self._judge.suspects(compared)}
        sites = [site for site in suspects if site not in trial.plan.sites][:_MOST_SUSPECTS]

        @cache
        def cured(last_step: int, *chosen: str) -> set[object]:
            plan = replace(trial.plan, sites=[*trial.plan.sites, *chosen], last_step=last_step)
            other = self._bench.run(plan)
            if errors:
                return {e.key for e in errors if other.is_past(e, trial)}
            losses = self.losses(other)
            is_alike = losses and not (losses.parts_at or self.other_values(other))
            return {"losses"} if is_alike else set()

        def fewest(last_step: int) -> list[str]:
            if not (goal := cured(last_step, *sites)):
                return []
            kept = sites
            for site in sites:
                others = [other for other in kept if other != site]
                kept = others if others and cured(last_step, *others) >= goal else kept
            return kept

        if not sites:
            return False
        self._bench.workspace.progress.note(f"Trying {counted(len(sites), 'line')} as the cause.")
        # The old side is slow to compute a line, so short runs choose and a whole one confirms.
        is_early = step and past(step) < trial.watched.steps
        blamed = fewest(past(step)) if step and is_early else fewest(0)
        if blamed and not cured(0, *blamed):
            blamed = fewest(0)
        return self._add_changes((suspects[site] for site in blamed), compared)


def _merged(breaks: Iterable[Found]) -> list[Found]:
    """Make one break of those that are at one place."""
    first: dict[object, Found] = {}
    for one in breaks:
        kept = first.setdefault((one.file, one.line, one.name), one)
        kept.sites = [*dict.fromkeys([*kept.sites, *one.sites])]
    return list(first.values())
