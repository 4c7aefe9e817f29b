"""How a cell ends over several runs, and whether two environments end it in the same way."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from torch_matrix.analysis.findings import signature_of
from torch_matrix.analysis.suite_runs import PASSED, SuiteRuns, flaky_tests, state_of, tests_apart
from torch_matrix.analysis.suites import Suite
from torch_matrix.model.result import MEASURED, Result, show_statuses

RELATIVE_TOLERANCE = 1e-5
ABSOLUTE_TOLERANCE = 1e-6
_PASS = ("pass", "")


def mark(result: Result) -> tuple[str, str]:
    """Return how a cell ended: its status, and its signature or the tests that fail."""
    if result.status == "pass":
        return _PASS
    suite = Suite(result)
    if suite.failures and not suite.fails_outside_tests:
        return result.status, "\n".join(sorted(suite.failures))
    return result.status, signature_of(result)


def _mark_of_tests(suite: Suite, names: tuple[str, ...]) -> tuple[str, str]:
    """Return how some tests of a cell ended, together with any failure that is no test's."""
    states = [state_of(suite, name) for name in names]
    if suite.fails_outside_tests:
        return suite.cell.status, "\n".join([signature_of(suite.cell), *states])
    # A test may be missing because its file could not be imported, which is no skip.
    states += [file for name in names if (file := name.partition("::")[0]) in suite.failures]
    return _PASS if set(states) == {PASSED} else ("fail", "\n".join(states))


@dataclass(frozen=True)
class CellRuns:
    """Holds the results of several runs of one cell."""

    #: One for each run of the same cell.
    results: tuple[Result, ...]
    #: The output of some of those runs.
    logs: tuple[str, ...] = ()
    #: The tests that it is judged by; none where the whole cell counts. `paired` chooses them.
    followed: tuple[str, ...] = ()

    def __add__(self, more: "CellRuns") -> "CellRuns":
        return CellRuns(self.results + more.results, self.logs + more.logs)

    @property
    def trouble(self) -> Result | None:
        """Return a run that says nothing about the case, if there is one."""
        return next((result for result in self.results if result.status not in MEASURED), None)

    @cached_property
    def tests(self) -> SuiteRuns:
        return SuiteRuns(self.results)

    @cached_property
    def _each_mark(self) -> list[tuple[str, str]]:
        if self.followed:
            return [_mark_of_tests(suite, self.followed) for suite in self.tests.suites]
        return list(map(mark, self.results))

    @property
    def marks(self) -> set[tuple[str, str]]:
        return set(self._each_mark)

    @property
    def failures(self) -> int:
        """Return how many of the runs did not pass."""
        return sum(own != _PASS for own in self._each_mark)

    @property
    def passes(self) -> bool:
        return self.marks == {_PASS}

    @property
    def flaky(self) -> bool:
        if any(map(self.tests.is_flaky, self.followed)):
            return True
        return _PASS in self.marks and not self.passes

    @property
    def names(self) -> set[str]:
        """Return the names of the recorded values, without timings."""
        return {n for result in self.results for n in result.values if not n.endswith("_seconds")}

    def prints(self, name: str) -> bool:
        """Return whether a value is a printed loss, or one that the case names under `values`."""
        return any(name in run for result in self.results for run in result.series)

    def values(self, name: str) -> list[float]:
        return [result.values[name] for result in self.results if name in result.values]

    @property
    def tally(self) -> str:
        return show_statuses(result.status for result in self.results)


def are_suites(a: CellRuns, b: CellRuns) -> bool:
    """Return whether every run of both sides was measured, and ran tests."""
    return not a.trouble and not b.trouble and all(r.tests for r in a.results + b.results)


def paired(a: CellRuns, b: CellRuns) -> tuple[CellRuns, CellRuns]:
    """Have two sides of a suite judged by the tests that differ, or else by one that is flaky.

    So a test that fails everywhere, or by chance, neither hides a difference nor makes one.
    """
    if not are_suites(a, b):
        return a, b
    followed = tuple(tests_apart(a.tests, b.tests) or flaky_tests(a.tests, b.tests)[:1])
    return replace(a, followed=followed), replace(b, followed=followed)


def values_apart(a: CellRuns, b: CellRuns) -> list[str]:
    """Return the values that differ by more than rounding and than they vary between runs."""
    return [name for name in sorted(a.names | b.names) if _apart(a, b, name)]


def _apart(a: CellRuns, b: CellRuns, name: str) -> bool:
    low, high = sorted([a.values(name), b.values(name)])
    if not low:  # A NaN is not recorded.
        return len(high) == len((a if a.values(name) else b).results)
    return numbers_apart(low, high)


def numbers_apart(a: Sequence[float], b: Sequence[float]) -> bool:
    """Return whether two sides differ by more than rounding, and than each does between runs."""
    low, high = sorted([a, b], key=min)
    gap, spread = min(high) - max(low), max(max(low) - min(low), max(high) - min(high))
    return gap > spread and not is_close(max(low), min(high))


def is_close(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=RELATIVE_TOLERANCE, abs_tol=ABSOLUTE_TOLERANCE)


def differ(a: CellRuns, b: CellRuns) -> bool:
    """Return whether two sides end differently. A flaky or unmeasured side never does."""
    if a.trouble or b.trouble or a.flaky or b.flaky:
        return False
    return a.marks.isdisjoint(b.marks) or bool(values_apart(a, b))


def flipped(probe: CellRuns, start: CellRuns, goal: CellRuns) -> bool | None:
    """Return True if a probe ends as `goal`, False if as `start`, and None if as neither."""
    if probe.trouble:
        return None
    probe = replace(probe, followed=start.followed)
    names = [] if start.marks.isdisjoint(goal.marks) else values_apart(start, goal)
    for answer, side in ((True, goal), (False, start)):
        if probe.marks <= side.marks and all(_among(probe, side, name) for name in names):
            return answer
    return None


def _among(probe: CellRuns, side: CellRuns, name: str) -> bool:
    found, known = probe.values(name), side.values(name)
    if not found or not known:
        return not found and not known
    margin = (max(known) - min(known)) / 2
    return all(
        min(known) - margin <= value <= max(known) + margin or is_close(value, known[0])
        for value in found
    )
