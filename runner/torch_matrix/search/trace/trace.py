"""The steps of a trace, in order."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from torch_matrix.model.result import FAILING
from torch_matrix.search.trace import faults, wording
from torch_matrix.search.trace.answer import Answer
from torch_matrix.search.trace.baseline import DisturbedError, check_faithful, watch_faithfully
from torch_matrix.search.trace.compiled_answer import CompiledTrace
from torch_matrix.search.trace.differences import CallSearch, symptom_at_fault
from torch_matrix.search.trace.reach import LEAST_STEPS, Reach, past
from torch_matrix.search.trace.same_inputs import (
    first_beyond_rounding,
    loss_gaps,
    rounding_of,
    same_inputs,
)
from torch_matrix.search.trace.screen import Screen
from torch_matrix.search.trace.side import TracedSide
from torch_matrix.search.trace.speed import Timings
from torch_matrix.search.trace.symptoms import Reference
from torch_matrix.search.trace.watched import Watched
from torch_matrix.trials.options import Progress
from torch_matrix.util.text import counted

#: So many steps of a long training are timed.
_TIMED_STEPS = 16


class Trace:
    """Finds the `answer` for one case on one or two sides."""

    def __init__(self, sides: Sequence[TracedSide], progress: Progress) -> None:
        self._sides, self._progress = sides, progress
        self.answer = Answer(sides, progress)
        self._result, self._reach = self.answer.result, Reach(sides)
        self._compiled = CompiledTrace(self.answer, progress)
        #: For each side, against the other; for a single one, against its own CPU.
        self._screens = {
            side: Screen(side, Reference(other, is_cpu=other is side))
            for side, other in zip(sides, reversed(sides), strict=True)
        }

    def run(self, time: bool) -> Answer:
        look = self._compare_sides if len(self._sides) == 2 else self._trace_one_side
        try:
            if time:
                self._compare_times()
            else:
                while not look():
                    self._result.notes.clear()
                    self._progress.note("Nothing that matters so far. Looking further.")
            self._say_how_far()
        except DisturbedError as error:
            self.answer.conclude("disturbed", str(error))
        self._compiled.finish()
        self._result.notes = list(dict.fromkeys(self._result.notes))
        return self.answer

    def _say_how_far(self) -> None:
        result = self._result
        stopped_at = max(side.stopped_at for side in self._sides)
        if stopped_at and all(side.last_step for side in self._sides):
            result.steps, result.is_whole_run = stopped_at, False
            budget = self._reach.seconds if self._reach.is_spent and not result.call else None
            result.notes.insert(0, wording.about_reach(stopped_at, budget))
        elif result.steps and result.verdict == "nothing":
            result.notes.insert(0, f"This covers the whole run, {counted(result.steps, 'step')}.")

    def _watch(self, side: TracedSide, run: Callable[[], Watched], leads: bool = False) -> Watched:
        self._progress.note(f"Watching {side.cell.case.name} in {side.name}.")
        watched = watch_faithfully(side, run, self._result.notes, may_reseed=leads)
        self.answer.plot(side.name, watched)
        self._result.steps = max(self._result.steps, watched.steps)
        self._result.notes += wording.about_blind_spots(watched)
        return watched

    def _lead(self, side: TracedSide, mode: str) -> Watched:
        """Watch a side up to its first trouble or suspect, where all further runs then end too."""

        def suspicion(watched: Watched) -> int | None:
            return self._screens[side].first_suspect(watched) or watched.first_bad_step

        return self._watch(side, lambda: self._reach.lead(side, mode, suspicion), leads=True)

    def _trace_one_side(self) -> bool:
        """Return whether there is an answer. If not, a longer run may give one."""
        side, answer = self._sides[0], self.answer
        is_on_gpu = side.cell.column.is_gpu
        ours = self._lead(side, "record" if is_on_gpu else "watch")
        if self._compiled.run([(side, ours)]):
            return True
        if self._compiled.went_eager:
            return self._trace_one_side()
        if fault := faults.locate(side, ours):
            symptom = faults.symptom_of(side, fault) if fault.can_be_replayed else None
            answer.report_fault(side, ours, fault, symptom)
            return True
        search = CallSearch(self._screens[side], ours, None)
        found = search.run()
        self._result.notes += wording.about_others(search)
        if found:
            answer.report_difference(found, ours, None)
        elif ours.trouble_step < math.inf:
            answer.report_no_call(side, ours)
        elif self._reach.stopped_early:
            ours.calls.clear()
            return False
        elif search.unconfirmed:
            answer.conclude("unexplained", "GPU results are off, and none was confirmed to matter.")
        else:
            check_faithful(side, ours, self._result.notes, is_whole=True)
            answer.conclude("nothing", wording.about_no_fault(ours, is_on_gpu))
        return True

    def _watch_both(self) -> tuple[TracedSide, Watched, TracedSide, Watched]:
        """Return the side whose calls are searched, and then the other, each with its run.

        That is the side that goes wrong first, or else the second.
        """
        other, side = self._sides
        if other.plain.status in FAILING and side.plain.status not in FAILING:
            side, other = other, side
        ours = self._lead(side, "record")
        other.seed = side.seed
        theirs = self._watch(other, lambda: other.watch("watch"))
        if theirs.trouble < ours.trouble:
            ours.calls.clear()
            self._reach.follow_if_sooner(theirs)
            return other, other.watch("record"), side, ours
        return side, ours, other, theirs

    def _compare_sides(self) -> bool:
        """Return whether there is an answer. If not, longer runs may give one."""
        side, ours, other, theirs = self._watch_both()
        if self._compiled.run([(side, ours), (other, theirs)]):
            return True
        if self._compiled.went_eager:
            return self._compare_sides()
        answer, screen, is_shared = self.answer, self._screens[side], ours.trouble == theirs.trouble
        fault = faults.locate(side, ours) if ours.trouble_step < math.inf or not is_shared else None
        symptom = None
        if fault and fault.can_be_replayed:
            fault, symptom = symptom_at_fault(side, screen.reference, fault)

        self._progress.note(f"Replaying {counted(len(ours.calls), 'call')} on both sides.")
        epsilon = rounding_of(call for _, call in ours.calls)
        search = CallSearch(screen, ours, theirs, fault)
        found = search.run(symptom if symptom and symptom.reference else None)
        self._result.notes += wording.about_others(search)
        if found and (found.effect != "changes" or is_shared or ours.trouble_step == math.inf):
            answer.report_difference(found, ours, theirs)
            return True
        if found:
            self._result.notes.append(f"{found.place} differs, but is not the cause.")
        if fault:
            answer.report_fault(side, ours, fault, symptom)
            if symptom is None or symptom.reference is None:
                self._result.sentences.append(wording.about_other_side(side, other, is_shared))
        elif ours.fails:
            answer.report_no_call(side, ours)
        elif self._reach.stopped_early:
            ours.calls.clear()
            return False
        else:
            check_faithful(side, ours, self._result.notes, is_whole=True)
            check_faithful(other, theirs, self._result.notes, is_whole=True)
            self._compare_losses(side, ours, other, theirs, epsilon)
            if self._result.verdict == "nothing" and search.unconfirmed:
                answer.conclude("unexplained", "Calls differ, and none was confirmed to matter.")
        return True

    def _compare_losses(
        self, side: TracedSide, ours: Watched, other: TracedSide, theirs: Watched, epsilon: float
    ) -> None:
        """No call explains the gap between two sides, if there is one. Find what else does."""
        answer, as_they_are = self.answer, loss_gaps(ours, theirs)
        results = f"{wording.about_results(ours, theirs)}."
        answer.conclude("nothing", "Nothing differs beyond rounding.", results)
        if (step := first_beyond_rounding(as_they_are, {}, epsilon)) is None:
            return
        self._progress.note(f"Giving {side.name} the weights, batches and draws of {other.name}.")
        if ours.steps > (last_step := max(LEAST_STEPS, past(step))):
            other.last_step = last_step
        with same_inputs(other, epsilon) as shared:
            alike = shared.run(side)
            answer.plot(f"{side.name}, given the inputs of {other.name}", alike)
            found = shared.compare(alike)
            if found.parts_at is None and shared.first_beyond(as_they_are):
                found = replace(found, reasons=shared.reasons(side, alike))
            elif (
                found.parts_at and alike.topics["replaced"]
            ):  # The other draws may have hid a call.
                with shared.given_to(side):
                    search = CallSearch(Screen(side, Reference(other)), alike, shared.theirs)
                    if culprit := search.run():
                        answer.report_difference(culprit, alike, shared.theirs)
                        self._result.sentences.append(f"Both sides had the draws of {other.name}.")
                        return
        answer.report_losses(found, other.name, results)

    def _compare_times(self) -> None:
        a, b = self._sides
        for side in (a, b):
            watched = self._watch(side, partial(self._time_once, side))
            if watched.trouble_step < math.inf:
                status = watched.outcome.status if watched.fails else "wrong"
                why = f"A script must pass to be timed, and it is {status} in {side.name}."
                self.answer.conclude("unexplained", why)
                return
        self._progress.note("Timing each call, with the sides taking turns.")
        timings = Timings((a, b))
        if changes := timings.measure():
            self.answer.report_times(changes)
        else:
            turns = f"{timings.turns} turns"
            self.answer.conclude("nothing", f"No call's time differs beyond noise, in {turns}.")

    def _time_once(self, side: TracedSide) -> Watched:
        """The first side decides how many steps are timed, unless the case does."""
        if side is not self._sides[0] or side.last_step:
            return side.watch("watch")
        return self._reach.lead(side, "watch", lambda _: _TIMED_STEPS)
