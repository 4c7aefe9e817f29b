"""Makes sure that a watched run ends as the plain one does."""

import math
import re
from collections.abc import Callable
from functools import partial

from torch_matrix.agent.series import Series
from torch_matrix.analysis.endings import error_of
from torch_matrix.search.trace.side import TracedSide
from torch_matrix.search.trace.watched import Points, Watched, largest_gap, was_stopped
from torch_matrix.trials.attempt import Outcome
from torch_matrix.util.text import one_line

#: Seeds tried for a script that sets none, until one ends as the plain run did.
MOST_SEEDS = 5
#: Losses further apart than this are another outcome.
_NOTICEABLE = 2e-3
_GPU_ERROR = re.compile(r"(?i)\b(cuda|cudnn|cufft|cusolver|nccl) error|to find an engine")
#: GPU errors that watching itself could cause.
_FROM_WATCHING = re.compile(r"out of memory|captur")


class DisturbedError(Exception):
    """Watching changes how the script ends, so nothing that was seen can be trusted."""


def watch_faithfully(
    side: TracedSide, watch: Callable[[], Watched], notes: list[str], may_reseed: bool = True
) -> Watched:
    """Return a watched run that stands for the plain one, or raise DisturbedError.

    One with trouble is checked to its end, and any other over the steps of the plain run.
    """
    watched, plain = watch(), side.plain
    is_whole = watched.trouble_step < math.inf or plain.status != "pass"
    check_faithful(side, watched, notes, is_whole)
    if plain.status == "pass" or _ends_like(plain, watched):
        return watched
    if was_stopped(plain) and watched.trouble_step < math.inf:
        return watched  # Past a NaN at which the plain run was stopped, it may also raise.
    if may_reseed and side.seed + 1 < MOST_SEEDS:
        side.seed += 1
        return watch_faithfully(side, watch, notes)
    raise DisturbedError(
        f"The script's first run in {side.name} ended otherwise than those with a seed: "
        f"{_ending(plain)}, against {_ending(watched.outcome)}. "
        "Set a seed with which it goes wrong."
    )


def check_faithful(side: TracedSide, watched: Watched, notes: list[str], is_whole: bool) -> None:
    """Raise DisturbedError unless the script goes the same way unwatched.

    With `is_whole`, that must hold as far as the watched run went.
    """
    plain, last_step = side.plain, side.last_step
    # The lines of several processes are printed in any order, and even into each other.
    may_read_output = len(watched.topics["readers"]) <= 1 and not watched.was_stopped
    gap = partial(_gap, may_read_output=may_read_output)
    is_plain_alike = gap(plain, watched.outcome) < _NOTICEABLE
    if plain.training and plain.training.stopped and not is_whole:
        last_step = plain.training.steps
    goes_as_far = not plain.training or not was_stopped(plain) or plain.training.steps == last_step
    if goes_as_far and is_plain_alike and _ends_like(plain, watched):
        return
    unwatched = side.unwatched(last_step)
    if _ends_like(unwatched, watched) and gap(unwatched, watched.outcome) <= _NOTICEABLE:
        if not is_plain_alike:
            notes.append(f"The script sets no seed, so it was given the seed {side.seed}.")
        return
    again = side.unwatched(last_step, 1)
    if not may_end_alike(unwatched, again):
        raise DisturbedError(
            f"The script does not end the same way each time in {side.name}, even with a "
            "seed, so no call can be blamed."
        )
    if not _ends_like(unwatched, watched):
        ending = "pass" if watched.was_killed else _ending(watched.outcome)
        raise DisturbedError(
            f"Watching changes the outcome in {side.name}: {_ending(unwatched)} as it is, and "
            f"{ending} when watched."
        )
    if gap(unwatched, again) * 100 < gap(unwatched, watched.outcome):
        raise DisturbedError(f"Watching changes the losses of the script in {side.name}.")
    notes.append(f"The losses in {side.name} vary from run to run, even with a seed.")


def _ends_like(run: Outcome, watched: Watched) -> bool:
    """A watched run that was killed has no ending, but its losses may have gone bad."""
    if watched.was_killed:
        return run.status in ("pass", "timeout") or watched.trouble_step < math.inf
    return may_end_alike(run, watched.outcome) or (
        run.status == "timeout" and watched.was_stopped and not watched.fails
    )


def may_end_alike(a: Outcome, b: Outcome) -> bool:
    """Return whether two runs pass, or fail for what may be one cause."""
    if a.status == b.status and (a.status == "pass" or error_of(a) == error_of(b)):
        return True
    # A kernel's fault is reported by whichever call next meets the GPU, in that call's words.
    return all(
        _GPU_ERROR.search(run.message) and not _FROM_WATCHING.search(run.message) for run in (a, b)
    )


def _ending(run: Outcome) -> str:
    has_reason = run.message and run.status != "pass"
    return f"{run.status} ({one_line(run.message, 200)})" if has_reason else run.status


def _gap(a: Outcome, b: Outcome, may_read_output: bool) -> float:
    """Compare what two runs backpropagated, rank by rank, and only without that what they print."""
    if a.backward_losses or b.backward_losses:
        ours, theirs = (
            {rank: list(enumerate(losses)) for rank, losses in run.backward_losses.items()}
            for run in (a, b)
        )
        return largest_gap(ours, theirs)
    if "timeout" in (a.status, b.status):  # Long outputs are thinned, each in its own way.
        return 0.0
    if not may_read_output or not a.series or not b.series:
        return 0.0
    return largest_gap(_as_points(a.series[0]), _as_points(b.series[0]))


def _as_points(series: Series) -> Points:
    return {
        name: [(at, float("nan") if number is None else number) for at, number in points]
        for name, points in series.items()
        if "loss" in name.lower()
    }
