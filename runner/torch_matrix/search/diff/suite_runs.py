"""How each test of a suite ends over several runs, and which tests tell two sides apart."""

from collections.abc import Sequence

from torch_matrix.analysis.endings import NOT_RUN, PASSED, state_of
from torch_matrix.analysis.suites import Suite
from torch_matrix.model.result import Result


class SuiteRuns:
    """Holds the runs of one suite in one environment."""

    def __init__(self, results: Sequence[Result]) -> None:
        self.suites = [Suite(result) for result in results]
        #: The tests that fail in any run.
        self.failing = list(dict.fromkeys(name for suite in self.suites for name in suite.failures))

    def states(self, name: str) -> list[str]:
        return [state_of(suite, name) for suite in self.suites]

    def failures(self, name: str) -> int:
        return sum(name in suite.failures for suite in self.suites)

    def is_flaky(self, name: str) -> bool:
        return self.failures(name) > 0 and PASSED in self.states(name)

    def message(self, name: str) -> str:
        return next((suite.messages[name] for suite in self.suites if name in suite.messages), "")

    def status(self, name: str) -> str:
        """Return a test's status over all the runs; `not_run` if none has it."""
        if self.is_flaky(name):
            return "flaky"
        outcomes = [outcome for suite in self.suites if (outcome := suite.outcome(name))]
        return outcomes[0].status if outcomes else self.suites[0].statuses.get(name, "not_run")

    @property
    def passing(self) -> list[str]:
        """Return the tests that pass in every run."""
        first, *rest = (suite.statuses for suite in self.suites)
        passed = (name for name, status in first.items() if status == PASSED)
        return [name for name in passed if all(other.get(name) == PASSED for other in rest)]


def tests_apart(a: SuiteRuns, b: SuiteRuns) -> list[str]:
    """Return the tests that always fail on one side, and never so on the other.

    Those that ran on both sides come first.
    """
    names = [name for name in dict.fromkeys(a.failing + b.failing) if _is_apart(a, b, name)]
    return sorted(names, key=lambda name: NOT_RUN in a.states(name) + b.states(name))


def _is_apart(a: SuiteRuns, b: SuiteRuns, name: str) -> bool:
    if any(0 < side.failures(name) < len(side.suites) for side in (a, b)):
        return False
    if not a.failures(name) or not b.failures(name):
        return True
    # An error that changes from run to run would differ between any two sides.
    ours, theirs = set(a.states(name)), set(b.states(name))
    return len(ours) == len(theirs) == 1 and ours != theirs


def flaky_tests(a: SuiteRuns, b: SuiteRuns) -> list[str]:
    """Return the tests that both sides run and that are flaky on either, the most unlike first."""

    def unlikeness(name: str) -> tuple[bool, float]:
        gap = a.failures(name) / len(a.suites) - b.failures(name) / len(b.suites)
        return a.is_flaky(name) != b.is_flaky(name), abs(gap)

    names = dict.fromkeys(a.failing + b.failing)
    flaky = [name for name in names if a.is_flaky(name) or b.is_flaky(name)]
    flaky = [name for name in flaky if any(a.states(name)) and any(b.states(name))]
    return sorted(flaky, key=unlikeness, reverse=True)


def passing_on_one_side(a: SuiteRuns, b: SuiteRuns) -> list[str]:
    """Return the tests that pass on one side, and are skipped or missing on the other."""
    names = []
    for side, other in ((a, b), (b, a)):
        shared = set(other.passing)
        own = (name for name in side.passing if name not in shared)
        names += [name for name in own if set(other.states(name)) == {NOT_RUN}]
    return names
