"""Turns what a trace has found into its answer: sentences, a reproducer and a workaround."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict

from torch_matrix.search.trace import remedies, wording
from torch_matrix.search.trace.differences import Culprit
from torch_matrix.search.trace.faults import Fault
from torch_matrix.search.trace.messages import Place
from torch_matrix.search.trace.reproducer import NoReproducerError, Reproducer, make_reproducer
from torch_matrix.search.trace.result import LossComparison, TimedCall, TraceResult
from torch_matrix.search.trace.shrink import shrink, without_values
from torch_matrix.search.trace.side import TracedSide
from torch_matrix.search.trace.speed import LineTimes, reproduce_time
from torch_matrix.search.trace.symptoms import Symptom
from torch_matrix.search.trace.watched import Watched
from torch_matrix.search.trace.workarounds import WorkaroundSearch
from torch_matrix.trials.options import Progress
from torch_matrix.util.text import one_line

_MOST_PLOTTED = 400


class Answer:
    """Fills in `result` and `reproducer`."""

    def __init__(self, sides: Sequence[TracedSide], progress: Progress) -> None:
        self._sides, self._progress, cell = sides, progress, sides[0].cell
        self._case = cell.case
        names = [side.cell.env.name for side in sides]
        self.result = TraceResult(cell.label, cell.column.name, names)
        self.reproducer: Reproducer | None = None

    def conclude(self, verdict: str, *sentences: str, place: Place | None = None) -> None:
        self.result.verdict, self.result.sentences = verdict, list(sentences)
        if place:
            self.result.call = wording.traced_call(place, self._case)

    def plot(self, name: str, watched: Watched) -> None:
        """Keep a run's losses for the page, or without any the first values that it read."""
        names = sorted(watched.points, key=lambda name: (not name.startswith("loss"), name))
        points = watched.points[names[0]] if names else []
        shown = [(step - 1, y if math.isfinite(y) else None) for step, y in points]
        self.result.losses[name] = shown[:: len(shown) // _MOST_PLOTTED + 1]

    def report_no_call(self, side: TracedSide, ours: Watched) -> None:
        what = one_line(ours.outcome.message, 300) or "a result is not finite"
        self.conclude(
            "unexplained", f"No call into torch was seen to cause this in {side.name}: {what}"
        )
        self._add_known_remedy(side, ours)
        if len(self._sides) == 2:
            self.result.sentences.append(wording.TRY_DIFF)

    def report_difference(self, found: Culprit, ours: Watched, theirs: Watched | None) -> None:
        side = found.symptom.side
        self.conclude("differs", place=found.place)
        small = self._reproduce(found.symptom, self._sides)
        self.result.substitution = found.effect
        self.result.sentences[:0] = [
            *wording.about_symptom(small),
            wording.about_substitution(found, ours, theirs),
        ]
        if remedies.asked_for(small.error):
            self._blame_the_script(small)
        self._work_around(WorkaroundSearch(side, found.place, ours, found.swapped), found.symptom)

    def report_fault(
        self, side: TracedSide, ours: Watched, fault: Fault, symptom: Symptom | None
    ) -> None:
        """A symptom with a reference is one that the other side does not have."""
        self.conclude("fault", *wording.about_fault(fault, symptom), place=fault.place)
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

    def report_losses(self, found: LossComparison, giver: str, as_they_are: str) -> None:
        """Report two sides between which no call differs, and whose own losses do."""
        self.result.same_inputs = found
        sentences = [as_they_are, *wording.about_same_inputs(found, giver)]
        if found.parts_at is None:
            self.conclude("nothing", "Nothing differs beyond rounding.", *sentences)
        else:
            unknown = "No call that was replayed explains it."
            self.conclude("unexplained", *sentences, f"{unknown} {wording.TRY_DIFF}")

    def report_times(self, changes: list[LineTimes]) -> None:
        a, b = self._sides
        for change in changes:
            call, ratio = wording.traced_call(change.places[1], self._case), change.ratio
            interval, seconds = [ratio.low, ratio.high], list(change.seconds)
            self.result.times.append(TimedCall(call, change.calls, seconds, ratio.value, interval))
        lines = [wording.about_time(timed, [a.name, b.name]) for timed in self.result.times[:8]]
        self.conclude("time", *lines, place=changes[0].places[1])
        try:
            self.reproducer = reproduce_time(changes[0], (a, b))
        except NoReproducerError as error:
            self.result.notes.append(f"No reproducer: {error}.")
