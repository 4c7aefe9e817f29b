"""Makes sure that a watched run ends as the plain one does."""

import re
from functools import partial

from torch_matrix.agent.series import Series
from torch_matrix.analysis.endings import error_of
from torch_matrix.search.trace.side import TracedSide
from torch_matrix.search.trace.watched import Points, Watched, largest_gap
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
    side: TracedSide, mode: str, notes: list[str], may_reseed: bool = True
) -> Watched:
    """Return a watched run that stands for the plain one, or raise DisturbedError."""
    watched = side.watch(mode)
    # The lines of several processes are printed in any order, and even into each other.
    gap = partial(_gap, may_read_output=len(watched.topics["readers"]) <= 1)
    if (
        may_end_alike(side.plain, watched.outcome)
        and gap(side.plain, watched.outcome) < _NOTICEABLE
    ):
        return watched
    unwatched = side.watch("seed").outcome
    if (
        not may_end_alike(unwatched, watched.outcome)
        or gap(unwatched, watched.outcome) > _NOTICEABLE
    ):
        again = side.watch("seed").outcome
        if not may_end_alike(unwatched, again):
            raise DisturbedError(
                f"The script does not end the same way each time in {side.name}, even with a "
                "seed, so no call can be blamed."
            )
        if not may_end_alike(unwatched, watched.outcome):
            raise DisturbedError(
                f"Watching changes the outcome in {side.name}: {_ending(unwatched)} as it is, and "
                f"{_ending(watched.outcome)} when watched."
            )
        if gap(unwatched, again) * 100 < gap(unwatched, watched.outcome):
            raise DisturbedError(f"Watching changes the losses of the script in {side.name}.")
        notes.append(f"The losses in {side.name} vary from run to run, even with a seed.")
    elif may_end_alike(side.plain, watched.outcome):
        notes.append(f"The script sets no seed, so it was given the seed {side.seed}.")
    if may_end_alike(side.plain, watched.outcome):
        return watched
    if may_reseed and side.seed + 1 < MOST_SEEDS:
        side.seed += 1
        return watch_faithfully(side, mode, notes)
    raise DisturbedError(
        f"The script's first run in {side.name} ended otherwise than those with a seed: "
        f"{_ending(side.plain)}, against {_ending(unwatched)}. Set a seed with which it goes wrong."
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
    return f"{run.status} ({one_line(run.message, 200)})" if run.message else run.status


def _gap(a: Outcome, b: Outcome, may_read_output: bool) -> float:
    """Compare what two runs backpropagated, rank by rank, and only without that what they print."""
    if a.backward_losses or b.backward_losses:
        ours, theirs = (
            {rank: list(enumerate(losses)) for rank, losses in run.backward_losses.items()}
            for run in (a, b)
        )
        return largest_gap(ours, theirs)
    if not may_read_output or not a.series or not b.series:
        return 0.0
    return largest_gap(_as_points(a.series[0]), _as_points(b.series[0]))


def _as_points(series: Series) -> Points:
    return {
        name: [(at, float("nan") if number is None else number) for at, number in points]
        for name, points in series.items()
        if "loss" in name.lower()
    }
