"""Runs the user's command, and says which of its failures count against a bound."""

import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from functools import cache, partial

from torch_matrix.analysis.suites import Suite
from torch_matrix.errors import InputError, MatrixError
from torch_matrix.model.cell import Cell
from torch_matrix.model.environment import Environment
from torch_matrix.model.result import FAILING, RETRIED, Result, Test, failed_tests
from torch_matrix.search.oracle import SCREENING_RUNS, FailureOracle
from torch_matrix.search.subjects import Subject
from torch_matrix.search.trials import Trials
from torch_matrix.util.text import one_line

#: Stands in for a test's id where the command fails outside any test.
COMMAND = ""
FAILS_ON_NEWEST, FLAKY = "fails on the newest releases too", "is flaky"
#: The error of every view, since a test that fails in another way does not work either.
_FAILS = "fails"


@dataclass(frozen=True)
class Failure:
    """A test that fails steadily in some environment, and not on the newest releases."""

    test: str
    oracle: FailureOracle
    #: Returns the cell that tries the test in an environment.
    cell: Callable[[Environment], Cell]

    def describe(self, env: Environment) -> str:
        """Return the test's name and its error in an environment where it failed."""
        error = self.oracle.evidence(self.cell(env)).result.message.strip().partition("\n")[0]
        return one_line(f"{short_name(self.test)}: {error}" if self.test else error, 160)


class SuiteRuns:
    """Keeps every run of the command. `newest` is the environment of the newest releases."""

    def __init__(self, trials: Trials, subject: Subject, newest: Environment) -> None:
        self._subject, self.newest = subject, newest
        self._sampler = trials.sampler()
        self._sampler.seconds_left = math.inf  # A bound is raised on full evidence or not at all.
        self._cell = cache(self._make_cell)
        #: The tests that do not count, each with the reason.
        self.ignored: dict[str, str] = {}
        self._on_newest: dict[str, Test] | None = None
        self._seen_steady: set[str] = set()

    def run(self, env: Environment, without: Iterable[str] = ()) -> Result:
        """Run the command, unless it has run so already."""
        runs = self._sampler.of(self._cell(env, frozenset(without)))
        result = next((one for one in runs if one.status not in RETRIED), runs[-1])
        if result.status == "error":
            raise MatrixError(f"could not run {result.env}: {result.message}")
        return result

    def run_again(self, env: Environment) -> Result:
        self._sampler.add({self._cell(env, frozenset()): 1})
        return self.run(env)

    def whole(self, env: Environment) -> Result:
        """Run all tests. Where one that does not count ends the run, as with -x, leave such out."""
        result = self.run(env)
        if _ends_in_failure(result) and not self._counting(result):
            return self.run(env, without=self.ignored)
        return result

    def failure(self, env: Environment) -> Failure | None:
        """Return a failure that counts, if there is one."""
        if self._counting(self.run(env)):
            self._run_newest()
        while names := self._counting(result := self.whole(env)):
            if failure := self._steady(names[0], env, result):
                return failure
            self.ignored[names[0]] = FLAKY
        return None

    def tests_not_run(self, env: Environment) -> dict[str, str]:
        """Return the tests that pass on the newest releases and do not run here, and why."""
        result = self.whole(env)
        passed = passing(result)
        if not result.tests or env is self.newest:
            return {}
        on_newest = self._on_newest or self._tests_on_newest(without=passed)
        said = {test["id"]: test["message"] for test in result.tests}
        return {
            name: said.get(name) or said.get(name.partition("::")[0]) or "not collected"
            for name, test in on_newest.items()
            if test["status"] == "pass" and name not in passed and name not in self.ignored
        }

    def _make_cell(self, env: Environment, without: frozenset[str]) -> Cell:
        return replace(self._subject.cell(env), skip_tests=tuple(sorted(without)))

    def _counting(self, result: Result) -> list[str]:
        """Return the failures of a run that are not ignored."""
        if result.status == "pass":  # The command itself may allow a test to fail.
            return []
        suite = Suite(result)
        names = [*([COMMAND] if suite.fails_outside_tests else []), *suite.failures]
        if COMMAND in names and not result.tests:  # With nothing run, there is nothing to go by.
            return [] if self.ignored.get(COMMAND) == FLAKY else names
        return [name for name in names if _among(name, self.ignored) is None]

    def _run_newest(self) -> None:
        """Find out what fails on the newest releases too."""
        if self._on_newest is not None:
            return
        self._on_newest = self._tests_on_newest()
        result = self.run(self.newest)
        if result.status != "pass" and all(t["status"] != "pass" for t in self._on_newest.values()):
            raise InputError(
                f"nothing passes on the newest releases either ({result.env}), so the command "
                f"says nothing about bounds: {one_line(result.message, 300)}",
                "Make it pass there first, or hold torch or Python with --torch or --python.",
            )
        names = [test["id"] for test in failed_tests(self._on_newest.values())]
        names += [COMMAND] if Suite(result).fails_outside_tests else []
        self.ignored |= dict.fromkeys(names, FAILS_ON_NEWEST)

    def _tests_on_newest(self, without: Collection[str] = ()) -> dict[str, Test]:
        """Run the tests there, and go on with the rest for as long as a failure ends the run."""
        tests: dict[str, Test] = {}
        while True:
            result = self.run(self.newest, [*without, *tests])
            if result.status in RETRIED:
                raise MatrixError(f"could not run the newest releases: {result.message}")
            known = len(tests)
            tests |= {test["id"]: test for test in result.tests}
            if len(tests) == known or not _ends_in_failure(result):
                return tests

    def _steady(self, name: str, env: Environment, result: Result) -> Failure | None:
        """Follow a test if it fails every time. It runs alone where that makes no difference."""
        known = {*(test["id"] for test in result.tests), *(self._on_newest or ())}
        failure = self._follow(name, frozenset(known - {name}))
        judge = failure.oracle.judge
        if judge(failure.cell(env)) is not False or not judge(failure.cell(self.newest)):
            failure = self._follow(name, frozenset(self.ignored))
        cell = failure.cell(env)
        while set(verdicts := failure.oracle.evidence(cell).verdicts) == {False}:
            if len(verdicts) >= SCREENING_RUNS or name in self._seen_steady:
                self._seen_steady.add(name)
                return failure
            self._sampler.add({cell: 1})
        return None

    def _follow(self, name: str, without: frozenset[str]) -> Failure:
        oracle = FailureOracle(self._sampler, _FAILS, view=partial(view_of, name))
        return Failure(name, oracle, lambda env: self._cell(env, without))


