"""Repeats only the tests of a slow suite that fail somewhere, and counts those runs for them."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from runner.analysis.suites import Suite, signature_of_test
from runner.execute.outcome import Outcome, Tests, join_runs
from runner.model.cell import Cell
from runner.model.result import FAILING, MEASURED, Result, failed_tests

#: A suite that takes no longer than this is repeated whole.
QUICK_SECONDS = 2.0


@dataclass
class PartialRuns:
    """Holds what is known about running some tests of a cell without the others."""

    tests: frozenset[str]
    #: What a run takes: a guess, until there has been one.
    seconds: float
    #: The first only shows whether the tests end as they do among the others, and does not count.
    runs: int = 0

    def cell(self, whole: Cell, result: Result, timeout: float) -> Cell:
        case = replace(whole.case, timeout=min(whole.case.timeout, timeout))
        others = tuple(test["id"] for test in result.tests if test["id"] not in self.tests)
        return replace(whole, case=case, skip_tests=others)

    def can_use(self, outcome: Outcome, result: Result) -> bool:
        """Return whether a run speaks for these tests as they run within the whole suite."""
        if outcome.status not in MEASURED or outcome.status == "timeout":
            return False
        if outcome.status != "pass" and not failed_tests(outcome.tests):
            return False
        now = {test["id"]: _ending(test) for test in outcome.tests}
        if not self.tests <= now.keys():
            return False
        steady = (t for t in result.tests if t["id"] in self.tests and t["status"] != "flaky")
        return self.runs > 0 or all(now[test["id"]] == _ending(test) for test in steady)

    def added(self, outcome: Outcome, result: Result) -> Tests:
        """Return a cell's tests with one more run counted for these."""
        times = len(result.attempts)
        own = tuple(test for test in outcome.tests if test["id"] in self.tests)
        before = {test["id"]: int(test.get("runs", times)) for test in result.tests}
        return tuple(
            test | {"runs": str(before[test["id"]] + 1), "failed": test.get("failed", "0")}
            if test["id"] in self.tests
            else test
            for test in join_runs([(result.tests, times), (own, 1)])
        )


def partial_runs(result: Result, cells: Iterable[Result]) -> PartialRuns | None:
    """Choose the tests of a cell that fail in any of `cells`; None if it is to run whole."""
    suite = Suite(result)
    if not result.tests or result.seconds <= QUICK_SECONDS or suite.fails_outside_tests:
        return None
    failing = {t["id"] for c in cells if c.case == result.case for t in failed_tests(c.tests)}
    tests = _tests_for(failing, suite)
    if not tests or len(tests) == len(result.tests):
        return None
    return PartialRuns(tests, QUICK_SECONDS + result.seconds * len(tests) / len(result.tests))


def _tests_for(names: Collection[str], suite: Suite) -> frozenset[str]:
    """Return the tests with these names. For a file that fails elsewhere, one of its tests does."""
    found = (name if name in suite.statuses else suite.first_test_in(name) for name in names)
    return frozenset(filter(None, found))


def _ending(test: dict[str, str]) -> str:
    status = test["status"]
    return signature_of_test(test["message"], status) if status in FAILING else status
