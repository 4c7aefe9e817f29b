"""Decides whether a command's loss went wrong.

What it backpropagated decides. Printed numbers decide only for what had no backward pass.
"""

from bisect import bisect_left
from typing import NamedTuple

from torch_matrix.agent.protocol import Done
from torch_matrix.agent.series import BadLoss

#: A training that prints so many bad losses at its end, and backpropagates none, has stalled.
_STALLED = 3


class LossFault(NamedTuple):
    message: str
    signature: str
    location: str = ""


def bad_loss(done: Done) -> LossFault | None:
    faults = [(training.fault, training.rank) for training in done.seen.trainings if training.fault]
    if faults:
        (step, value, location), rank = min(faults)
        step, where = _step_of_pass(step, rank, done), f" of rank {rank}" if rank else ""
        message = f"the loss is {value} in step {step}{where}"
        script = location.rpartition(":")[0] or "the training"  # Another's NaN is another finding.
        return LossFault(message, f"the loss of {script} is not finite", location)
    for process in done.seen.steps:
        if process.has_nan_weight:
            where = f" of rank {process.rank}" if process.rank else ""
            message = f"a weight is nan after step {process.steps}{where}"
            return LossFault(message, "a weight is not finite")
    if done.seen.tests is not None:  # A test may print a NaN on purpose.
        return None
    for loss in done.notes.bad_losses:
        if _had_no_backward_pass(loss, done):
            message = f"the last printed {loss.name} is {loss.value}"
            return LossFault(message, "the last printed loss is not finite")
    return None


def _step_of_pass(number: int, rank: str, done: Done) -> int:
    """Return the step to which a backward pass belongs, as a step limit counts them."""
    passes = next((process.passes for process in done.seen.steps if process.rank == rank), [])
    return bisect_left(passes, number) + 1 if passes and number <= passes[-1] + 1 else number


def losses_by_process(done: Done) -> dict[str, list[float]]:
    """Return each process's first losses, under a name that does not depend on which ran first.

    That is its rank. Those that share one, as under `mp.spawn`, are numbered by their losses.
    """
    losses: dict[str, list[float]] = {}
    for training in sorted(done.seen.trainings, key=lambda one: (one.rank, repr(one.first))):
        name = f"{training.rank}#{len(losses)}" if training.rank in losses else training.rank
        losses[name] = training.first
    return losses


def _had_no_backward_pass(loss: BadLoss, done: Done) -> bool:
    trainings = done.seen.trainings
    if not trainings or loss.is_validation:
        return True
    if any(training.skipped for training in trainings):  # One such step spoils a printed mean.
        return False
    return loss.was_finite and loss.times >= _STALLED  # As after `if loss.isnan(): continue`.
