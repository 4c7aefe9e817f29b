"""Repeats only the tests of a suite that decide its findings, and counts those runs for them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from torch_matrix.analysis.endings import end_alike
from torch_matrix.analysis.suites import Suite
from torch_matrix.model.cell import Cell
from torch_matrix.model.result import MEASURED, Result, failed_tests
from torch_matrix.trials.attempt import Outcome, Tests, join_runs
from torch_matrix.trials.suite_parts import errors_of, ids_other_than

#: A suite that takes no longer than this is repeated whole.
QUICK_SECONDS = 2.0


@dataclass
class PartialRuns:
    """Holds what is known about running some tests of a cell without the others."""

    tests: frozenset[str]
    #: The id and signature of each failure that whole runs of the case have had, in any cell.
    known_errors: set[tuple[str, str]]
    #: What a run takes: a guess, until there has been one.
    seconds: float
    runs: int = 0

    def cell(self, whole: Cell, result: Result, timeout: float) -> Cell:
        case = replace(whole.case, timeout=min(whole.case.timeout, timeout))
        return replace(whole, case=case, skip_tests=ids_other_than(self.tests, result.tests))

    def is_complete(self, outcome: Outcome) -> bool:
        """Return whether a run reached all these tests, and nothing but a test failed in it."""
        if outcome.status not in MEASURED or outcome.status == "timeout":
            return False
        if outcome.status != "pass" and not failed_tests(outcome.tests):
            return False
        return self.tests <= {test["id"] for test in outcome.tests if test["status"] != "skipped"}

    def ends_as(self, outcome: Outcome, result: Result) -> bool:
        """Return whether these tests end in a run as they did within the whole suite."""
        steady = self.tests - {test["id"] for test in result.tests if test["status"] == "flaky"}
        alone = replace(
            result, status=outcome.status, tests=outcome.tests, attempts=outcome.attempts
        )
        return not steady or end_alike(alone, result, steady)

    def has_no_new_error(self, outcome: Outcome) -> bool:
        return errors_of(outcome.tests) <= self.known_errors

    def leaves_out_a_failure(self, result: Result) -> bool:
        return any(test["id"] not in self.tests for test in failed_tests(result.tests))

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


def partial_runs(
    result: Result, deciding: Iterable[str], cells: Iterable[Result]
) -> PartialRuns | None:
    """Plan runs of some tests of a cell; None if it is to run whole. `cells` is the table."""
    suite = Suite(result)
    if result.seconds <= QUICK_SECONDS or suite.fails_outside_tests:
        return None
    # A file that cannot be imported elsewhere is tried through one of its tests.
    names = (name if name in suite.statuses else suite.first_test_in(name) for name in deciding)
    tests = frozenset(name for name in names if suite.statuses.get(name, "skipped") != "skipped")
    if not tests or len(tests) == len(result.tests):
        return None
    known_errors = errors_of(t for cell in cells if cell.case == result.case for t in cell.tests)
    return PartialRuns(tests, known_errors, result.seconds * len(tests) / len(result.tests))
