"""Lets a bisect follow one test of a suite, whatever the other tests do."""

from dataclasses import replace

from torch_matrix.analysis.suites import Suite
from torch_matrix.errors import InputError
from torch_matrix.model.result import FAILING, MEASURED, Result, failed_tests
from torch_matrix.plan.case_rules import is_test_named
from torch_matrix.spec.document import suggest


def find_test(pattern: str, good: Result, bad: Result) -> str:
    """Return the id of the test that a name or glob stands for; of several, one that changes."""
    ids = list(dict.fromkeys(test["id"] for result in (good, bad) for test in result.tests))
    found = [name for name in ids if name == pattern or is_test_named(name, [pattern])]
    if not found:
        remedy = suggest(pattern, ids) if ids else "The case runs no pytest or unittest tests."
        raise InputError(f"--test: no test matches {pattern!r}", remedy)
    return next((name for name in changed_tests(good, bad) if name in found), found[0])


def changed_tests(good: Result, bad: Result) -> list[str]:
    """Return the tests that pass in one result and fail in the other."""
    passing = [test["id"] for test in good.tests if test["status"] == "pass"]
    failing = {test["id"] for test in failed_tests(bad.tests)}
    return [name for name in passing if name in failing or name.partition("::")[0] in failing]


def result_of_test(name: str, result: Result) -> Result:
    """Return a cell's result as if it had run only this test. A file that fails fails its tests."""
    # A cell may fail before any test, as when conftest.py does not import.
    if result.status not in MEASURED or (result.status in FAILING and not result.tests):
        return result
    suite, file = Suite(result), name.partition("::")[0]
    own = file if name not in suite.statuses and file in suite.failures else name
    if outcome := suite.outcome(own):
        return suite.view(own, outcome)
    return replace(result, status="skipped", message=f"{name} did not run", attempts=())
