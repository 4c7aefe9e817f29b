"""Finds the first call whose result really differs, and shows by substitution that it matters."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from torch_matrix.search.trace import compare, faults, symptoms
from torch_matrix.search.trace.faults import Fault
from torch_matrix.search.trace.messages import Place, RecordedCall, TracerMessage
from torch_matrix.search.trace.side import STOP, TracedSide
from torch_matrix.search.trace.symptoms import Reference, Symptom
from torch_matrix.search.trace.watched import Watched, any_on_gpu, gaps, largest_gap, parting_step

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
    """Looks in `ours`, the run of `side`, for a call that `reference` computes otherwise."""

    side: TracedSide
    ours: Watched
    reference: Reference
    #: The reference's own run of the script, if it has one.
    theirs: Watched | None
    fault: Fault | None = None
    #: The calls that differ with no effect on the results.
    harmless: list[Place] = field(default_factory=list)
    #: Those whose effect is unknown: nothing could be put in, or the script has no results.
    unconfirmed: list[Place] = field(default_factory=list)
    _tried: set[str] = field(default_factory=set)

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
        for place, call in calls:
            is_on_gpu = any_on_gpu(call.tensors)
            if place.site in self._tried or (self.reference.is_cpu and not is_on_gpu):
                continue
            for backward in ("wave", "real") if call.has_gradients else ("wave",):
                trial = {"backward": backward}
                if symptom := symptoms.difference(self.side, self.reference, call, trial):
                    yield place, symptom
                    break

    def _confirm(self, place: Place, symptom: Symptom) -> Culprit | None:
        swap = _Swap(self.side, self.reference, place, symptom)
        swapped = swap.run()
        effect = self._effect(swapped, place, symptom) if swap.count else ""
        if not effect:
            is_known = swap.count and gaps(swapped.points, self.ours.points)
            (self.harmless if is_known else self.unconfirmed).append(place)
            return None
        if swap.first:
            place, symptom = swap.first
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
        control = _Swap(self.side, Reference(self.side), place, None, epsilon).run(
            swapped.steps + 1
        )
        noises, noise = gaps(control.points, ours.points), 0.0
        for step, gap in gaps(swapped.points, ours.points).items():
            noise = max(noise, noises.get(step, math.inf))
            if gap > max(_LEAST_EFFECT, 30 * noise):
                return "changes"
        return ""


class _Swap:
    """One run of the script in which `reference` computes every call of one site."""

    def __init__(
        self,
        side: TracedSide,
        reference: Reference,
        place: Place,
        symptom: Symptom | None,
        noise: float = 0.0,
    ) -> None:
        self._side, self._reference, self._site = side, reference, place.site
        self._symptom, self._noise, self._place = symptom, noise, place
        #: The first of the site's calls that differs.
        self.first: tuple[Place, Symptom] | None = None
        #: How many calls got the reference's results.
        self.count = 0
        self._deadline = math.inf
        self._dtypes: dict[str, str] = {}

    def run(self, last_step: float = math.inf) -> Watched:
        def listen(message: TracerMessage, watched: Watched) -> object:
            if message.swap:
                return self._answer(message.swap, message.place)
            if watched.steps > self._place.step and self._deadline == math.inf and self._symptom:
                self._deadline = time.monotonic() + MOST_SWAP_SECONDS
            return STOP if watched.steps > last_step or time.monotonic() > self._deadline else None

        try:
            return self._side.watch("swap", listen, site=self._site)
        finally:
            if self._place.phase == "optimizer":
                self._reference.side.end_replays()  # It has kept the optimizer's averages.

    def _answer(self, call: RecordedCall, place: Place | None) -> object:
        """A call with no place is the backward pass of an earlier one."""
        symptom = self._symptom
        if place and symptom and symptom.gap and self.first is None:
            if (
                place.phase == "optimizer" or symptom.trial.get("backward") == "real"
            ):  # A few of its weights are enough to show.
                self.first = self._place, symptom
            elif found := replace(symptom, call=call).again({}):
                self.first = place, found
        if place and self._reference.is_cpu:
            own = self._side.replay(call, {}).get("results", {})
            self._dtypes = {label: result.get("dtype", "") for label, result in own.items()}
        trial = {"whole": True, "noise": self._noise, "dtypes": self._dtypes}
        answer = self._reference.replay(call, trial | {"backward": None if place else "real"})
        if "error" in answer or any("sampled" in result for result in answer["results"].values()):
            return {}
        self.count += 1
        return answer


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
