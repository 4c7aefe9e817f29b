"""Tries a cell again while its failure may be matrix's doing. Every attempt is kept.

A failed attempt stops counting only if the retry took away a cause of ours that it was seen to
have. Otherwise a cell that fails and then passes is flaky.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

from torch_matrix.agent.protocol import Request
from torch_matrix.model.cell import Cell
from torch_matrix.model.result import FAILING, HINT, MEASURED, RETRIED, failed_tests
from torch_matrix.trials.attempt import Attempt
from torch_matrix.trials.suite_parts import errors_of, only_the_failures

NEIGHBOUR = "another cell ran beside it"
OUR_TROUBLE = "matrix could not run it"


@dataclass(frozen=True)
class Trial:
    """A cell, and how it is to be run."""

    cell: Cell
    request: Request
    #: Nothing else of this run runs on the host meanwhile.
    alone: bool = False
    #: It sees the project through an overlay, and not as a copy.
    on_overlay: bool = False
    #: matrix has had trouble with it before.
    had_trouble: bool = False
    #: The signatures of failures that it is known to have by itself.
    own_failures: frozenset[str] = frozenset()

    def asking(self, **changes: bool) -> "Trial":
        return replace(self, request=self.request._replace(**changes))  # type: ignore[arg-type]


class TrialRunner(Protocol):
    def attempt(self, trial: Trial) -> Attempt:
        """Run a trial once."""

    def attempt_beside_neighbours(self, trial: Trial) -> list[Attempt]:
        """Run a trial with the cells that ran beside its last failure. Its attempt comes first."""


@dataclass(frozen=True)
class OwnCause:
    """Something that matrix did, which shows as one error and can be undone."""

    words: str
    #: It is looked for in the error that ended the attempt, never in the rest of its output.
    error: str
    applies: Callable[[Trial, Attempt], bool]
    undo: Callable[[Trial], Trial]


OWN_CAUSES = (
    OwnCause(
        "it ran in a fork",
        r"Cannot re-initialize CUDA in forked subprocess",
        lambda trial, attempt: attempt.forked,
        lambda trial: trial.asking(fresh=True),
    ),
    OwnCause(  # An overlay cannot rename every folder, or change other users' files.
        "it saw the project through an overlay",
        r"Invalid cross-device link|Value too large for defined data type",
        lambda trial, attempt: trial.on_overlay,
        lambda trial: replace(trial, on_overlay=False),
    ),
    OwnCause(
        "it was given no MASTER_PORT",
        r"KeyError: 'MASTER_PORT'|environment variable MASTER_PORT expected",
        lambda trial, attempt: not trial.request.free_port,
        lambda trial: trial.asking(free_port=True),
    ),
    OwnCause(
        "it was not given matrix_case",
        r"No module named 'matrix_case'",
        lambda trial, attempt: not trial.request.helper,
        lambda trial: trial.asking(helper=True),
    ),
)


def run_with_retries(trial: Trial, runner: TrialRunner) -> tuple[list[Attempt], Trial]:
    """Return every attempt at a trial, and the trial as it was last run."""
    attempts = [runner.attempt(trial)]
    while retry := _next_retry(trial, attempts[-1], runner):
        trial, excuse = retry
        before, after = attempts.pop(), runner.attempt(trial)
        attempts += [*_weigh(before, after, excuse, trial, runner), after]
    return attempts, trial


def _next_retry(trial: Trial, attempt: Attempt, runner: TrialRunner) -> tuple[Trial, str] | None:
    """Return the trial to run next, and the cause that it does without."""
    if attempt.excuse:
        return replace(trial, alone=True), attempt.excuse
    if attempt.status == "error" and not trial.had_trouble:
        return replace(trial, alone=True, had_trouble=True), OUR_TROUBLE
    if attempt.status not in FAILING:
        return None
    errors = "\n".join([attempt.message, *(t["message"] for t in failed_tests(attempt.tests))])
    for cause in OWN_CAUSES:
        if cause.applies(trial, attempt) and re.search(cause.error, errors):
            return cause.undo(trial), cause.words
    is_new = attempt.signature not in trial.own_failures
    if attempt.ran_beside_others and is_new and not _fails_alone_too(trial, attempt, runner):
        return replace(trial, alone=True), NEIGHBOUR
    return None


def _fails_alone_too(trial: Trial, attempt: Attempt, runner: TrialRunner) -> bool:
    """Try just a suite's failed tests alone, which is quicker than the whole cell."""
    request = only_the_failures(trial.request, attempt)
    if request is None:
        return False
    again = runner.attempt(replace(trial, request=request, alone=True))
    return errors_of(attempt.tests) == errors_of(again.tests)


def _weigh(
    before: Attempt, after: Attempt, excuse: str, trial: Trial, runner: TrialRunner
) -> list[Attempt]:
    """Return an attempt, excused if the retry showed that we caused its failure."""
    if before.excuse or before.status == "error":
        return [replace(before, excuse=excuse)]
    if excuse != NEIGHBOUR and after.status not in RETRIED and before.message != after.message:
        return [replace(before, excuse=excuse)]
    gone = _failures(before) - _failures(after)
    if not gone or after.status in RETRIED:
        return [before]
    if excuse != NEIGHBOUR:
        return [before]
    return _try_the_neighbours(before, gone, trial, runner)


def _try_the_neighbours(
    before: Attempt, gone: set[str], trial: Trial, runner: TrialRunner
) -> list[Attempt]:
    """A flaky case passes its second try too. So the failure must come and go with neighbours.

    Which of the cells loses a race is chance, so the same failure in a neighbour will do.
    """
    crowd = runner.attempt_beside_neighbours(trial)
    own = [attempt for attempt in crowd[:1] if attempt.status in MEASURED]
    is_back = any(a.signature == before.signature and gone & _failures(a) for a in crowd[1:])
    if not is_back and not gone & _failures(crowd[0]):
        advice = "Other cells ran beside it, and did not bring this back. --jobs 1 rules them out."
        return [replace(before, message=f"{before.message}\n{HINT}{advice}"), *own]
    alone = runner.attempt(trial)
    if gone & _failures(alone) or alone.status not in MEASURED:
        return [before, *own, alone]
    crowded = [attempt for attempt in (before, *own) if attempt.status in FAILING]
    return [*(replace(attempt, excuse=NEIGHBOUR) for attempt in crowded), alone]


def _failures(attempt: Attempt) -> set[str]:
    """Return the tests that failed; without any, the status if that is a failure."""
    tests = {test["id"] for test in failed_tests(attempt.tests)}
    return {attempt.status} if attempt.status in FAILING and not tests else tests
