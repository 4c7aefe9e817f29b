"""The steps of a trace, in order."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict

from torch_matrix.agent.series import Point
from torch_matrix.model.result import FAILING
from torch_matrix.search.trace import faults, remedies, wording
from torch_matrix.search.trace.baseline import DisturbedError, watch_faithfully
from torch_matrix.search.trace.differences import CallSearch, Culprit, symptom_at_fault
from torch_matrix.search.trace.faults import Fault
from torch_matrix.search.trace.messages import Place
from torch_matrix.search.trace.reproducer import NoReproducerError, Reproducer, make_reproducer
from torch_matrix.search.trace.result import TimedCall, TraceResult
from torch_matrix.search.trace.shrink import shrink, without_values
from torch_matrix.search.trace.side import TracedSide
from torch_matrix.search.trace.speed import Timings, reproduce_time
from torch_matrix.search.trace.symptoms import Reference, Symptom
from torch_matrix.search.trace.watched import Watched, parting_step
from torch_matrix.search.trace.workarounds import WorkaroundSearch
from torch_matrix.trials.options import Progress
from torch_matrix.util.text import counted, one_line

_MOST_PLOTTED = 400


class Trace:
    """Fills in `result` and `reproducer` for one case on one or two sides."""

    def __init__(self, sides: Sequence[TracedSide], progress: Progress) -> None:
        self._sides, self._progress, cell = sides, progress, sides[0].cell
        self._case = cell.case
        self.result = TraceResult(
            cell.label, cell.column.name, [side.cell.env.name for side in sides]
        )
        self.reproducer: Reproducer | None = None

    def run(self, time: bool) -> None:
        try:
            if time:
                self._compare_times()
            elif len(self._sides) == 2:
                self._compare_sides()
            else:
                self._trace_one_side(self._sides[0])
        except DisturbedError as error:
            self._conclude("disturbed", str(error))
        self.result.notes = list(dict.fromkeys(self.result.notes))

    def _conclude(self, verdict: str, *sentences: str, place: Place | None = None) -> None:
        self.result.verdict, self.result.sentences = verdict, list(sentences)
        if place:
            self.result.call = wording.traced_call(place, self._case)

    def _watch(self, side: TracedSide, mode: str, may_reseed: bool = True) -> Watched:
        self._progress.note(f"Watching {self._case.name} in {side.name}.")
        watched = watch_faithfully(side, mode, self.result.notes, may_reseed)
        self.result.losses[side.name] = _losses(watched)
        self.result.notes += wording.about_blind_spots(watched)
        return watched

    def _trace_one_side(self, side: TracedSide) -> None:
        is_on_gpu = side.cell.column.is_gpu
        ours = self._watch(side, "record" if is_on_gpu else "watch")
        if fault := faults.locate(side, ours):
            symptom = faults.symptom_of(side, fault) if fault.can_be_replayed else None
            self._report_fault(side, ours, fault, symptom)
            return
        search = CallSearch(side, ours, Reference(side, is_cpu=True), None)
        found = search.run()
        self.result.notes += wording.about_others(search)
        if found:
            self._report_difference(found, ours, None)
        elif ours.fails or ours.trouble_step < math.inf:
            self._report_no_call(side, ours)
        elif search.unconfirmed:
            self._conclude("unexplained", "GPU results are off, and none was confirmed to matter.")
        elif not ours.steps and not ours.points and not ours.calls:
            self._conclude("nothing", "The script passes, and no result of torch's was seen.")
        else:
            precision = ", and no GPU result that matters is off the CPU's" if is_on_gpu else ""
            self._conclude(
                "nothing", f"No call raises or makes a NaN that reaches a result{precision}."
            )

    def _watch_both(self) -> tuple[TracedSide, Watched, TracedSide, Watched]:
        """Return the side whose calls are searched, and then the other, each with its run.

        That is the side that goes wrong first, or else the second.
        """
        other, side = self._sides
        if other.plain.status in FAILING and side.plain.status not in FAILING:
            side, other = other, side
        ours = self._watch(side, "record")
        other.seed = side.seed
        theirs = self._watch(other, "watch", may_reseed=False)
        if theirs.trouble < ours.trouble:
            ours.calls.clear()
            return other, other.watch("record"), side, ours
        return side, ours, other, theirs

    def _compare_sides(self) -> None:
        side, ours, other, theirs = self._watch_both()
        is_shared = ours.trouble == theirs.trouble
        fault = faults.locate(side, ours) if ours.trouble_step < math.inf or not is_shared else None
        reference, symptom = Reference(other), None
        if fault and fault.can_be_replayed:
            fault, symptom = symptom_at_fault(side, reference, fault)

        self._progress.note(f"Replaying {counted(len(ours.calls), 'call')} on both sides.")
        search = CallSearch(side, ours, reference, theirs, fault)
        found = search.run(symptom if symptom and symptom.reference else None)
        self.result.notes += wording.about_others(search)
        streams = wording.about_random_streams(side, ours, theirs)
        if found and (found.effect != "changes" or is_shared or ours.trouble_step == math.inf):
            self._report_difference(found, ours, theirs)
            if streams and found.effect == "changes":
                self.result.sentences.append(f"Besides, {streams}.")
            return
        if found:
            self.result.notes.append(f"{found.place} differs, but is not the cause.")
        if fault:
            self._report_fault(side, ours, fault, symptom)
            if symptom is None or symptom.reference is None:
                self.result.sentences.append(
                    wording.about_other_side(side, other, is_shared, streams)
                )
        elif ours.fails:
            self._report_no_call(side, ours)
        elif search.unconfirmed:
            self._conclude("unexplained", "Calls differ, and none was confirmed to matter.")
        elif not streams and (step := parting_step(ours.points, theirs.points)):
            self._conclude(
                "unexplained",
                f"{wording.about_results(ours, theirs)}, from step {step:,}, and no call that was "
                "replayed explains it. The data, the first weights or another package may differ.",
            )
        else:
            why = f", since {streams}" if streams else ""
            results = wording.about_results(ours, theirs)
            self._conclude("nothing", "Nothing differs beyond rounding.", f"{results}{why}.")

    def _report_no_call(self, side: TracedSide, ours: Watched) -> None:
        what = one_line(ours.outcome.message, 300) or "a result is not finite"
        self._conclude(
            "unexplained", f"No call into torch was seen to cause this in {side.name}: {what}"
        )
        self._add_known_remedy(side, ours)
        if len(self._sides) == 2:
            self.result.sentences.append("`matrix diff` looks among packages and settings.")

    def _report_difference(self, found: Culprit, ours: Watched, theirs: Watched | None) -> None:
        side = found.symptom.side
        self._conclude("differs", place=found.place)
        small = self._reproduce(found.symptom, self._sides)
        self.result.substitution = found.effect
        self.result.sentences[:0] = [
            *wording.about_symptom(small),
            wording.about_substitution(found, ours, theirs),
        ]
        if remedies.asked_for(small.error):
            self._blame_the_script(small)
        self._work_around(WorkaroundSearch(side, found.place, ours, found.swapped), found.symptom)

    def _report_fault(
        self, side: TracedSide, ours: Watched, fault: Fault, symptom: Symptom | None
    ) -> None:
        """A symptom with a reference is one that the other side does not have."""
        self._conclude("fault", *wording.about_fault(fault, symptom), place=fault.place)
        if not fault.is_watched:
            self.result.notes.append(wording.NOT_REPLAYED)
        if not fault.can_be_replayed:
            self._add_known_remedy(side, ours)
            return
        search = WorkaroundSearch(side, fault.place, ours)
        if symptom is None:
            self.result.notes.append(
                "No reproducer: the call does not go wrong, or cannot run, outside the script."
            )
        elif symptom.reference:
            small = self._reproduce(symptom, self._sides)
            self.result.sentences.insert(1, wording.about_symptom(small)[1])
            if remedies.asked_for(small.error):
                self._blame_the_script(small)
        else:
            is_own = symptom.is_scripts_own()
            small = self._reproduce(symptom, [side])
            if is_own:
                self._blame_the_script(small)
            if is_own and (symptom.kind == "nan" or "device-side assert" in symptom.error):
                self.result.workaround = search.in_float32() if symptom.kind == "nan" else None
                return
        self._work_around(search, symptom, fault.error)

    def _blame_the_script(self, symptom: Symptom) -> None:
        self.result.is_scripts_own = True
        self.result.sentences.append(wording.about_own_fault(symptom))

    def _reproduce(self, symptom: Symptom, sides: Sequence[TracedSide]) -> Symptom:
        """Shrink a symptom and write its reproducer. Return the symptom that that shows."""
        self._progress.note("Shrinking the call.")
        small, boundary = shrink(symptom)
        try:
            self.reproducer = make_reproducer(small, sides)
        except NoReproducerError as error:
            # A fault that depends on what memory holds may show only by chance once it is small.
            with suppress(NoReproducerError):
                self.reproducer = make_reproducer(without_values(symptom), sides)
            if self.reproducer is None:
                self.result.notes.append(f"No reproducer: {error}.")
        self.result.sentences += wording.about_conditions(small)
        if boundary:
            self.result.boundary = asdict(boundary)
            self.result.sentences.append(
                f"A size decides: {boundary.passes:,} passes and {boundary.fails:,} fails, in "
                f"dimension {boundary.dimension} of input {boundary.tensor[1:]}."
            )
        return small

    def _work_around(
        self, search: WorkaroundSearch, symptom: Symptom | None, error: str = ""
    ) -> None:
        self._progress.note("Trying workarounds.")
        self.result.workaround = search.run(symptom, symptom.error if symptom else error)
        if self.result.workaround is None:
            self.result.notes.insert(0, "No workaround: none of those that were tried works.")
            self._add_known_remedy(search.side, search.ours)

    def _add_known_remedy(self, side: TracedSide, ours: Watched) -> None:
        torch = side.plain.stack.get("torch", "")
        if ours.fails and (remedy := remedies.known_remedy(ours.outcome, torch)):
            self.result.notes.append(f"Known remedy, not tried: {remedy}")

    def _compare_times(self) -> None:
        a, b = self._sides
        for side in (a, b):
            if side.plain.status != "pass":
                ending = f"{side.plain.status} in {side.name}"
                self._conclude(
                    "unexplained", f"A script must pass to be timed, and it is {ending}."
                )
                return
            self._watch(side, "watch")
        self._progress.note("Timing each call, with the sides taking turns.")
        timings = Timings((a, b))
        changes = timings.measure()
        if not changes:
            turns = f"{timings.turns} turns"
            self._conclude("nothing", f"No call's time differs beyond noise, in {turns}.")
            return
        for change in changes:
            call, ratio = wording.traced_call(change.places[1], self._case), change.ratio
            interval, seconds = [ratio.low, ratio.high], list(change.seconds)
            self.result.times.append(TimedCall(call, change.calls, seconds, ratio.value, interval))
        lines = [wording.about_time(timed, [a.name, b.name]) for timed in self.result.times[:8]]
        self._conclude("time", *lines, place=changes[0].places[1])
        try:
            self.reproducer = reproduce_time(changes[0], (a, b))
        except NoReproducerError as error:
            self.result.notes.append(f"No reproducer: {error}.")


def _losses(watched: Watched) -> list[Point]:
    names = sorted(watched.points, key=lambda name: (not name.startswith("loss"), name))
    points = (
        [(step - 1, y if math.isfinite(y) else None) for step, y in watched.points[names[0]]]
        if names
        else []
    )
    return points[:: len(points) // _MOST_PLOTTED + 1]
