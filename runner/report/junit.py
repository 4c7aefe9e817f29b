"""A run as JUnit XML: a suite for each environment, a test for each cell."""

from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from runner.model.result import Result
from runner.report.changes import TITLES
from runner.report.commands import repeat_command
from runner.report.marks import prediction_of, whole_reason
from runner.report.summary import Summary
from runner.util.text import plain

_COUNTERS = {"failure": "failures", "error": "errors", "skipped": "skipped"}


def render(summary: Summary) -> str:
    root = Element("testsuites", name="matrix")
    suites = {env: SubElement(root, "testsuite", name=plain(env)) for env in summary.environments}
    changes = summary.comparison.changes if summary.comparison else []
    changed = {id(change.after): change.kind for change in changes}
    for index, cell in enumerate(summary.run.cells):
        test = SubElement(
            suites[cell.env],
            "testcase",
            classname=plain(cell.env),
            name=plain(f"{cell.label} on {cell.gpu}"),
            time=f"{cell.seconds:.3f}",
        )
        tag, message = _outcome(cell)
        if kind := changed.get(id(cell)):
            SubElement(SubElement(test, "properties"), "property", name="change", value=kind)
            message = f"{TITLES[kind]}: {message}"
        if tag:
            outcome = SubElement(test, tag, type=cell.status, message=whole_reason(message))
            if tag != "skipped":
                command = repeat_command(summary.run, cell)
                outcome.text = plain(f"{cell.message}\n\nRepeat: {command}".lstrip())
                if index in summary.logs:
                    SubElement(test, "system-out").text = summary.logs[index]
    for element in (root, *suites.values()):
        _count(element)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _outcome(cell: Result) -> tuple[str, str]:
    """Return the tag and message. A test fails where its cell makes `matrix run` exit 1."""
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


def _count(element: Element) -> None:
    tags = Counter(inner.tag for inner in element.iter())
    element.set("tests", str(tags["testcase"]))
    for tag, name in _COUNTERS.items():
        element.set(name, str(tags[tag]))
    element.set("time", f"{sum(float(t.attrib['time']) for t in element.iter('testcase')):.3f}")
