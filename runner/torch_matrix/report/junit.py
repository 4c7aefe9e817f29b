"""A run as JUnit XML: a suite for each environment, and a testcase for each test or cell."""

from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from torch_matrix.analysis.suites import Suite, is_expected
from torch_matrix.model.result import FAILING, MEASURED, Result, Test
from torch_matrix.report.changes import TITLES
from torch_matrix.report.commands import repeat_command
from torch_matrix.report.marks import prediction_of, whole_reason
from torch_matrix.report.remarks import pins_of, say_retry
from torch_matrix.report.suite_changes import SUITE_TITLES
from torch_matrix.report.summary import Summary
from torch_matrix.util.text import plain

_COUNTERS = {"failure": "failures", "error": "errors", "skipped": "skipped"}


def render(summary: Summary) -> str:
    root = Element("testsuites", name="matrix")
    suites = {env: SubElement(root, "testsuite", name=plain(env)) for env in summary.environments}
    writer = _Testcases(summary)
    seconds = dict.fromkeys(suites, 0.0)
    for env, element in suites.items():
        for pin, reason in pins_of(summary.run, env).items():
            _add_property(element, "added_pin", f"{pin}: {reason}")
    for index, cell in enumerate(summary.run.cells):
        for retry in cell.retries:
            said = f"{cell.label} on {cell.gpu}: {say_retry(retry)}"
            _add_property(suites[cell.env], "retry", said)
        seconds[cell.env] += cell.seconds
        suites[cell.env].extend(writer.testcases(cell, summary.logs.get(index, "")))
    for env, element in suites.items():
        _count(element, seconds[env])
    _count(root, sum(seconds.values()))
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


class _Testcases:
    """Makes the testcases of cells. One fails only where its cell makes `matrix run` exit 1."""

    def __init__(self, summary: Summary) -> None:
        self._run = summary.run
        comparison = summary.comparison
        cells, tests = (comparison.changes, comparison.tests) if comparison else ([], [])
        self._cell_changes = {id(change.after): change.kind for change in cells}
        self._test_changes = {(id(change.cell), change.id): change.kind for change in tests}

    def testcases(self, cell: Result, log: str) -> list[Element]:
        """Return one for each test, and one for the cell where its tests do not say it all."""
        # In the name too, since most viewers show no properties.
        where = f"{cell.label} on {cell.gpu}{' with --cuda-on-cpu' if cell.cuda_on_cpu else ''}"
        command = repeat_command(self._run, cell)
        cases = [self._of_test(cell, test, where, command) for test in cell.tests]
        failed = [case for case in cases if case.find("failure") is not None]
        if _needs_its_own(cell, has_failure=bool(failed)):
            cases.append(self._of_cell(cell, where, command))
            if _outcome(cell)[0] not in ("", "skipped"):
                failed = cases[-1:]
        if failed and log:
            SubElement(failed[0], "system-out").text = log
        return cases

    def _of_cell(self, cell: Result, where: str, command: str) -> Element:
        case = _testcase(cell, where)
        case.set("time", f"{cell.seconds:.3f}")
        tag, message = _outcome(cell)
        if kind := self._cell_changes.get(id(cell)):
            _add_property(case, "change", kind)
            message = f"{TITLES[kind]}: {message}"
        _add_outcome(case, tag, cell.status, message, _detail(cell.message, cell.location, command))
        return case

    def _of_test(self, cell: Result, test: Test, where: str, command: str) -> Element:
        case = _testcase(cell, f"{test['id']} ({where})")
        tag, message = _outcome_of_test(test, cell)
        if kind := self._test_changes.get((id(cell), test["id"])):
            _add_property(case, "change", kind)
            message = f"{SUITE_TITLES[kind]}: {message}"
        if "retried" in test:
            _add_property(case, "retried", test["retried"])
        if tag:
            detail = _detail(test["message"], test.get("location", ""), command)
            _add_outcome(case, tag, test["status"], message, detail)
        return case


def _needs_its_own(cell: Result, has_failure: bool) -> bool:
    if not cell.tests or cell.status not in (*MEASURED, "skipped"):
        return True
    if not cell.as_expected and not has_failure:
        return True
    return cell.status in FAILING and Suite(cell).fails_outside_tests


def _testcase(cell: Result, name: str) -> Element:
    case = Element("testcase", classname=plain(cell.env), name=plain(name))
    if cell.cuda_on_cpu:
        _add_property(case, "cuda_on_cpu", "true")
    if cell.training and cell.training.stopped:
        _add_property(case, "stopped_after_steps", str(cell.training.steps))
    return case


def _detail(message: str, location: str, command: str) -> str:
    where = f"At {location}\n" if location else ""
    return f"{message}\n\n{where}Repeat: {command}"


def _add_property(owner: Element, name: str, value: str) -> None:
    properties = owner.find("properties")
    if properties is None:
        properties = Element("properties")
        owner.insert(0, properties)
    SubElement(properties, "property", name=name, value=plain(value))


def _add_outcome(case: Element, tag: str, status: str, message: str, detail: str) -> None:
    if tag:
        outcome = SubElement(case, tag, type=status, message=whole_reason(message))
        if tag != "skipped":
            outcome.text = plain(detail.lstrip())


def _outcome_of_test(test: Test, cell: Result) -> tuple[str, str]:
    """Return the tag and message. The tests of a cell that does not count are all skipped."""
    message = test["message"] or test["status"]
    if cell.status not in MEASURED:
        return "skipped", cell.message or message
    if test["status"] not in FAILING:
        return ("", "") if test["status"] == "pass" else ("skipped", message)
    if is_expected(test, cell):
        return "skipped", f"Still broken, as expected: {message}"
    return "failure", message


def _outcome(cell: Result) -> tuple[str, str]:
    """Return the tag and message of a whole cell."""
    message = cell.message or cell.status
    if cell.status == "not_run":
        return "skipped", f"Predicted, not measured. {prediction_of(cell.prediction).meaning}"
    if cell.status == "unavailable":
        return "skipped", f"The environment is unavailable: {message}"
    if cell.status in ("skipped", "error"):
        return cell.status, message
    if cell.expectation == "still_broken":
        return "skipped", f"Still broken, as expected: {message}"
    if cell.expectation == "fixed":
        return "failure", "Fixed: it was expected to fail, and passes"
    if cell.expectation == "broken_otherwise":
        return "failure", f"Broken, with another error than expected: {message}"
    return ("", "") if cell.as_expected else ("failure", message)


def _count(element: Element, seconds: float) -> None:
    tags = Counter(inner.tag for inner in element.iter())
    element.set("tests", str(tags["testcase"]))
    for tag, name in _COUNTERS.items():
        element.set(name, str(tags[tag]))
    element.set("time", f"{seconds:.3f}")