def view_of(name: str, result: Result) -> Result:
    """Return a run as a failure if this test failed in it, and as a pass if nothing kept it back.

    A skipped test is such a pass. Tests that do not run are looked for once nothing fails.
    """
    if result.status in RETRIED or result.status == "pass":
        return result
    suite = Suite(result)
    failed = _among(name, suite.failures)
    if failed or (suite.fails_outside_tests and (name == COMMAND or not result.tests)):
        message = suite.messages[failed] if failed else result.message
        return replace(result, status="fail", signature=_FAILS, message=message, attempts=())
    was_reached = name == COMMAND or name in suite.statuses or suite.outcome(name)
    was_cut_short = suite.fails_outside_tests or _ends_in_failure(result)
    if was_cut_short and not was_reached:
        return replace(result, status="skipped")
    return replace(result, status="pass", attempts=())


def passing(result: Result) -> set[str]:
    return {test["id"] for test in result.tests if test["status"] == "pass"}


def short_name(test: str) -> str:
    return test.partition("::")[2] or test


def _among(name: str, names: Collection[str]) -> str | None:
    """Return the test, or else its class, file or folder, if that is among the names."""
    if name in names:
        return name
    return next((one for one in names if one and name.startswith((f"{one}::", f"{one}/"))), None)


def _ends_in_failure(result: Result) -> bool:
    return bool(result.tests) and result.tests[-1]["status"] in FAILING
