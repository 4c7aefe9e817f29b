"""Splits the cells of a test suite by error, so that each failure is explained on its own.

A view is a copy of a cell that speaks for some of its tests: it has their status, error and
attempts, and the cell's place.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

from torch_matrix.analysis.error_text import signature
from torch_matrix.model.result import FAILING, Result, Status, Test, failed_tests

#: How unittest names a failure outside any test: `setUpClass (module.Class)`.
_FIXTURE = re.compile(r"setUp(?:Class|Module) \((.+)\)")
#: No count in a stored report makes a view longer than this.
_MAX_ATTEMPTS = 10_000


class TestOutcome(NamedTuple):
    """How one test ended in one cell, over all the runs of that cell."""

    status: Status
    signature: str
    runs: int
    failed: int
    expected: bool = False


@dataclass(frozen=True)
class CellSeries:
    """Holds cells, or views of them, that can be compared with each other."""

    cells: list[Result]
    #: The tests that the views speak for; none where they speak for the whole cell.
    tests: tuple[str, ...] = ()


@lru_cache(maxsize=1 << 16)
def signature_of_test(message: str, status: str) -> str:
    return signature(message.strip()) or status


class Suite:
    """Looks up the tests of one measured cell."""

    def __init__(self, cell: Result) -> None:
        self.cell = cell
        self.failures: dict[str, TestOutcome] = {}
        self.messages: dict[str, str] = {}
        self._locations: dict[str, str] = {}
        failed = failed_tests(cell.tests)
        for test in failed:
            self._add_failure(test, is_alone=len(failed) == 1)
        # A run that timed out may not have reached a test.
        runs = len(cell.attempts) - cell.attempts.count("timeout")
        self._pass = TestOutcome("pass", "", max(runs, 1), 0)

    def _add_failure(self, test: Test, is_alone: bool) -> None:
        cell, name = self.cell, test["id"]
        status, message = test["status"], test["message"]
        mark = signature_of_test(message, status)
        ended_the_cell = status == "crash" and test is cell.tests[-1] and name in cell.message
        if ended_the_cell and cell.status in ("crash", "timeout"):
            # Only the cell knows whether a signal or the deadline ended it.
            status, message, mark = cell.status, cell.message, cell.signature or mark
        runs, failed = _counts(test, cell, is_alone)
        if not failed:
            return
        if failed < runs:
            status = "flaky"
        elif status == "flaky":  # It failed every time, in different ways.
            status = "fail"
        expected = is_expected(test, cell)
        self.failures[name] = TestOutcome(status, mark, runs, failed, expected)
        self.messages[name] = message
        self._locations[name] = test.get("location", "")

    @cached_property
    def statuses(self) -> dict[str, Status]:
        return {test["id"]: test["status"] for test in self.cell.tests}

    @cached_property
    def _own_runs(self) -> dict[str, int]:
        """Return how often each test ran that was also repeated without the others."""
        counted = (test for test in self.cell.tests if "runs" in test)
        return {test["id"]: _counts(test, self.cell, is_alone=False)[0] for test in counted}

    @cached_property
    def _sorted_ids(self) -> list[str]:
        return sorted(self.statuses)

    @property
    def fails_outside_tests(self) -> bool:
        """Return whether the cell has a failure that none of its tests accounts for."""
        status = self.cell.status
        if status in ("fail", "flaky"):
            return not self.failures
        own = {outcome.status for outcome in self.failures.values()}
        return status in FAILING and status not in own and "flaky" not in own

    def outcome(self, name: str) -> TestOutcome | None:
        """Return how a test ended, or None if it was skipped or is not in this cell."""
        if name in self.failures:
            return self.failures[name]
        if name not in self.statuses:
            name = self.first_test_in(name)
        elif self.statuses[name] != "pass":
            return None
        if not name:
            return None
        return self._pass._replace(runs=max(self._pass.runs, self._own_runs.get(name, 0)))

    def first_test_in(self, name: str) -> str:
        """Return a test of the file, folder or class `name`, and "" if none is here.

        Such a name is listed only where it could not be loaded, so this is how it passes.
        """
        if fixture := _FIXTURE.fullmatch(name):
            starts = [f"{fixture[1]}."]
        else:
            starts = [f"{name}::", f"{name}/"]
        ids = self._sorted_ids
        for start in starts:
            position = bisect_left(ids, start)
            if position < len(ids) and ids[position].startswith(start):
                return ids[position]
        return ""

    def view(self, name: str, outcome: TestOutcome) -> Result:
        failure: Status = "fail" if outcome.status == "flaky" else outcome.status
        attempts: list[Status] = ["pass"] * outcome.runs
        attempts[: outcome.failed] = [failure] * outcome.failed
        return replace(
            self.cell,
            status=outcome.status,
            message=self.messages.get(name, ""),
            signature=outcome.signature,
            location=self._locations.get(name, ""),
            attempts=tuple(attempts),
            expectation="still_broken" if outcome.expected else "",
            tests=(),
        )

    def view_of_start(self) -> Result:
        """Return the cell as a pass, for comparison with cells that could start no test."""
        return self.view("", self._pass)


def is_judged_by_tests(cell: Result) -> bool:
    """Return whether a cell ran tests, and has no failure beyond theirs."""
    return bool(cell.tests) and not Suite(cell).fails_outside_tests


def shown_tests(cell: Result) -> tuple[Test, ...]:
    """Return a cell's tests. In a skipped cell, such as one that used no GPU, none is a pass."""
    if cell.status != "skipped":
        return cell.tests
    skipped: Test = {"id": "", "status": "skipped", "message": cell.message}
    return tuple(skipped | {"id": t["id"]} if t["status"] == "pass" else t for t in cell.tests)


