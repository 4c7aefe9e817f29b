"""Finds by experiment the narrowest change that makes a symptom go, in the script itself."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import median
from typing import Any

from torch_matrix.analysis.ratios import ratio_of
from torch_matrix.search.trace import candidates
from torch_matrix.search.trace.candidates import Candidate, Statement, outside_autocast
from torch_matrix.search.trace.messages import Place, TracerMessage
from torch_matrix.search.trace.result import Cost, Workaround
from torch_matrix.search.trace.side import STOP, TracedSide
from torch_matrix.search.trace.symptoms import Symptom
from torch_matrix.search.trace.watched import Watched, gaps, largest_gap
from torch_matrix.search.trace.wording import traced_call
from torch_matrix.util.text import one_line

#: Runs of the script for changes to the call, and for the modules around it in float32.
MOST_RUNS, MOST_MODULES = 8, 2
_TIMED_STEPS, _TIMED_SECONDS = 30, 0.5
#: A change that ends an error, and moves the next losses by more than this, computes another thing.
_ANOTHER_RESULT = 0.05


@dataclass(frozen=True)
class WorkaroundSearch:
    """`ours` is the run that goes wrong at `place`. `goal` has the results that it should have."""

    side: TracedSide
    place: Place
    ours: Watched
    goal: Watched | None = None

    def run(self, symptom: Symptom | None, error: str) -> Workaround | None:
        """Without a symptom, which is how the call goes wrong alone, only the script can tell."""
        alone = symptom if symptom and not symptom.call.neighbours else None
        return self._at_the_call(alone, error) or self.in_float32()

    def _at_the_call(self, symptom: Symptom | None, error: str) -> Workaround | None:
        side, place, call = self.side, self.place, symptom.call if symptom else None
        trials = (
            (candidate, scope)
            for candidate in candidates.for_call(place, call, error, side.switches())
            if symptom is None or symptom.is_gone({"change": candidate.change})
            for scope in _scopes(candidate, place, symptom)
        )
        for candidate, scope in islice(trials, MOST_RUNS):
            if scope == "call":
                changed = side.try_out("change", site=place.site, change=candidate.change)
            else:
                changed = side.try_out("watch", top=candidate.lines)
            if changed is None:
                return None
            gets_further = candidate.is_asked_for and changed.fails_elsewhere_than(self.ours)
            if self._works(changed) or (gets_further and self._stays_close(changed)):
                return self._workaround(candidate, scope, changed, symptom)
        return None

    def _workaround(
        self, candidate: Candidate, scope: str, changed: Watched, symptom: Symptom | None
    ) -> Workaround:
        call, ending = traced_call(self.place, self.side.cell.case), changed.outcome
        return Workaround(
            candidate.description,
            scope,
            (call.library or f"{call.file}:{call.line}") if scope == "call" else "",
            candidate.lines,
            candidate.after if scope == "call" else [],
            self._step_cost(changed),
            _call_cost(symptom, candidate.change) if symptom else None,
            f"{ending.location}: {one_line(ending.message, 200)}" if changed.fails else "",
        )

    def in_float32(self) -> Workaround | None:
        """Try the call's line outside autocast, and then the modules around it."""
        if not self.place.is_in_half_precision:
            return None
        # Where a library makes the call, the user's line may hold the whole model.
        found = None if self.place.library else self._line_in_float32()
        for owner in list(dict.fromkeys(reversed(self.place.owners)))[:MOST_MODULES]:
            found = found or self._module_in_float32(owner)
        return found or (self._line_in_float32() if self.place.library else None)

    def _line_in_float32(self) -> Workaround | None:
        call = traced_call(self.place, self.side.cell.case)
        if not call.code:  # The line is in none of the project's files.
            return None
        statement = Statement.at(self.place.file, self.place.line)
        changed = self.side.watch("widen", file=self.place.file, lines=statement.numbers)
        if not self._works(changed):
            return None
        lines = list(map(self.side.hide, statement.with_float(changed.topics["widened"])))
        if "" in changed.topics["widened"]:
            lines.insert(0, "# Its other tensors of half precision need .float() too.")
        where = f"{call.file}:{call.line}"
        return self._widened("Compute this line in float32", "line", where, lines, changed)

    def _module_in_float32(self, owner: str) -> Workaround | None:
        changed = self.side.try_out("widen", owner=owner)
        if changed is None or not self._works(changed):
            return None
        lines = [f"...  # The body of {owner}.forward, with .float() on its inputs."]
        return self._widened(f"Compute each {owner} in float32", "module", owner, lines, changed)

    def _widened(
        self, description: str, scope: str, where: str, lines: list[str], changed: Watched
    ) -> Workaround:
        description += ", outside autocast" if self.place.autocast else ""
        lines = outside_autocast(lines, self.place.autocast)
        cost = self._step_cost(changed)
        return Workaround(description, scope, where, lines, [], cost, None)

    def _step_cost(self, changed: Watched) -> Cost | None:
        return _step_cost(self.side, changed) if min(changed.steps, self.ours.steps) >= 3 else None

    def _works(self, changed: Watched) -> bool:
        ours, goal = self.ours, self.goal
        if changed.trouble_step < math.inf:
            return False
        if ours.trouble_step < math.inf:
            return self._stays_close(changed)
        if goal is None or (ours.bad_steps and not goal.bad_steps):
            return not changed.bad_steps
        return largest_gap(changed.points, goal.points) * 10 < largest_gap(ours.points, goal.points)

    def _stays_close(self, changed: Watched) -> bool:
        """Compare with the goal just past the trouble, before training has amplified rounding."""
        found = gaps(changed.points, self.goal.points) if self.goal else {}
        last = self.ours.trouble_step + 1
        return all(gap < _ANOTHER_RESULT for step, gap in found.items() if step <= last)


def _scopes(candidate: Candidate, place: Place, symptom: Symptom | None) -> list[str]:
    if "switches" not in candidate.change:
        return ["call"]
    if symptom is None or place.library:  # Users would sooner not edit a library.
        return ["script"]
    return ["call", "script"]


def _step_cost(side: TracedSide, changed: Watched) -> Cost | None:
    """Compare the steps of a changed run with those of a plain one.

    Only steps that both get through count, and not the first, which pays for loading.
    """

    def stop_early(message: TracerMessage, watched: Watched) -> object:
        is_enough = watched.steps > 3 and sum(watched.step_seconds[1:]) > _TIMED_SECONDS
        return STOP if is_enough or watched.steps >= min(changed.steps, _TIMED_STEPS) else None

    plain = side.watch("watch", stop_early)
    pairs = list(zip(plain.step_seconds, changed.step_seconds, strict=False))[1:]
    return _cost(*zip(*pairs, strict=True)) if len(pairs) > 1 else None


def _call_cost(symptom: Symptom, change: dict[str, Any]) -> Cost | None:
    """Time the call alone without a change and with it, in turns, if it runs both ways."""
    if symptom.error:
        return None
    trials = [symptom.trial | {"timed": True, "change": one} for one in ({}, change) * 3]
    seconds = [symptom.side.replay(symptom.call, trial).get("seconds", 0.0) for trial in trials]
    return _cost(seconds[::2], seconds[1::2]) if all(seconds) else None


def _cost(without: Sequence[float], with_it: Sequence[float]) -> Cost:
    return Cost(median(without), median(with_it), not ratio_of(without, with_it).differs)
