"""Replays recorded calls on two sides, each call once, to find those that really differ."""

from collections.abc import Iterable, Iterator

from torch_matrix.search.trace import symptoms
from torch_matrix.search.trace.messages import Place, RecordedCall
from torch_matrix.search.trace.side import TracedSide
from torch_matrix.search.trace.symptoms import Reference, Symptom
from torch_matrix.search.trace.watched import Watched, any_on_gpu


class Screen:
    """Compares the calls of `side` with what `reference` makes of the same inputs."""

    def __init__(self, side: TracedSide, reference: Reference) -> None:
        self.side, self.reference = side, reference
        #: By the seed and the call. Every run of a side makes the same calls.
        self._known: dict[tuple[int, str, int, str], Symptom | None] = {}
        #: The steps with a call that runs in `side`, and raises or dies in the reference.
        self._refused_in: list[int] = []
        self._leading: Watched | None = None
        self._looked_at = 0

    def differing(
        self, calls: Iterable[tuple[Place, RecordedCall]]
    ) -> Iterator[tuple[Place, Symptom]]:
        for place, call in calls:
            key = self.side.seed, place.site, place.number, place.process
            if key not in self._known:
                self._known[key] = self._compare(place, call)
            if symptom := self._known[key]:
                yield place, symptom

    def first_suspect(self, watched: Watched) -> int | None:
        """Look at the new calls of a run that is under way. Return the step of one that differs."""
        if watched is not self._leading:
            self._leading, self._looked_at = watched, 0
        new, self._looked_at = watched.calls[self._looked_at :], len(watched.calls)
        calls = (one for one in new if watched.topics["idle"] or not one[0].is_bookkeeping)
        steps = (place.step for place, _ in self.differing(calls))
        return next(steps, None) or min(self._refused_in, default=None)

    def _compare(self, place: Place, call: RecordedCall) -> Symptom | None:
        side, reference = self.side, self.reference
        if reference.is_cpu and not any_on_gpu(call.tensors):
            return None
        for backward in ("wave", "real") if call.has_gradients else ("wave",):
            trial = {"backward": backward}
            ours, theirs = side.replay(call, trial), reference.replay(call, trial)
            if "error" in theirs and "error" not in ours and not reference.is_cpu:
                self._refused_in.append(place.step)
            if found := symptoms.difference(side, reference, call, trial, replays=(ours, theirs)):
                return found
        return None
