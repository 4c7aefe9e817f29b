"""Decides how far a trace follows a training, which may never end.

One run leads. It is ended just past the first trouble or suspect call, or when the budget is spent,
and the other runs end at the same step. If the suspect proves harmless, the next one goes further.
"""

import math
import time
from collections.abc import Callable, Sequence
from statistics import median

from torch_matrix.search.trace.messages import TracerMessage
from torch_matrix.search.trace.side import STOP, TracedSide
from torch_matrix.search.trace.watched import Watched, was_stopped

#: The first, unwatched run only shows that the script starts, and how its losses begin.
FIRST_STEPS = 3
#: The budget is this share of the timeout, since a trace takes about five runs. It covers so many
#: steps in any case, while the timeout lasts.
TIMEOUT_SHARE, LEAST_STEPS = 1 / 5, 100
#: Stopping sooner than this saves nothing, and a short script is better seen whole.
_LEAST_SECONDS = 1.0
#: After a harmless suspect, the next run goes so many times as far.
_GROWTH = 4

#: Returns the first step of a run that has something suspect in it, if any does.
Suspicion = Callable[[Watched], int | None]


def past(step: float) -> int:
    """Return the step up to which a run shows what came of something in `step`."""
    return int(step + max(3, step // 4))


class Reach:
    """Makes the leading runs of a trace, and sets the `last_step` of its sides."""

    def __init__(self, sides: Sequence[TracedSide]) -> None:
        self._sides, self._case = sides, sides[0].cell.case
        self._least_step = 0
        #: The last leading run was ended at a suspect, with some of the budget left.
        self.stopped_early = False
        self.is_spent = False

    @property
    def seconds(self) -> float:
        return self._case.timeout * TIMEOUT_SHARE

    def lead(self, side: TracedSide, mode: str, suspicion: Suspicion) -> Watched:
        began = stop_at = math.inf
        self.stopped_early = self.is_spent = False
        plain, side.last_step = side.plain, self._case.file.steps
        # Such a script is followed to its end, which is known to come within the timeout.
        ends_by_itself = plain.status != "timeout" and not was_stopped(plain)
        if ends_by_itself and plain.training and plain.status != "pass":
            side.last_step = min(side.last_step or LEAST_STEPS * 2, past(plain.training.steps + 1))
        has_budget = not ends_by_itself and not self._case.file.steps
        may_suspect = not ends_by_itself or plain.status == "pass"

        def listen(message: TracerMessage, watched: Watched) -> object:
            nonlocal began, stop_at
            if message.seconds is None:
                return None
            now = time.monotonic()
            began = min(began, now)
            spent = now - began
            if spent < _LEAST_SECONDS:
                return None
            if watched.trouble_step < math.inf:
                stop_at, self.stopped_early = past(watched.trouble_step), False
            elif may_suspect and stop_at == math.inf and watched.steps >= self._least_step:
                if step := suspicion(watched):
                    stop_at, self.stopped_early = past(step), True
                began += time.monotonic() - now  # Looking is not the training's time.
            if stop_at == math.inf and has_budget and self._is_over_budget(watched.steps, spent):
                stop_at, self.is_spent = watched.steps, True
            return STOP if watched.steps >= stop_at else None

        watched = side.watch(mode, listen)
        self.stopped_early &= watched.was_killed
        self._least_step = _GROWTH * watched.steps
        self._follow(watched)
        return watched

    def _is_over_budget(self, steps: int, seconds: float) -> bool:
        return seconds >= (self.seconds if steps >= LEAST_STEPS else self._case.timeout)

    def _follow(self, watched: Watched) -> None:
        """Have all further runs end where this one did, or just past its failure."""
        last = self._case.file.steps
        if watched.was_killed:
            last = watched.steps
        elif watched.fails and not watched.was_stopped:
            further = max(past(watched.steps + 1), watched.steps + self._quick_steps(watched))
            last = min(further, last or further)
        for side in self._sides:
            side.last_step = last
            side.stopped_at = watched.steps if watched.was_stopped else 0

    def follow_if_sooner(self, watched: Watched) -> None:
        """Have all further runs end just past the trouble of a run that did not lead."""
        if watched.trouble_step < math.inf:
            last = past(watched.trouble_step) + self._quick_steps(watched)
            self.stopped_early = self.is_spent = False
            for side in self._sides:
                side.last_step, side.stopped_at = min(last, self._case.file.steps or last), 0

    def _quick_steps(self, watched: Watched) -> int:
        """Return how many steps take too little time to be worth saving."""
        plain = [side.plain.training.step_seconds for side in self._sides if side.plain.training]
        times = [seconds for seconds in watched.step_seconds[1:] or plain if seconds]
        return min(int(_LEAST_SECONDS / 4 / median(times)), LEAST_STEPS) if times else 0
