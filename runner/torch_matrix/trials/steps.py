"""Says how far a command's training got: at its step limit, at its own end, or at its timeout."""

import math
from itertools import pairwise

from torch_matrix.agent.observation import Steps
from torch_matrix.agent.protocol import Done
from torch_matrix.model.result import HINT, Training
from torch_matrix.util.text import counted

#: The limit that a run which met its timeout is advised, if it got at least twice as far.
_USUAL_LIMIT = 20
#: A training has stalled if it has taken no step for so many seconds, and for so many steps' time.
_STALLED_SECONDS, _STALLED_STEPS = 5.0, 20


def training_of(done: Done, limit: int) -> Training | None:
    """Return the steps of the process that got least far, if any process took one."""
    slowest = _slowest(done)
    if slowest is None:
        return None
    losses = [loss if math.isfinite(loss) else None for loss in _losses_by_step(slowest)]
    seconds = max(process.step_seconds for process in done.seen.steps)
    return Training(slowest.steps, done.stopped, seconds, tuple(losses) if limit else ())


def _slowest(done: Done) -> Steps | None:
    """Of a shell script's trainings, the last one speaks. Of its ranks, the one that is behind."""
    last = [one for one in done.seen.steps if one.is_held or not one.has_ended]
    if done.stopped:
        last = [one for one in last if one.is_held]
    last = last or list(done.seen.steps)
    return min(last, key=lambda one: (one.steps, one.rank, repr(one.losses[:9])), default=None)


def _losses_by_step(process: Steps) -> list[float]:
    """Return the mean of each step's losses: it has several under accumulation, or in a GAN."""
    bounds = pairwise([0, *(end for end in process.passes if end <= len(process.losses))])
    steps = (process.losses[start:end] for start, end in bounds)
    return [sum(losses) / len(losses) if losses else math.nan for losses in steps]


def note_on_pass(done: Done, limit: int) -> str:
    """Return what a pass under a step limit says of it."""
    slowest = _slowest(done)
    if not limit or (slowest is None and done.seen.tests is not None):
        return ""
    if slowest is None:
        return "ended by itself, with no step of an optimizer"
    if not done.stopped:
        return (
            f"ended by itself after {counted(slowest.steps, 'step')}{_how_the_loss_went(slowest)}"
        )
    held = sum(process.is_held for process in done.seen.steps)
    each = f" in each of {held} processes" if held > 1 else ""
    return f"stopped after {counted(limit, 'step')}{each}{_how_the_loss_went(slowest)}"


def note_on_timeout(done: Done, limit: int) -> str:
    """Return the lines that follow the message of a timeout; none if nothing was trained."""
    slowest = _slowest(done)
    if slowest is None:
        passes = any(training.first for training in done.seen.trainings)
        advice = "" if limit else f" If it trains without one, give --steps {_USUAL_LIMIT}."
        note = f"\n{HINT}It ran backward passes, and no optimizer took a step.{advice}"
        return note if passes else ""
    if slowest.is_held:
        return f"\n{HINT}One process took its {counted(limit, 'step')}, and another took none."
    who = f"Rank {slowest.rank}" if slowest.rank else "It"
    goal = f" of {limit:,}" if limit else ""
    reached = f"{who} reached step {slowest.steps:,}{goal}{_how_the_loss_went(slowest)}."
    if slowest.idle_seconds > max(_STALLED_SECONDS, _STALLED_STEPS * slowest.step_seconds):
        advice = f"It then took no step for {slowest.idle_seconds:.0f} s: it hangs, or does other "
        advice += "work that needs a longer --timeout."
    else:
        fewer = max(min(_USUAL_LIMIT, slowest.steps // 2), 1)
        advice = f"To end it early as a pass, give --steps {fewer}; to let it run, --timeout."
    return f"\n{HINT}{reached} {advice}"


def _how_the_loss_went(process: Steps) -> str:
    by_step = _losses_by_step(process)
    if len(by_step) == process.steps:
        first, last = by_step[0], by_step[-1]
    elif process.losses and process.last_loss is not None:
        first, last = process.losses[0], process.last_loss
    else:
        return ""
    if not math.isfinite(first + last):
        return ""
    if process.steps == 1:
        return f"; the loss was {last:.4g}"
    return f"; the loss went from {first:.4g} to {last:.4g}"
