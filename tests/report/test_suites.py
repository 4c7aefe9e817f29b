"""The tests of a suite in each format, across runs, and in the Python API."""

import csv
import io
import json
import shlex
from dataclasses import replace
from xml.etree import ElementTree

import jsonschema
import pytest

import torch_matrix
from tests.report.samples import HOSTILE, NO_NUMPY, run_of, suite, suite_run
from tests.report.test_formats import GITHUB, terminal
from torch_matrix.errors import InputError
from torch_matrix.report import FORMATS, render
from torch_matrix.report.changes import compare
from torch_matrix.report.commands import repeat_command
from torch_matrix.report.document import SCHEMA
from torch_matrix.report.markdown import LIMIT
from torch_matrix.report.merge import merge
from torch_matrix.report.sources import read_compared, read_merged
from torch_matrix.store.folder import write_run
from torch_matrix.util.redact import public_text
from torch_matrix.util.text import one_line

TOTALS = "31 tests: 5 pass everywhere, 25 fail somewhere, 1 is skipped everywhere."


def test_the_terminal_counts_tests_and_lists_the_first_that_fail():
    text = terminal(suite_run())
    rows = [line.split() for line in text.splitlines()]
    assert ["b", "torch2.2.2-numpy2.1.3", "5", "25", "1"] in rows
    assert ["t.py::array[0]", "✓", "✗", "✓", "✓"] in rows
    assert "... and 10 more tests in the HTML report." in text
    assert TOTALS in text
    assert max(map(len, text.splitlines())) <= 80


def test_markdown_has_a_row_for_each_test_that_fails_within_its_limit():
    text = render(suite_run(), "md")
    assert TOTALS in text
    assert "| t.py::array\\[23\\] | ✓ | ✗ | ✓ | ✓ |" in text
    many = run_of(suite({f"test_{n}": f"Error{n % 300}: {'é' * 200}" for n in range(1500)}))
    assert len(render(many, "md").encode()) <= LIMIT


def test_junit_has_a_testcase_for_each_test():
    root = ElementTree.fromstring(render(suite_run(), "junit"))
    assert [root.get(name) for name in ("tests", "failures", "skipped")] == ["124", "28", "4"]
    failure = root.find(".//testcase[@name='t.py::array[3] (unit on cpu)']/failure")
    assert failure.get("message") == NO_NUMPY


def test_junit_fails_a_cell_whose_tests_all_passed_before_it_crashed():
    crashed = replace(suite({"a": "pass"}), status="crash", message="killed by SIGSEGV")
    root = ElementTree.fromstring(render(run_of(crashed), "junit"))
    assert [f.get("message") for f in root.iter("failure")] == ["killed by SIGSEGV"]


def test_json_follows_the_schema_and_reads_back(tmp_path):
    run = replace(suite_run(), matrix_file="", arguments=["--torch", "2.2.2", "--", "pytest"])
    file = tmp_path / "report.json"
    file.write_text(render(run, "json", against=run_of(suite({"x": "pass"}, "2.2.2", "2.1.3"))))
    document = json.loads(file.read_text())
    jsonschema.validate(document, json.loads(SCHEMA.read_text()))
    assert len(document["findings"][0]["tests"]) == 24
    again = read_merged([file])
    assert [(c.tests, c.packages) for c in again.cells] == [
        (c.tests, c.packages) for c in run.cells
    ]
    assert repeat_command(again, again.cells[0]) == repeat_command(run, run.cells[0])
    del document["cells"][0]["tests"][0]["status"]
    file.write_text(json.dumps(document))
    with pytest.raises(InputError, match="status: Field required"):
        read_merged([file])


def test_csv_and_the_python_api_name_packages_and_tests(tmp_path):
    rows = csv.DictReader(io.StringIO(render(suite_run(), "csv")))
    assert [row["package.numpy"] for row in rows] == ["1.26.4", "2.1.3"] * 2
    write_run(tmp_path, suite_run())
    results = torch_matrix.load(tmp_path)
    assert TOTALS in repr(results)
    table = results.dataframe(tests=True)
    assert len(table) == 124
    broken = table[table.message == NO_NUMPY]
    assert set(zip(broken.torch, broken["package.numpy"], broken.status, strict=True)) == {
        ("2.2.2", "2.1.3", "fail")
    }


