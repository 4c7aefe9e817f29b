"""How a run ended, and whether two runs ended alike. Every command that compares runs asks here."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Protocol

from torch_matrix.analysis.suites import Suite
from torch_matrix.model.result import MEASURED, Result, Status

RELATIVE_TOLERANCE = 1e-5
ABSOLUTE_TOLERANCE = 1e-6
#: The states of a test in one run, beside a failure, whose state is its status and signature.
PASSED, NOT_RUN = "pass", ""


class EndedRun(Protocol):
    """A stored result, or an attempt."""

    @property
    def status(self) -> Status: ...
    @property
    def message(self) -> str: ...
    @property
    def signature(self) -> str: ...


@dataclass(frozen=True)
class Ending:
    """What counts of how a run ended. Two runs ended alike if their endings are equal."""

    #: Of a failure that no test accounts for.
    status: Status = "pass"
    error: str = ""
    #: The id and the state of each test that did not pass.
    tests: frozenset[tuple[str, str]] = frozenset()


PASSES = Ending()


def ending_of(suite: Suite, followed: Collection[str] = ()) -> Ending:
    """Return how a cell ended. With `followed`, its other tests do not count."""
    cell = suite.cell
    is_outside_tests = suite.fails_outside_tests or cell.status not in MEASURED
    # A test may be missing because its file could not be imported, which is no skip.
    files = {name.partition("::")[0] for name in followed} & suite.failures.keys()
    names = {*followed, *files}
    if not followed and not is_outside_tests and cell.status != "pass":
        names = set(suite.failures)
    tests = frozenset((name, state) for name in names if (state := state_of(suite, name)) != PASSED)
    return Ending(cell.status, error_of(cell), tests) if is_outside_tests else Ending(tests=tests)


def end_alike(a: Result, b: Result, followed: Collection[str] = ()) -> bool:
    return ending_of(Suite(a), followed) == ending_of(Suite(b), followed)


def signature_of(cell: EndedRun) -> str:
    """Return the text by which a failing cell is grouped."""
    return cell.signature or cell.message.strip().partition("\n")[0] or cell.status


def error_of(cell: EndedRun) -> str:
    """Return the signature of a failure. A full stop comes and goes with advice that follows it."""
    return signature_of(cell).rstrip(".")


def state_of(suite: Suite, name: str) -> str:
    """Return how a test ended in one run."""
    outcome = suite.outcome(name)
    if outcome is None:
        return NOT_RUN
    return f"{outcome.status}: {outcome.signature.rstrip('.')}" if outcome.failed else PASSED


def numbers_apart(a: Sequence[float], b: Sequence[float]) -> bool:
    """Return whether two sides differ by more than rounding, and than each does between runs."""
    low, high = sorted([a, b], key=min)
    gap, spread = min(high) - max(low), max(max(low) - min(low), max(high) - min(high))
    return gap > spread and not is_close(max(low), min(high))


def is_close(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=RELATIVE_TOLERANCE, abs_tol=ABSOLUTE_TOLERANCE)