def is_expected(test: Test, cell: Result) -> bool:
    """Return whether the case's `expect` covers a failing test."""
    return test.get("expected") == "yes" or cell.expectation == "still_broken"


def _counts(test: Test, cell: Result, is_alone: bool) -> tuple[int, int]:
    """Return how often a failing test ran, and how often it failed."""
    runs, failed = test.get("runs", ""), test.get("failed", "")
    if runs.isdecimal() and failed.isdecimal() and int(failed) <= int(runs) <= _MAX_ATTEMPTS:
        return int(runs), int(failed)
    # Without counts, the cell's attempts speak for its only failure, and its passes for any.
    passes = cell.attempts.count("pass")
    failures = max(len(cell.attempts) - passes, 1) if is_alone else 1
    if "flaky" in (test["status"], cell.status):
        passes = max(passes, 1)
    return failures + passes, failures


def series_of(cells: list[Result]) -> Iterator[CellSeries]:
    """Split the measured cells of one case into series, each with failures to explain."""
    if not any(cell.tests for cell in cells):
        yield CellSeries(cells)
    elif any(cell.status in FAILING for cell in cells):
        suites = [Suite(cell) for cell in cells]
        yield from _outside_tests(suites)
        yield from _by_error(suites)


def _outside_tests(suites: list[Suite]) -> Iterator[CellSeries]:
    """Yield the series of the cells that fail before their tests, and of those that fail after."""
    before = [s.cell if not s.cell.tests else s.view_of_start() for s in suites]
    yield CellSeries(before)
    after = (s for s in suites if s.cell.tests)
    yield CellSeries([s.cell for s in after if s.fails_outside_tests or s.cell.status == "pass"])


def _by_error(suites: list[Suite]) -> Iterator[CellSeries]:
    """Yield a series for each set of tests that end alike in every cell, the largest first."""
    alike: dict[tuple[TestOutcome | None, ...], list[str]] = {}
    for name in dict.fromkeys(name for suite in suites for name in suite.failures):
        alike.setdefault(tuple(suite.outcome(name) for suite in suites), []).append(name)
    for outcomes, names in sorted(alike.items(), key=lambda item: -len(item[1])):
        pairs = zip(suites, outcomes, strict=True)
        yield CellSeries([suite.view(names[0], own) for suite, own in pairs if own], tuple(names))
