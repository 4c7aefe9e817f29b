"""Writes the outcome of each pytest or unittest test to a file, one JSON line at a time.

A test is first written as `crash`, which stands if the process dies in it. A copy of this module is
also a pytest plugin, for a pytest that a shell script starts, so it imports none of the agent.
"""

import json
import os
import sys
from contextlib import suppress
from typing import Any, Callable, Dict, List, Optional, Sequence, Set, Tuple

FILE = "tests"
_DIED = "the process ended during this test"
_PLUGIN = "matrix-recorder"
#: pytest sets these for what a test or a worker starts.
_INNER_RUN = ("PYTEST_CURRENT_TEST", "PYTEST_XDIST_WORKER")

#: Takes a test's id, status and message. An empty status takes the test back.
Record = Callable[[str, str, str], None]


def install(path: str) -> None:
    """Record every test that this process runs from now on."""
    _record_unittest(_recorder(path), _skipped(path))
    with suppress(ImportError):
        module = __import__("_pytest.config").config
        plain_get_config = module.get_config

        def get_config(*arguments: Any, **keywords: Any) -> Any:
            config = plain_get_config(*arguments, **keywords)
            _register(config, path)
            return config

        module.get_config = get_config  # Every way of starting pytest comes through it.


def forget_outer_run() -> None:
    """Keep a cell's tests from counting as a test's own, when a test has started matrix."""
    for name in _INNER_RUN:
        os.environ.pop(name, None)


def pytest_configure(config: Any) -> None:
    scratch = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
    _register(config, os.path.join(scratch, FILE))


def _register(config: Any, path: str) -> None:
    """Record this run of pytest, unless a test started it or it reports to another process."""
    is_inner = any(name in os.environ for name in _INNER_RUN)
    if not is_inner and not config.pluginmanager.has_plugin(_PLUGIN):
        config.pluginmanager.register(_PytestPlugin(_recorder(path), _skipped(path)), _PLUGIN)


def _recorder(path: str) -> Record:
    # Tests may replace any of these with a mock.
    getpid, open_file, write, close, dumps = os.getpid, os.open, os.write, os.close, json.dumps
    pid = getpid()

    def record(test: str, status: str, message: str) -> None:
        if getpid() == pid:
            descriptor = open_file(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            write(descriptor, dumps([test, status, message[:20_000]]).encode() + b"\n")
            close(descriptor)

    return record


def write_skipped(path: str, tests: Sequence[str]) -> None:
    with open(f"{path}.skip", "w") as stream:
        json.dump(tests, stream)


def _skipped(path: str) -> Set[str]:
    with suppress(OSError), open(f"{path}.skip") as stream:
        return set(json.load(stream))
    return set()


def read(path: str) -> Optional[List[Dict[str, str]]]:
    """Return the last word on each test, or None if no test runner started."""
    if not os.path.exists(path):
        return None
    tests: Dict[str, Dict[str, str]] = {}
    with open(path, "rb") as stream, suppress(ValueError):
        for line in stream:
            test, status, message = json.loads(line.decode())
            if tests.get(test, {}).get("status") != "fail":
                tests[test] = {"id": test, "status": status, "message": message}
    return [test for test in tests.values() if test["status"]]


class _PytestPlugin:
    def __init__(self, record: Record, skipped: Set[str]) -> None:
        self._record, self._skipped = record, skipped
        self._importing: Set[str] = set()
        #: Outcomes that are written once the test's teardown is over too.
        self._pending: Dict[str, Tuple[str, str]] = {}

    def pytest_sessionstart(self) -> None:
        self._record("", "", "")

    def pytest_make_collect_report(self, collector: Any) -> None:
        if collector.nodeid.endswith(".py"):
            self._record(collector.nodeid, "crash", "the process ended as it imported this file")
            self._importing.add(collector.nodeid)

    def pytest_collectreport(self, report: Any) -> None:
        self._importing.discard(report.nodeid)
        if report.passed:
            self._record(report.nodeid, "", "")
        else:
            status = "fail" if report.failed else "skipped"
            self._record(report.nodeid or "collection", status, _reason(report))

    def pytest_collection_finish(self) -> None:
        for name in self._importing:  # Not every file gets a report.
            self._record(name, "", "")

    def pytest_collection_modifyitems(self, items: List[Any]) -> None:
        items[:] = [item for item in items if item.nodeid not in self._skipped]

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._record(nodeid, "crash", _DIED)

    def pytest_runtest_logreport(self, report: Any) -> None:
        is_subtest = hasattr(report, "context")
        if report.failed:
            self._record(report.nodeid, "fail", _reason(report))
        elif report.skipped and not is_subtest:
            self._pending[report.nodeid] = ("skipped", _reason(report))
        elif report.when == "call":
            self._pending[report.nodeid] = ("pass", "")
            for line in report.capstdout.splitlines():  # pytest shows no output of a pass.
                if "::matrix::" in line:
                    print("\n" + line, file=sys.__stdout__)
        if report.when == "teardown":
            self._record(report.nodeid, *self._pending.pop(report.nodeid, ("skipped", "not run")))

    def pytest_sessionfinish(self) -> None:
        for test, outcome in self._pending.items():
            self._record(test, *outcome)


def _reason(report: Any) -> str:
    if hasattr(report, "wasxfail"):
        return f"expected to fail: {report.wasxfail}"
    if isinstance(report.longrepr, tuple):
        return str(report.longrepr[2])
    crash = getattr(report.longrepr, "reprcrash", None)
    if crash is not None:
        return str(crash.message)
    lines = report.longreprtext.splitlines()
    errors = [line[1:].strip() for line in lines if line.startswith("E ")] or lines
    return str(errors[-1]) if errors else ""


def _record_unittest(record: Record, skipped: Set[str]) -> None:
    import unittest

    def after(method: str, action: Callable[..., None]) -> None:
        plain = getattr(unittest.TestResult, method)

        def wrapped(result: Any, *arguments: Any) -> None:
            plain(result, *arguments)
            if isinstance(result, unittest.TextTestResult):  # Not one that a test made itself.
                action(*arguments)

        setattr(unittest.TestResult, method, wrapped)

    def name(test: Any) -> str:
        return str(test.id()).replace("__main__.", "")

    def failed(test: Any, error: Any) -> None:
        if error is not None:
            text = f"{error[0].__name__}: {error[1]}"
            record(name(test), "fail", text)

    if skipped:
        plain_run = unittest.TestCase.run

        def run(test: Any, result: Any = None) -> Any:
            return result if name(test) in skipped else plain_run(test, result)

        unittest.TestCase.run = run  # type: ignore[method-assign, assignment]
    after("startTestRun", lambda: record("", "", ""))
    after("startTest", lambda test: record(name(test), "crash", _DIED))
    after("addSuccess", lambda test: record(name(test), "pass", ""))
    after("addFailure", failed)
    after("addError", failed)
    after("addSubTest", lambda test, _, error: failed(test, error))
    after(
        "addSkip", lambda test, why: record(name(getattr(test, "test_case", test)), "skipped", why)
    )
    after("addExpectedFailure", lambda test, _: record(name(test), "skipped", "expected to fail"))
    after("addUnexpectedSuccess", lambda test: record(name(test), "fail", "unexpected success"))
