"""Reports the outcome of each pytest or unittest test, unless a test itself started that run."""

import os
import sys

from . import events, gpu

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Dict, List, Optional, Set

#: Set while tests run, for the processes that they start, such as xdist's workers.
INSIDE_VARIABLE = "MATRIX_IN_TESTS"
_PLUGIN = "matrix-recorder"


class _Run:
    """The outermost run of tests in this process."""

    #: What reports it: pytest's plug-in, or unittest's result.
    owner: "Any" = None
    pid = 0
    #: A run in a process above this one had begun when this one started.
    is_inherited = INSIDE_VARIABLE in os.environ


def are_running() -> bool:
    return _Run.owner is not None or _Run.is_inherited


def forget_outer_run() -> None:
    """Keep a cell's tests from counting as a test's own, where a test has started matrix."""
    _Run.owner, _Run.is_inherited = None, False
    for name in (INSIDE_VARIABLE, "PYTEST_CURRENT_TEST", "PYTEST_XDIST_WORKER"):
        os.environ.pop(name, None)


def _begin(owner: "Any") -> None:
    if not are_running():
        _Run.owner, _Run.pid = owner, os.getpid()
        os.environ[INSIDE_VARIABLE] = "1"


def _end(owner: "Any") -> None:
    if _Run.owner is owner:
        _Run.owner = None
        os.environ.pop(INSIDE_VARIABLE, None)


def _send(owner: "Any", event: events.Event, getpid: "Callable[[], int]" = os.getpid) -> None:
    if _Run.owner is owner and getpid() == _Run.pid:
        events.send(event)


def _about(error: "Optional[BaseException]") -> "Dict[str, Any]":
    """Return the fields of `TestChanged` that come from a test's exception."""
    from .ending import location_of

    if error is None:
        return {}
    error = error.__cause__ or error if type(error).__name__ == "CollectError" else error
    return {"location": location_of(error), "refused_gpu": gpu.is_refusal(error)}


def watch_pytest(config_module: "Any") -> None:
    plain_get_config = config_module.get_config

    def get_config(*arguments: "Any", **keywords: "Any") -> "Any":
        config = plain_get_config(*arguments, **keywords)
        config.pluginmanager.register(_PytestPlugin(), _PLUGIN)
        return config

    config_module.get_config = get_config  # Every way of starting pytest comes through it.


class _PytestPlugin:
    def __init__(self) -> None:
        self._importing: Set[str] = set()
        #: Outcomes that are sent once the test's teardown is over too.
        self._pending: Dict[str, events.TestChanged] = {}
        self._skips = False

    def _record(self, test: str, status: str, message: str = "", **details: "Any") -> None:
        _send(self, events.TestChanged(test, status, message, **details))

    def pytest_configure(self, config: "Any") -> None:
        _begin(self)  # Before xdist starts its workers.
        self._skips = _Run.owner is self or hasattr(config, "workerinput")

    def pytest_unconfigure(self) -> None:
        _end(self)

    def pytest_sessionstart(self) -> None:
        _send(self, events.TestsStarted("pytest"))

    def pytest_make_collect_report(self, collector: "Any") -> None:
        if collector.nodeid.endswith(".py"):
            self._record(collector.nodeid, "running", "the process ended as it imported this file")
            self._importing.add(collector.nodeid)

    def pytest_exception_interact(self, call: "Any", report: "Any") -> None:
        if report.when == "collect":
            report.matrix_error = _about(call.excinfo.value)

    def pytest_collectreport(self, report: "Any") -> None:
        self._importing.discard(report.nodeid)
        if report.passed:
            self._record(report.nodeid, "")
        else:
            name, details = report.nodeid or "collection", getattr(report, "matrix_error", {})
            self._record(name, "fail" if report.failed else "skipped", _reason(report), **details)

    def pytest_collection_finish(self) -> None:
        for name in self._importing:  # Not every file gets a report.
            self._record(name, "")

    def pytest_collection_modifyitems(self, items: "List[Any]") -> None:
        if self._skips:
            skipped = set(events.settings.skip_tests)
            items[:] = [item for item in items if item.nodeid not in skipped]

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._record(nodeid, "running")
        self._pending[nodeid] = events.TestChanged(nodeid, "")  # As after `pytest.exit`.

    def pytest_runtest_makereport(self, call: "Any") -> "Any":
        outcome = yield
        if call.excinfo is not None:  # xdist sends a report's attributes along with it.
            outcome.get_result().matrix_error = _about(call.excinfo.value)

    vars(pytest_runtest_makereport).update(pytest_impl={"hookwrapper": True})  # As hookimpl does.

    def pytest_runtest_logreport(self, report: "Any") -> None:
        test, is_subtest = report.nodeid, hasattr(report, "context")
        if report.failed or report.outcome == "rerun":
            self._record(test, "fail", _reason(report), **getattr(report, "matrix_error", {}))
        elif report.skipped and not is_subtest:
            self._pending[test] = events.TestChanged(test, "skipped", _reason(report))
        elif report.when == "call":
            self._pending[test] = events.TestChanged(test, "pass")
            for line in report.capstdout.splitlines() if _Run.owner is self else ():
                if "::matrix::" in line:  # pytest shows no output of a pass.
                    print("\n" + line, file=sys.__stdout__)
        if report.when == "teardown" and test in self._pending:
            _send(self, self._pending.pop(test))

    def pytest_sessionfinish(self) -> None:
        for event in self._pending.values():
            _send(self, event)


def _reason(report: "Any") -> str:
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


def watch_unittest(unittest: "Any") -> None:
    def after(method: str, action: "Callable[..., Optional[events.Event]]") -> None:
        plain = getattr(unittest.TestResult, method)

        def wrapped(result: "Any", *arguments: "Any") -> None:
            plain(result, *arguments)
            if method == "startTestRun" and isinstance(result, unittest.TextTestResult):
                _begin(result)
            event = action(*arguments) if _Run.owner is result else None
            if event is not None:
                _send(result, event)
            if method == "stopTestRun":
                _end(result)

        setattr(unittest.TestResult, method, wrapped)

    def name(test: "Any") -> str:
        return str(getattr(test, "test_case", test).id()).replace("__main__.", "")

    def changed(test: "Any", status: str, message: str = "") -> events.Event:
        return events.TestChanged(name(test), status, str(message))

    def failed(test: "Any", error: "Any") -> "Optional[events.Event]":
        if error is None:
            return None
        text = f"{error[0].__name__}: {error[1]}"
        return events.TestChanged(name(test), "fail", text, **_about(error[1]))

    if events.settings.skip_tests:
        plain_run, skipped = unittest.TestCase.run, set(events.settings.skip_tests)

        def run(test: "Any", result: "Any" = None) -> "Any":
            return result if name(test) in skipped else plain_run(test, result)

        unittest.TestCase.run = run
    after("startTestRun", lambda: events.TestsStarted("unittest"))
    after("stopTestRun", lambda: None)
    after("startTest", lambda test: changed(test, "running"))
    after("addSuccess", lambda test: changed(test, "pass"))
    after("addFailure", failed)
    after("addError", failed)
    after("addSubTest", lambda test, _, error: failed(test, error))
    after("addSkip", lambda test, why: changed(test, "skipped", why))
    after("addExpectedFailure", lambda test, _: changed(test, "skipped", "expected to fail"))
    after("addUnexpectedSuccess", lambda test: changed(test, "fail", "unexpected success"))
