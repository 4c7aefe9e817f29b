"""Writes the outcome of each pytest or unittest test to a file, one JSON line at a time.

A test is first written as `crash`, which stands if the process dies in it.
"""

import json
import os
import sys
from contextlib import suppress
from typing import Any, Callable, Dict, List, Optional

Record = Callable[[str, str, str], None]
_DIED = "the process ended during this test"


def install(path: str) -> None:
    """Record every test that this process runs from now on."""
    pid = os.getpid()

    def record(test: str, status: str, message: str) -> None:
        if os.getpid() == pid:
            with open(path, "ab") as stream:
                stream.write(json.dumps([test, status, message[:20_000]]).encode() + b"\n")

    _record_unittest(record)
    with suppress(ImportError):
        pytest = __import__("pytest")
        plain_main = pytest.main

        def main(args: Any = None, plugins: Any = None) -> Any:
            return plain_main(args, [*(plugins or ()), _PytestPlugin(record)])

        vars(pytest)["main"] = main


def read(path: str) -> Optional[List[Dict[str, str]]]:
    """Return the last word on each test, or None if no test runner started."""
    if not os.path.exists(path):
        return None
    tests: Dict[str, Dict[str, str]] = {}
    with open(path, "rb") as stream, suppress(ValueError):
        for line in stream:
            test, status, message = json.loads(line.decode())
            if test and tests.get(test, {}).get("status") != "fail":
                tests[test] = {"id": test, "status": status, "message": message}
    return list(tests.values())


class _PytestPlugin:
    def __init__(self, record: Record) -> None:
        self._record = record
        record("", "", "")

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            status = "fail" if report.failed else "skipped"
            self._record(report.nodeid or "collection", status, _reason(report))

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._record(nodeid, "crash", _DIED)

    def pytest_runtest_logreport(self, report: Any) -> None:
        if report.failed:
            self._record(report.nodeid, "fail", _reason(report))
        elif report.skipped:
            self._record(report.nodeid, "skipped", _reason(report))
        elif report.when == "call":
            self._record(report.nodeid, "pass", "")
            for line in report.capstdout.splitlines():  # pytest shows no output of a pass.
                if "::matrix::" in line:
                    print("\n" + line, file=sys.__stdout__)


def _reason(report: Any) -> str:
    if isinstance(report.longrepr, tuple):
        return str(report.longrepr[2])
    crash = getattr(report.longrepr, "reprcrash", None)
    if crash is not None:
        return str(crash.message)
    lines = report.longreprtext.splitlines()
    errors = [line[1:].strip() for line in lines if line.startswith("E ")] or lines
    return str(errors[-1]) if errors else ""


def _record_unittest(record: Record) -> None:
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
