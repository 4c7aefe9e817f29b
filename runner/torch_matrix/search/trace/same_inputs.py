"""Tells whether two sides train alike, once they have the same weights, batches and draws."""

import math
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import accumulate

from torch_matrix.search.trace import compare
from torch_matrix.search.trace.inputs import KINDS, MOST_BYTES, Given, InputStore
from torch_matrix.search.trace.messages import RecordedCall, TracerMessage
from torch_matrix.search.trace.reach import past
from torch_matrix.search.trace.result import LossComparison
from torch_matrix.search.trace.side import STOP, TracedSide
from torch_matrix.search.trace.watched import Watched, any_on_gpu, gaps

#: By step, the relative gap between the losses of two runs.
Gaps = Mapping[int, float]

#: A gap is more than rounding if it is so many times a control's.
_MARGIN = 30
#: Whether rounding tips a ReLU or an argmax is chance, so one close control proves little.
MOST_CONTROLS = 3
FLOAT32 = 2.0**-23


def loss_gaps(a: Watched, b: Watched) -> Gaps:
    """Compare the losses of two runs, and only without any the values that they read."""
    losses = {name: points for name, points in a.points.items() if name.split()[0] == "loss"}
    return gaps(losses or a.points, b.points)


def first_beyond_rounding(found: Gaps, control: Gaps, epsilon: float = FLOAT32) -> int | None:
    """Return the first step whose gap is far more than the control's, up to a little later."""
    least = max(1e-4, compare.tolerance(epsilon))
    last = max(control, default=0)
    so_far = list(accumulate((control.get(step, 0.0) for step in range(last + 1)), max))
    beyond = (
        s for s, gap in found.items() if gap > max(least, _MARGIN * so_far[min(past(s), last)])
    )
    return next(beyond, None)


def rounding_of(calls: Iterable[RecordedCall]) -> float:
    """Return the epsilon of the coarsest arithmetic in a script's calls."""
    found = (max(compare.epsilon_of(c), any_on_gpu(c.tensors) * compare.TF32) for c in calls)
    return max(found, default=0.0) or FLOAT32


class SameInputs:
    """`theirs` is a run of `giver`, whose inputs are in `store`. Make one with `same_inputs`."""

    def __init__(self, giver: TracedSide, store: InputStore, epsilon: float) -> None:
        self._giver, self.store, self._epsilon = giver, store, epsilon
        self.theirs = giver.watch("watch", self._keep, share={"role": "give", "kinds": [*KINDS]})
        self._control: dict[int, float] = {}
        self._controls = 0
        #: A control could be run: the script has an optimizer, whose weights could be moved.
        self._has_control = False

    def _keep(self, message: TracerMessage, watched: Watched) -> object:
        if message.given:
            self.store.put(message.process, message.key, message.given)
        return STOP if message.seconds is not None and self.store.size > MOST_BYTES else None

    @contextmanager
    def given_to(self, side: TracedSide, kinds: Iterable[str] = KINDS) -> Iterator[None]:
        """Have every run of a side take these inputs, and end where they do."""
        before = side.given, side.last_step
        side.given = Given(self.store, tuple(kinds))
        side.last_step = self.theirs.steps if self.theirs.was_stopped else side.last_step
        try:
            yield
        finally:
            side.given, side.last_step = before

    def run(self, side: TracedSide, kinds: Iterable[str] = KINDS) -> Watched:
        with self.given_to(side, kinds):
            return side.watch("watch")

    def compare(self, ours: Watched) -> LossComparison:
        """Compare a run's losses with the giver's. Controls are run only while they may matter."""
        found = loss_gaps(ours, self.theirs)
        while (step := self.first_beyond(found)) and self._controls < MOST_CONTROLS:
            self._run_control()
        control = _largest(self._control) if self._has_control else None
        return LossComparison(min(ours.steps, self.theirs.steps), _largest(found), control, step)

    def first_beyond(self, found: Gaps) -> int | None:
        """Return the first step whose gap the controls so far do not explain."""
        return first_beyond_rounding(found, self._control, self._epsilon)

    def _run_control(self) -> None:
        self._controls += 1
        with self.given_to(self._giver):
            control = self._giver.watch("watch", jitter=[self._epsilon, self._controls])
        self._has_control = bool(control.topics["jittered"])
        if not self._has_control:
            self._controls = MOST_CONTROLS
        for step, gap in loss_gaps(control, self.theirs).items():
            self._control[step] = max(self._control.get(step, 0.0), gap)

    def reasons(self, side: TracedSide, ours: Watched) -> list[str]:
        """Return the fewest kinds of input that close the gap. `ours` took them all, and does."""
        needed = [kind for kind in KINDS if kind in ours.topics["replaced"]]
        left_out: list[str] = []
        for kind in reversed(needed[:]):
            if len(needed) > 1:
                fewer = [other for other in KINDS if other not in (kind, *left_out)]
                if self.compare(self.run(side, fewer)).parts_at is None:
                    needed.remove(kind)
                    left_out.append(kind)
        return needed


@contextmanager
def same_inputs(giver: TracedSide, epsilon: float = FLOAT32) -> Iterator[SameInputs]:
    """Run `giver` up to its `last_step`, and keep its inputs meanwhile."""
    with tempfile.TemporaryFile() as file:
        yield SameInputs(giver, InputStore(file), epsilon)


def _largest(found: Gaps) -> float:
    """A NaN on one side is a gap of 100%."""
    largest = max(found.values(), default=0.0)
    return largest if math.isfinite(largest) else 1.0