def test_a_tests_name_and_message_stay_text():
    run = run_of(suite({HOSTILE: HOSTILE, "b": HOSTILE}), suite({HOSTILE: "pass"}, "2.6.0"))
    assert "<img" not in GITHUB.render(render(run, "md"))
    assert "<img" not in render(run, "html")
    assert ElementTree.fromstring(render(run, "junit")).get("failures") == "2"
    assert "\x1b" not in terminal(run)


def test_tests_are_scrubbed_and_still_match_their_own_baseline(tmp_path, monkeypatch):
    monkeypatch.setenv("LOGNAME", "jdoe")
    outcomes = {f"t[/home/{name}/d]": "OSError: /home/jdoe/d" for name in ("jdoe", "rroe")}
    run = run_of(suite({"first": "Known"} | outcomes), arguments=["--", "/home/jdoe/run.sh"])
    for format in FORMATS:
        assert "jdoe" not in render(run, format)
    folder, baseline = tmp_path / "run", tmp_path / "baseline.json"
    write_run(folder, run)
    baseline.write_text(render(read_merged([folder]), "json"))
    assert len({test["id"] for test in read_merged([baseline]).cells[0].tests}) == 3
    comparison = compare(*read_compared([folder], [baseline]))
    assert (comparison.changes, comparison.tests) == ([], [])


def test_shards_merge_with_their_tests_and_their_own_commands():
    cells = suite_run().cells
    shards = [
        run_of(*own, matrix_file="", arguments=["--torch", own[0].torch, "--", "pytest"])
        for own in (cells[:2], cells[2:])
    ]
    merged = merge(shards)
    assert TOTALS in terminal(merged)
    assert repeat_command(merged, merged.cells[3]) == (
        "matrix run --torch 2.6.0 --env torch2.6.0-numpy2.1.3 --gpu none --rerun -- pytest"
    )


def test_a_known_failure_hides_no_new_one():
    before = {"known": "Known", "breaks": "pass", "heals": "Old", "moves": "A", "goes": "Old"}
    after = {"known": "Known", "breaks": "New", "heals": "pass", "moves": "B", "goes": "skipped"}
    earlier, run = run_of(suite(before)), run_of(suite(after | {"comes": "pass"}))
    comparison = compare(run, earlier)
    assert [change.kind for change in comparison.changes] == ["newly_broken"]
    assert {change.id: change.kind for change in comparison.tests} == {
        "breaks": "newly_failing",
        "heals": "fixed",
        "moves": "fails_differently",
        "goes": "gone",
        "comes": "new",
    }
    for text in (terminal(run, earlier), render(run, "md", earlier), render(run, "html", earlier)):
        assert "breaks now fails" in text
    assert "Newly failing: New" in render(run, "junit", earlier)


def test_fixing_the_first_of_two_failures_is_no_other_failure():
    earlier, run = (run_of(suite({"a": first, "b": "Known"})) for first in ("Old", "pass"))
    assert compare(run, earlier).changes == []


@pytest.mark.parametrize(("runs", "changes"), [(1, []), (20, ["fixed"])])
def test_a_flaky_test_is_not_fixed_by_one_pass(runs, changes):
    flaky = {"id": "a", "status": "flaky", "message": "Heads", "runs": "8", "failed": "4"}
    earlier = replace(suite({"a": "Heads"}), status="flaky", tests=(flaky,))
    now = suite({"a": "pass"}, attempts=("pass",) * runs)
    assert [change.kind for change in compare(run_of(now), run_of(earlier)).tests] == changes


def test_the_command_of_a_run_is_repeated_word_for_word_without_its_secrets():
    command = ["pytest", "-k", "it's not slow", "--api-key", "abcd1234efgh5678"]
    arguments = ["--torch", "2.1.2", "--", *(public_text(word, command) for word in command)]
    run = run_of(suite({"a": "Error"}), matrix_file="", arguments=arguments)
    words = shlex.split(one_line(repeat_command(run, run.cells[0])))
    assert words[words.index("--") + 1 : -1] == command[:-1]
    assert command[-1] not in words[-1]
