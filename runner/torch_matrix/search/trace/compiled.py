"""Tells whether compiling makes a script go wrong, in which stage, and in which of its parts."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from torch_matrix.search.narrowing import Narrowing
from torch_matrix.search.trace.baseline import may_end_alike
from torch_matrix.search.trace.compiled_setting import CapturedCall, Compiling, Part
from torch_matrix.search.trace.reach import FIRST_STEPS, LEAST_STEPS, past
from torch_matrix.search.trace.same_inputs import MOST_CONTROLS, first_beyond_rounding, rounding_of
from torch_matrix.search.trace.side import TracedSide
from torch_matrix.search.trace.watched import Watched, gaps

#: What is compared with an eager run's, the surest first.
LOSS, GRADIENT, VALUES = MEASURES = "loss", "gradient", "values"
#: Sums in another order move a gradient more than they move a loss.
_LEAST_GRADIENT_GAP = 1e-3
#: The back end that stops just before Inductor, and the one that stops after Dynamo.
_BEFORE_INDUCTOR, _ONLY_DYNAMO = "aot_eager_decomp_partition", "eager"


@dataclass(frozen=True)
class Effect:
    """What compiling does to a script."""

    step: int
    #: Which of `MEASURES` is off, and by what fraction; "" if the script fails or gets a NaN.
    measure: str = ""
    gap: float = 0.0


def measured_gaps(a: Watched, b: Watched, measure: str) -> dict[int, float]:
    """Return, by step, how far two runs are apart in one of the `MEASURES`."""

    def measure_of(name: str) -> str:
        return name.split()[0] if name.split()[0] in (LOSS, GRADIENT) else VALUES

    found = gaps(
        {n: points for n, points in a.points.items() if measure_of(n) == measure}, b.points
    )
    least = _LEAST_GRADIENT_GAP if measure == GRADIENT else 0.0
    return {step: gap if gap > least else min(gap, 1e-4) for step, gap in found.items()}


def diverges(run: Watched) -> bool:
    """Return whether the loss or the weights stop being finite."""
    return "the loss" in run.bad_steps or "the weights" in run.bad_steps


def fault_stays(compiled: Watched, eager: Watched) -> bool:
    """Return whether an eager run has the trouble of a compiled one.

    The two word an error differently, and rounding moves the step of a NaN.
    """
    if compiled.trouble_step == math.inf:
        return False
    if compiled.fails and eager.fails and may_end_alike(compiled.outcome, eager.outcome):
        return True
    return (diverges(compiled) and diverges(eager)) or eager.trouble_step <= compiled.trouble_step


class CompiledSearch:
    """Compares `ours`, a run of a script that compiles, with runs that compile less."""

    def __init__(self, side: TracedSide, ours: Watched) -> None:
        self.side, self.ours = side, ours
        #: The seconds for finding the stage and the parts, each of whose runs compiles anew.
        self.seconds_left = side.cell.case.timeout
        self._last_step = side.last_step
        if ours.trouble_step == math.inf and ours.steps > LEAST_STEPS:
            self._last_step = LEAST_STEPS
        self.eager = self._run(Compiling(is_eager=True, surveys=True, measures=True), "record")
        self.epsilon = rounding_of(call for _, call in self.eager.calls)
        self.eager.calls.clear()
        #: The names of the parts that draw random numbers.
        self.drawing = self.eager.topics["draws"]
        self._compiled = Compiling(same_draws=bool(self.drawing), measures=True)
        self._controls: list[Watched] = []
        self.stays = fault_stays(ours, self.eager)
        self.effect = None if self.stays else self._find_effect()

    def _run(self, compiling: Compiling, mode: str = "watch", **job: Any) -> Watched:
        side = self.side
        before = side.compiling, side.last_step
        side.compiling, side.last_step = compiling, self._last_step
        try:
            return side.watch(mode, **job)
        finally:
            side.compiling, side.last_step = before

    def _control(self) -> Watched:
        """Run eagerly once more, with the weights moved by rounding."""
        jitter = [self.epsilon, len(self._controls) + 1]
        self._controls.append(self._run(Compiling(is_eager=True, measures=True), jitter=jitter))
        return self._controls[-1]

    @property
    def has_control(self) -> bool:
        return any(control.topics["jittered"] for control in self._controls)

    def _find_effect(self) -> Effect | None:
        if self.ours.trouble_step < math.inf:
            return self._confirm_fault()
        if self.eager.trouble_step < math.inf:
            return None
        compiled = self._run(self._compiled)
        while (effect := self._difference(compiled)) and len(self._controls) < MOST_CONTROLS:
            self._control()
        if effect and self.eager.steps > past(effect.step):
            self._last_step = past(effect.step)
        return effect

    def _confirm_fault(self) -> Effect | None:
        """The fault must come again with eager code's draws, and in no further eager run."""
        step = int(self.ours.trouble_step)
        if self.eager.topics["trains"] and self.ours.topics["returned"] and not self.ours.steps:
            return None  # Its steps went unseen, so the eager run may not have got as far.
        if self._last_step and diverges(self.ours):  # A training may be about to diverge anyway.
            self._last_step = max(self._last_step, 2 * step)
        for _ in range(MOST_CONTROLS):
            if fault_stays(self.ours, self._control()):
                return None
        if self.eager.steps > past(step):
            self._last_step = past(step)
        return Effect(step) if self._has_fault(self._run(self._compiled)) else None

    def _has_fault(self, run: Watched) -> bool:
        if diverges(self.ours):
            return diverges(run)
        return run.fails and may_end_alike(run.outcome, self.ours.outcome)

    def _difference(self, run: Watched, measures: tuple[str, ...] = MEASURES) -> Effect | None:
        """Return where a run is further from the eager one than the controls explain."""
        effects = []
        for measure in measures:
            if measure == GRADIENT and self.eager.topics["trains"]:
                continue  # By the end of a compiled step, the gradient may be gone.
            found, control = measured_gaps(run, self.eager, measure), dict[int, float]()
            for other in self._controls:
                for step, gap in measured_gaps(other, self.eager, measure).items():
                    control[step] = max(control.get(step, 0.0), gap)
            if first := first_beyond_rounding(found, control, self.epsilon):
                effects.append(Effect(first, measure, found[first]))
        return min(effects, key=lambda effect: effect.step, default=None)

    def _is_cured(self, **change: Any) -> bool | None:
        """Return whether the script works when compiled so; None if the run does not tell."""
        assert self.effect is not None
        if self.seconds_left <= 0:
            return None
        run = self._run(replace(self._compiled, **change))
        self.seconds_left -= run.seconds
        if not self.effect.measure and self._has_fault(run):
            return False
        if run.trouble_step < self.eager.trouble_step:
            return None
        return not (self.effect.measure and self._difference(run, (self.effect.measure,)))

    def stage(self) -> str:
        """Return the first stage of the compiler with which the script goes wrong, or ""."""
        backends = self.eager.topics["backends"]
        if backends == [_ONLY_DYNAMO]:
            return "Dynamo"
        is_past_autograd = not all(name.startswith(("aot_eager", "eager")) for name in backends)
        if is_past_autograd:
            is_cured = self._is_cured(backend=_BEFORE_INDUCTOR)
            if is_cured is not False:
                return "Inductor" if is_cured and "inductor" in backends else ""
        return {True: "AOTAutograd", False: "Dynamo", None: ""}[
            self._is_cured(backend=_ONLY_DYNAMO)
        ]

    def parts(self) -> dict[str, Part]:
        """Return the parts by name, the smallest first and whatever is compiled whole last."""
        found = [Part.model_validate_json(text) for text in self.eager.topics["parts"]]
        found.sort(key=lambda part: (part.name in self.eager.topics["regions"], part.size))
        return {part.name: part for part in found}

    def smallest_parts(self) -> list[Part]:
        """Return the fewest and smallest parts with which, kept eager, the script works."""
        parts, regions = self.parts(), set(self.eager.topics["regions"])

        def is_cured(names: list[str]) -> bool | None:
            return regions <= set(names) or self._is_cured(kept_eager=tuple(names))

        return [parts[name] for name in Narrowing(is_cured).causes(list(parts))]

    def calls_of(self, parts: list[Part]) -> Iterator[CapturedCall]:
        """Yield calls of these parts as source, and then those of all that is compiled."""
        assert self.effect is not None
        names = (*(part.name for part in parts), *self.eager.topics["regions"])
        first_step = self.effect.step - 1 if self.effect.measure == LOSS else self.effect.step
        capturing = Compiling(is_eager=True, surveys=True, captures=names, first_step=first_step)
        calls = map(CapturedCall.model_validate_json, self._run(capturing).topics["captured"])
        yield from sorted(calls, key=lambda call: names.index(call.name))

    @property
    def is_sure(self) -> bool:
        """Whether the runs alone prove the effect. If not, it takes a reproducer.

        Inductor may draw otherwise whatever it is told, and a long training amplifies rounding.
        """
        assert self.effect is not None
        if not self.effect.measure:
            return True
        is_early = self.effect.step <= FIRST_STEPS and self.effect.measure != VALUES
        return is_early and self.has_control and not self.drawing


def go_eager(side: TracedSide) -> None:
    """Have all further runs of a side compile nothing, so that each call is seen."""
    side.compiling = Compiling(is_eager=True)
    steps = min(FIRST_STEPS, side.cell.case.file.steps or FIRST_STEPS)
    side.plain = replace(side.unwatched(steps), stack=side.plain.stack)
