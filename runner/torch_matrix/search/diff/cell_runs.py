"""How a cell ends over several runs, and whether two environments end it in the same way."""

from dataclasses import dataclass, replace
from functools import cached_property

from torch_matrix.analysis.endings import PASSES, Ending, ending_of, is_close, numbers_apart
from torch_matrix.model.result import MEASURED, Result, show_statuses
from torch_matrix.search.diff.suite_runs import SuiteRuns, flaky_tests, tests_apart


@dataclass(frozen=True)
class CellRuns:
    """Holds the results of several runs of one cell."""

    #: One for each run of the same cell.
    results: tuple[Result, ...]
    #: The output of some of those runs.
    logs: tuple[str, ...] = ()
    #: The tests that it is judged by; none where the whole cell counts. `paired` chooses them.
    followed: tuple[str, ...] = ()

    @property
    def trouble(self) -> Result | None:
        """Return a run that says nothing about the case, if there is one."""
        return next((result for result in self.results if result.status not in MEASURED), None)

    @cached_property
    def tests(self) -> SuiteRuns:
        return SuiteRuns(self.results)

    @cached_property
    def _each_ending(self) -> list[Ending]:
        endings = [ending_of(suite, self.followed) for suite in self.tests.suites]
        if self.followed:
            return endings
        # No test differs steadily, so an error that changes from run to run must not count.
        return [replace(e, tests=frozenset((name, "") for name, _ in e.tests)) for e in endings]

    @property
    def endings(self) -> set[Ending]:
        return set(self._each_ending)

    @property
    def failures(self) -> int:
        """Return how many of the runs did not pass."""
        return sum(ending != PASSES for ending in self._each_ending)

    @property
    def passes(self) -> bool:
        return self.endings == {PASSES}

    @property
    def flaky(self) -> bool:
        if any(map(self.tests.is_flaky, self.followed)):
            return True
        if not self.followed and any(result.status == "flaky" for result in self.results):
            return True  # It failed, and passed when it was tried again.
        return PASSES in self.endings and not self.passes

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


def is_compared(a: CellRuns, b: CellRuns) -> bool:
    """Return whether every run of both sides was measured."""
    return not a.trouble and not b.trouble


def are_suites(a: CellRuns, b: CellRuns) -> bool:
    """Return whether every run of both sides was measured, and ran tests."""
    return is_compared(a, b) and all(r.tests for r in a.results + b.results)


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


def differ(a: CellRuns, b: CellRuns) -> bool:
    """Return whether two sides end differently. A flaky or unmeasured side never does."""
    if not is_compared(a, b) or a.flaky or b.flaky:
        return False
    return a.endings.isdisjoint(b.endings) or bool(values_apart(a, b))


def flipped(probe: CellRuns, start: CellRuns, goal: CellRuns) -> bool | None:
    """Return True if a probe ends as `goal`, False if as `start`, and None if as neither."""
    if probe.trouble:
        return None
    probe = replace(probe, followed=start.followed)
    names = [] if start.endings.isdisjoint(goal.endings) else values_apart(start, goal)
    for answer, side in ((True, goal), (False, start)):
        if probe.endings <= side.endings and all(_among(probe, side, name) for name in names):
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
