"""What the tracer tells of one run, and how far the results of two runs are apart."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from torch_matrix.model.result import FAILING
from torch_matrix.search.trace.messages import (
    Packed,
    Place,
    RecordedCall,
    TensorOutline,
    TracerMessage,
)
from torch_matrix.trials.attempt import Outcome

#: Each result's name, with its step and its number each time that it was seen.
Points = Mapping[str, Sequence[tuple[int, float]]]

#: The recorded calls of one run are kept in memory, up to this size.
MOST_RECORDED_BYTES = 256 << 20
MOST_POINTS = 500_000


@dataclass
class Watched:
    """One watched run of the script."""

    outcome: Outcome = field(default_factory=lambda: Outcome("error"))
    #: The losses that backward passes began from, and the values that the script read.
    points: dict[str, list[tuple[int, float]]] = field(default_factory=lambda: defaultdict(list))
    calls: list[tuple[Place, RecordedCall]] = field(default_factory=list)
    recorded_bytes: int = 0
    steps: int = 0
    step_seconds: list[float] = field(default_factory=list)
    #: The first step in which `the loss`, `the weights` or `a value that is read` is not finite.
    bad_steps: dict[str, int] = field(default_factory=dict)
    #: By `hidden` (compiled code), `skipped` (calls with no source), `readers` (the ids of the
    #: processes that take numbers out of tensors), `widened` (variables), `replaced` (the kinds of
    #: input that another run's took the place of), `jittered` (weights were moved by rounding) and
    #: `idle` (a weight that was trained has no gradient at a step), `compiled` (torch.compile is
    #: used), `returned` (a compiled call has), and those of `agent/tracing/compiled.py`.
    topics: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    #: The calls that raised, by their error. The script may have caught some.
    raised: dict[str, tuple[Place, RecordedCall]] = field(default_factory=dict)
    #: It was killed once it had told what was wanted, so its `outcome` says nothing.
    was_killed: bool = False
    _point_count: int = 0

    def take(self, message: TracerMessage, size: int) -> bool:
        """Keep what a message tells. Return whether there is room for more calls."""
        process = message.process
        for name, step, number in message.points:
            if self._point_count < MOST_POINTS:
                self.points[f"{name} in {process}" if process else name].append((step, number))
                self._point_count += 1
        if message.seconds is not None:
            self.steps = max(self.steps, message.step)
            if len(self.step_seconds) < 10_000:
                self.step_seconds.append(message.seconds)
        if message.bad:
            self.bad_steps.setdefault(message.bad, message.step)
        if message.topic and message.text not in self.topics[message.topic]:
            self.topics[message.topic].append(message.text)
        if message.place and message.call and self.has_room:
            self.calls.append((message.place, message.call))
            self.recorded_bytes += size
        if message.place and message.raised and message.captured:
            self.raised[message.raised] = message.place, message.captured
        if message.place and message.gradient:
            self._add_gradient(message.place, message.gradient)
            self.recorded_bytes += size
        return self.has_room

    def _add_gradient(self, place: Place, gradient: Packed) -> None:
        for recorded, call in reversed(self.calls):
            if recorded.is_same_call(place):
                call.add_gradient(gradient)
                return

    @property
    def has_room(self) -> bool:
        return self.recorded_bytes < MOST_RECORDED_BYTES

    @property
    def seconds(self) -> float:
        return self.outcome.seconds

    @property
    def was_stopped(self) -> bool:
        """Whether it was ended from outside, before the script's own end."""
        return self.was_killed or was_stopped(self.outcome)

    @property
    def fails(self) -> bool:
        return self.outcome.status in FAILING and not self.was_killed

    def fails_elsewhere_than(self, other: "Watched") -> bool:
        """Return whether this run raises at another line, and no sooner, than one that fails."""
        is_elsewhere = self.outcome.location not in ("", other.outcome.location)
        return self.fails and is_elsewhere and self.trouble_step >= other.trouble_step

    @property
    def first_bad_step(self) -> int | None:
        return min(self.bad_steps.values(), default=None)

    @property
    def trouble_step(self) -> float:
        """Return the step in which training went bad or the script failed; infinity for none."""
        steps = [step for what, step in self.bad_steps.items() if what != "a value that is read"]
        if self.fails:
            steps.append(self.steps + 1)
        return min(steps, default=math.inf)

    @property
    def trouble(self) -> tuple[float, float]:
        """Return what orders runs by how soon they go wrong, if only in a value that they read."""
        return self.trouble_step, self.first_bad_step or math.inf


def was_stopped(outcome: Outcome) -> bool:
    """Return whether a run ended at its step limit."""
    return outcome.training is not None and outcome.training.stopped


def any_on_gpu(tensors: Sequence[TensorOutline]) -> bool:
    """Return whether any of the tensors of a call or a place is on a GPU."""
    return any(tensor.device == "cuda" for tensor in tensors)


def gaps(a: Points, b: Points) -> dict[int, float]:
    """Return, for each step that both runs have, the largest relative gap between their results."""
    found: dict[int, float] = {}
    for name in a.keys() & b.keys():
        pairs = list(zip(a[name], b[name], strict=False))
        sizes = [abs(x) for (_, x), _ in pairs if math.isfinite(x)]
        usual = fmean(sizes) if sizes else 0.0  # A loss may pass through zero.
        for (step, x), (_, y) in pairs:
            found[step] = max(found.get(step, 0.0), _gap(x, y, usual))
    return dict(sorted(found.items()))


def _gap(x: float, y: float, usual: float) -> float:
    if math.isfinite(x) and math.isfinite(y):
        return 0.0 if x == y else abs(x - y) / max(abs(x), abs(y), usual)
    return math.inf if math.isfinite(x) or math.isfinite(y) else 0.0


def largest_gap(a: Points, b: Points) -> float:
    return max(gaps(a, b).values(), default=0.0)


def parting_step(a: Points, b: Points) -> int | None:
    """Return the first step at which two runs jump apart. Rounding makes them drift, not jump."""
    before = 0.0
    for step, gap in gaps(a, b).items():
        if gap > max(1e-4, 100 * before):
            return step
        before = max(before, gap)
    return None
