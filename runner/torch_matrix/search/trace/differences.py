"""Finds the first call whose result really differs, and shows by substitution that it matters."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from torch_matrix.search.trace import compare, faults
from torch_matrix.search.trace.faults import Fault
from torch_matrix.search.trace.messages import Place, RecordedCall, TracerMessage
from torch_matrix.search.trace.reach import past
from torch_matrix.search.trace.screen import Screen
from torch_matrix.search.trace.side import STOP, TracedSide
from torch_matrix.search.trace.substitution import Substitution
from torch_matrix.search.trace.symptoms import Reference, Symptom
from torch_matrix.search.trace.watched import Watched, gaps, largest_gap, parting_step

#: So many differing calls are tried in the whole script.
MOST_CANDIDATES = 12
#: A run with results put in is ended so many seconds after the first that differed.
MOST_SWAP_SECONDS = 20
#: A change in the results that is smaller than this is never said to matter.
_LEAST_EFFECT = 1e-4


@dataclass(frozen=True)
class Culprit:
    """A call that differs, and what came of putting the reference's results into the script."""

    place: Place
    symptom: Symptom
    #: `cures`, `postpones`, `matches` or `changes`.
    effect: str
    swapped: Watched


@dataclass
class CallSearch:
    """Looks in `ours`, a run of one side, for a call that the reference computes otherwise."""

    screen: Screen
    ours: Watched
    #: The reference's own run of the script, if it has one.
    theirs: Watched | None
    fault: Fault | None = None
    #: The calls that differ with no effect on the results.
    harmless: list[Place] = field(default_factory=list)
    #: Those whose effect is unknown: nothing could be put in, or the script has no results.
    unconfirmed: list[Place] = field(default_factory=list)
    _tried: set[str] = field(default_factory=set)

    @property
    def side(self) -> TracedSide:
        return self.screen.side

    def run(self, at_fault: Symptom | None = None) -> Culprit | None:
        """`at_fault` is what the call of `fault` shows, if the reference does not show it."""
        fallback = None
        for place, symptom in self._candidates(at_fault):
            if place.site in self._tried or len(self._tried) >= MOST_CANDIDATES:
                continue
            self._tried.add(place.site)
            found = self._confirm(place, symptom)
            if found and (found.effect != "changes" or not self._has_own_trouble()):
                return found
            fallback = fallback or found  # A later one may explain the failure.
        return fallback

    def _has_own_trouble(self) -> bool:
        return self.theirs is not None and self.ours.trouble_step < self.theirs.trouble_step

    def _candidates(self, at_fault: Symptom | None) -> Iterator[tuple[Place, Symptom]]:
        if self.fault and at_fault:
            yield self.fault.place, at_fault
        # Zeros and None are the same to an optimizer, unless a weight then gets no gradient.
        runs = filter(None, (self.ours, self.theirs))
        may_matter = self._has_own_trouble() or any(run.topics["idle"] for run in runs)
        calls = [call for call in self.ours.calls if may_matter or not call[0].is_bookkeeping]
        yield from self._differing(calls)
        step = self.theirs and parting_step(self.ours.points, self.theirs.points)
        if self._has_own_trouble():
            step = step or int(self.ours.trouble_step)
        if step:
            self.ours.calls.clear()

            def listen(message: TracerMessage, watched: Watched) -> object:
                return STOP if watched.steps >= step or not watched.has_room else None

            closer = self.side.watch("record", listen, every_call=[step - 1, step])
            yield from self._differing(closer.calls)

    def _differing(
        self, calls: list[tuple[Place, RecordedCall]]
    ) -> Iterator[tuple[Place, Symptom]]:
        return self.screen.differing(one for one in calls if one[0].site not in self._tried)

    def _confirm(self, place: Place, symptom: Symptom) -> Culprit | None:
        substitution = Substitution(self.side, self.screen.reference, [place])
        first = _FirstToDiffer(place, symptom)
        swapped = substitution.run(first)
        effect = self._effect(swapped, place, symptom) if substitution.count else ""
        if not effect:
            is_known = substitution.count and gaps(swapped.points, self.ours.points)
            (self.harmless if is_known else self.unconfirmed).append(place)
            return None
        place, symptom = first.place, first.symptom
        if symptom.gap and symptom.gap.phase == "backward":
            place = place.model_copy(update={"phase": "backward"})
        return Culprit(place, symptom, effect, swapped)

    def _effect(self, swapped: Watched, place: Place, symptom: Symptom) -> str:
        ours, theirs = self.ours, self.theirs
        if self._has_own_trouble():
            got_past = swapped.steps >= ours.trouble_step or not swapped.was_stopped
            if swapped.trouble_step == math.inf and got_past:
                return "cures"
            if ours.trouble_step < swapped.trouble_step < math.inf or (
                symptom.error and swapped.fails_elsewhere_than(ours)
            ):
                return "postpones"
        if theirs is not None:
            after = gaps(swapped.points, theirs.points)
            before = [
                gap for step, gap in gaps(ours.points, theirs.points).items() if step in after
            ]
            worst = max(after.values(), default=math.inf)
            worst_before = max(before, default=0.0)
            if worst_before > max(_LEAST_EFFECT / 5, 20 * worst) and worst < 0.05:
                return "matches"
        if largest_gap(swapped.points, ours.points) <= _LEAST_EFFECT:
            return ""
        # Training can blow rounding up, so the effect must exceed that of mere rounding there.
        epsilon = compare.epsilon_of(symptom.call)
        control = Substitution(self.side, Reference(self.side), [place], epsilon).run(
            lambda _, watched: STOP if watched.steps > swapped.steps + 1 else None
        )
        noises, noise = gaps(control.points, ours.points), 0.0
        for step, gap in gaps(swapped.points, ours.points).items():
            noise = max(noise, noises.get(step, math.inf))
            if gap > max(_LEAST_EFFECT, 30 * noise):
                return "changes"
        return ""


class _FirstToDiffer:
    """Listens to a substitution: finds the first of its calls that differs, and keeps it short."""

    def __init__(self, place: Place, symptom: Symptom) -> None:
        self.place, self.symptom = place, symptom
        # A few of an optimizer's weights are enough to show, and a real gradient is not yet known.
        self._is_known = (
            not symptom.gap or place.phase == "optimizer" or symptom.trial["backward"] == "real"
        )
        self._step, self._deadline = place.step, math.inf

    def __call__(self, message: TracerMessage, watched: Watched) -> object:
        if message.swap and message.place and not self._is_known:
            found = replace(self.symptom, call=message.swap).again({})
            if found:
                self.place, self.symptom, self._is_known = message.place, found, True
        if watched.steps >= past(self._step):
            self._deadline = min(self._deadline, time.monotonic() + MOST_SWAP_SECONDS)
        return STOP if time.monotonic() > self._deadline else None


def symptom_at_fault(
    side: TracedSide, reference: Reference, fault: Fault
) -> tuple[Fault, Symptom | None]:
    """Replay the call of a fault. If the reference is free of it, the symptom has that reference.

    An infinity may be made alike by both, and be turned into a NaN by only one.
    """
    first = None
    for place in filter(None, (fault.place, fault.turned)):
        symptom = faults.symptom_of(side, replace(fault, place=place))
        first = first or symptom
        if symptom and (found := replace(symptom, reference=reference).again({})):
            return replace(fault, place=place), found
    return fault, first
