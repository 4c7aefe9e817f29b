"""Finds the call that raises, kills the process, or makes the NaN that reaches a result."""

import re
from dataclasses import dataclass

from torch_matrix.search.trace import neighbours, symptoms
from torch_matrix.search.trace.messages import Neighbour, Place, RecordedCall, TracerMessage
from torch_matrix.search.trace.side import STOP, TracedSide
from torch_matrix.search.trace.symptoms import Symptom
from torch_matrix.search.trace.watched import Watched

#: Makes a GPU report an error at the call that causes it.
_SYNCHRONOUS = {"CUDA_LAUNCH_BLOCKING": "1"}


@dataclass(frozen=True)
class Fault:
    """Where a run goes wrong."""

    #: `nan`, `raises` or `crash`.
    kind: str
    place: Place
    error: str = ""
    #: For `nan`: `how` and `turned` of `NanOrigin`, and what it reaches when.
    how: str = ""
    turned: Place | None = None
    reaches: str = ""
    reached_in: int = 0
    #: The call, if the run that met the fault has sent it.
    call: RecordedCall | None = None

    @property
    def is_watched(self) -> bool:
        """Whether a wrapper saw the call. If not, it was read from the traceback."""
        return bool(self.place.site)

    @property
    def can_be_replayed(self) -> bool:
        return self.is_watched and self.how != "given"


def locate(side: TracedSide, watched: Watched) -> Fault | None:
    """Run the script again, checking each call from just before the trouble began."""
    if (step := watched.first_bad_step) is not None:
        starts = sorted({max(step - 2, 1), 1}, reverse=True)
        for first_step in starts:
            found = _locate_nan(side, first_step, max(watched.bad_steps.values()))
            if found and (found.how != "given" or first_step == 1):
                return found
    if watched.outcome.status == "crash":
        return _locate_crash(side, max(watched.steps, 1))
    if watched.fails and watched.outcome.status != "timeout":
        sent = [Fault("raises", at, side.hide(e), call=c) for e, (at, c) in watched.raised.items()]
        fault = _ending(sent[-1:], watched.outcome.message)
        fault = fault or _locate_error(side, max(watched.steps, 1))
        if fault and not fault.is_watched and re.search(r"\bnan\b", fault.error, re.IGNORECASE):
            # A check of torch's refuses a NaN, which an earlier call made.
            return _locate_nan(side, max(watched.steps - 1, 1), watched.steps + 1) or fault
        return fault
    return None


def _locate_nan(side: TracedSide, first_step: int, last_bad_step: int) -> Fault | None:
    found: list[Fault] = []

    def listen(message: TracerMessage, watched: Watched) -> object:
        if origin := message.origin:
            reached = message.reaches, message.step
            found.append(Fault("nan", origin.place, "", origin.how, origin.turned, *reached))
            if origin.how != "given":
                return STOP
        # Another rank may still tell where a NaN that this one was given came from.
        if found and watched.steps > found[0].reached_in + 1:
            return STOP
        return STOP if watched.steps > last_bad_step + 1000 else None

    side.watch("locate", listen, symptom="nan", first_step=first_step)
    return min(found, key=lambda fault: fault.how == "given", default=None)


def _locate_error(side: TracedSide, first_step: int) -> Fault | None:
    raised: dict[str, Fault] = {}

    def listen(message: TracerMessage, watched: Watched) -> None:
        if message.raised and message.place:
            error = side.hide(message.raised)
            # A GPU repeats its error at every later call, so there the first one counts.
            if not ("CUDA" in error and error in raised):
                raised[error] = Fault("raises", message.place, error)
            if len(raised) > 1000:
                del raised[next(iter(raised))]

    outcome = side.watch(
        "locate", listen, _SYNCHRONOUS, symptom="raises", first_step=first_step
    ).outcome
    errors = list(raised.values())
    return _ending(errors, outcome.message) or _ending(errors, outcome.log[-4000:])


def _ending(errors: list[Fault], ending: str) -> Fault | None:
    """Return the error that a run's last words name. The script may have caught the others."""
    text = " ".join(ending.split())
    named = (f for f in errors if " ".join(f.error.partition("\n")[0].split())[:120] in text)
    return next(named, None)


def _locate_crash(side: TracedSide, first_step: int) -> Fault | None:
    running: dict[str, Place | None] = {}

    def listen(message: TracerMessage, watched: Watched) -> None:
        if message.has("entered"):
            running[message.process] = message.entered

    outcome = side.watch(
        "locate", listen, _SYNCHRONOUS, symptom="crash", first_step=first_step
    ).outcome
    places = [place for place in running.values() if place]
    if outcome.status != "crash" or not places:
        return None
    return Fault("crash", places[0], outcome.signature)


def capture(side: TracedSide, place: Place) -> RecordedCall | None:
    """Run the script up to one call, and return it with its whole inputs and its gradients."""
    call: RecordedCall | None = None

    def listen(message: TracerMessage, watched: Watched) -> object:
        nonlocal call
        if message.has("captured"):
            call = message.captured
            return None if call and place.phase == "backward" and call.grad else STOP
        if call and message.gradient:
            call.add_gradient(message.gradient)
        return STOP if call and watched.steps > place.step else None

    side.watch("capture", listen, place=place.model_dump())
    return call


def replay_fault(side: TracedSide, fault: Fault, call: RecordedCall) -> Symptom | None:
    """Return what the call shows when it runs alone, if that is the fault that the script met."""
    backward = "real" if call.has_gradients else "wave"
    trial = {"backward": backward if fault.place.phase == "backward" else None}
    symptom = symptoms.fault(side, call, trial)
    if symptom is None or symptom.kind != fault.kind:
        return None
    if fault.kind == "raises" and symptom.error.partition(":")[0] != fault.error.partition(":")[0]:
        return None
    return symptom


def symptom_of(side: TracedSide, fault: Fault) -> Symptom | None:
    """Return how the call of a fault goes wrong alone, or else with the fewest neighbours."""
    call = fault.call or capture(side, fault.place)
    symptom = call and replay_fault(side, fault, call)
    if symptom or call is None or fault.kind == "nan":
        return symptom or None
    return _symptom_with_neighbours(side, fault)


def _symptom_with_neighbours(side: TracedSide, fault: Fault) -> Symptom | None:
    calls: dict[int, Neighbour] = {}

    def listen(message: TracerMessage, watched: Watched) -> object:
        calls.update((call.order, call) for call in message.neighbours)
        return STOP if watched.steps > fault.place.step else None

    side.watch("neighbours", listen, place=fault.place.model_dump())
    target = next((call for call in calls.values() if call.place.is_same_call(fault.place)), None)
    if target is None:
        return None

    def symptom_with(others: list[Neighbour]) -> Symptom | None:
        found = replay_fault(side, fault, neighbours.joined(target, others))
        # Any of several calls may raise, so the words must be those of the script's error.
        is_same = found and (fault.kind == "crash" or symptoms.is_alike(found.error, fault.error))
        return found if is_same else None

    near = neighbours.nearest(target, list(calls.values()))
    for count in range(1, len(near) + 1):
        kept = near[:count]
        if symptom := symptom_with(kept):
            for call in reversed(near[: count - 1]):
                fewer = [other for other in kept if other is not call]
                if smaller := symptom_with(fewer):
                    kept, symptom = fewer, smaller
            return symptom
    return None
