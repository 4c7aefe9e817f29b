import csv
import io
import json
import math
import re
from xml.etree import ElementTree

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from rich.console import Console

from tests.report.samples import HOSTILE, cell, hostile_run, run_of, wide_run
from torch_matrix.model.result import STATUSES, Run
from torch_matrix.report import render
from torch_matrix.report.document import SCHEMA
from torch_matrix.report.markdown import LIMIT, escape
from torch_matrix.report.terminal import print_run
from torch_matrix.util.text import one_line

GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def terminal(run, against=None, encoding="utf-8"):
    stream = io.TextIOWrapper(io.BytesIO(), encoding=encoding)
    print_run(run, Console(file=stream, width=80, force_terminal=False), against)
    stream.seek(0)
    return stream.read()


def huge_run():
    return run_of(
        *(
            cell("fail", f"2.{env}.0", case=f"case{case}", signature=error, message=error)
            for env in range(100)
            for case, error in enumerate(f"{n}{'é' * 500}" for n in range(100))
        )
    )


def test_the_terminal_fits_80_columns_with_one_table_for_all_gpus():
    lines = terminal(wide_run()).splitlines()
    assert max(map(len, lines)) <= 80
    (row,) = (line for line in lines if line.startswith(" 2 torch1.7.1-cu102-py3.8-docker"))
    assert " ".join(row.split()[2:]) == "✗ 2 of 27 ✗ fail (yes) (yes) (no)"
    versions = re.findall(r"^ ?\d+ torch([\d.]+)", "\n".join(lines), re.MULTILINE)
    assert versions.index("1.8.1") < versions.index("1.10.2")
    assert any("* = expected to fail: still broken" in line for line in lines)


def test_the_terminal_is_bounded():
    lines = terminal(huge_run()).splitlines()
    assert len(lines) < 160 and max(map(len, lines)) <= 80
    assert "... and 70 more environments in the HTML report." in lines


@pytest.mark.parametrize("encoding", ["utf-8", "ascii", "latin-1"])
def test_the_terminal_shows_markup_as_text_in_any_encoding(encoding):
    text = terminal(hostile_run(), encoding=encoding)
    assert "[bold]" in text and "[/]" in text and not re.search("[\x00-\x09\x0b-\x1f]", text)


def test_an_unexpected_failure_does_not_hide_behind_a_known_one():
    known = cell("fail", expectation="still_broken")
    assert "| **✗ fail**, still broken |" in render(run_of(known), "md")
    overview = render(run_of(known, cell("wrong", case="b")), "md").partition("### Cases")[0]
    assert "| **✗ failing** |" in overview


@pytest.mark.parametrize("run", [Run(), run_of(cell("not_run", gpu="V100"))])
def test_with_nothing_measured_nothing_is_said_to_pass(run):
    for text in (terminal(run), render(run, "md"), render(run, "html")):
        assert "No cell was measured." in text


def test_markdown_fits_a_comment_and_says_what_it_left_out():
    run = huge_run()
    earlier = run_of(*(cell("pass", c.torch, case=c.case) for c in run.cells))
    text = render(run, "md", earlier)
    assert 50_000 < len(text.encode()) <= LIMIT
    assert "### Environments" in text and "more findings" in text and "more cases" in text
    assert text.count("<details>") == text.count("</details>") > 0


def test_markdown_tables_and_findings_keep_hostile_text_as_text():
    html = GITHUB.render(render(hostile_run(), "md"))
    assert not re.search("<(img|script|a|s|em)[ >]", html)
    assert {row.count("<td>") for row in html.split("<tr>")} == {0, 2}


@given(st.text(alphabet="ab1 _*`[]()<>&;|~\\#!-+=.:/@\n"))
def test_escaped_markdown_renders_as_it_was(text):
    (inline,) = GITHUB.parseInline(escape(text))
    assert {token.type for token in inline.children} <= {"text"}
    assert "".join(t.content for t in inline.children).replace("\u200b", "") == one_line(text)


def test_junit_fails_exactly_the_cells_that_are_not_as_expected():
    cells = [cell(status, case=status) for status in STATUSES]
    cells += [
        cell(status, case=name, expectation=name)
        for name, status in (
            ("fixed", "pass"),
            ("still_broken", "fail"),
            ("broken_otherwise", "fail"),
        )
    ]
    root = ElementTree.fromstring(render(run_of(*cells), "junit"))
    tests = {test.get("name").split()[0]: test for test in root.iter("testcase")}
    failed = {name for name, test in tests.items() if test.find("failure") is not None}
    assert failed == {c.case for c in cells if not c.as_expected}
    assert [root.get(n) for n in ("tests", "failures", "errors", "skipped")] == [
        "13",
        "7",
        "1",
        "4",
    ]
    assert tests["not_run"].find("skipped").get("message").startswith("Predicted, not measured")


def test_junit_is_well_formed_with_hostile_text():
    root = ElementTree.fromstring(render(hostile_run(), "junit").encode())
    assert "]]>" in next(root.iter("failure")).text


def test_csv_has_no_formulas_and_keeps_numbers():
    run = hostile_run()
    run.cells.append(cell(params={"shift": -1}, message=" @SUM(A1)"))
    rows = list(csv.DictReader(io.StringIO(render(run, "csv"))))
    assert len(rows) == len(run.cells)
    assert rows[0]["message"].startswith(f"'{HOSTILE[:5]}")
    assert (rows[-1]["param.shift"], rows[-1]["message"]) == ("-1", "' @SUM(A1)")


@pytest.mark.parametrize("make", [wide_run, hostile_run, Run])
def test_json_is_strict_and_follows_its_schema(make):
    run = make()
    run.cells.append(cell(values={"loss": math.nan}, params={"p": math.inf}))
    text = render(run, "json", against=run_of(cell("fail", params={"p": math.inf})))
    document = json.loads(text, parse_constant=pytest.fail)
    schema = json.loads(SCHEMA.read_text())
    jsonschema.validate(document, schema)
    assert document.keys() == schema["properties"].keys()
    assert document["cells"][0].keys() == schema["$defs"]["cell"]["properties"].keys()
    assert document["changes"]["newly_fixed"] == [{"cell": len(run.cells) - 1, "was": "fail"}]
    for finding in document["findings"]:
        assert all(document["cells"][n]["signature"] for n in finding["cells"])


def test_changes_show_in_every_format():
    earlier = run_of(cell(case="a"), cell("fail", case="b"))
    run = run_of(cell("fail", case="a"), cell(case="b"))
    texts = [terminal(run, earlier), *(render(run, f, earlier) for f in ("md", "html"))]
    assert all("1 newly broken, 1 newly fixed" in text for text in texts)
    for format in ("csv", "junit"):
        assert re.findall(r"newly_\w+", render(run, format, earlier)) == [
            "newly_broken",
            "newly_fixed",
        ]


@pytest.mark.parametrize("status", ["unavailable", "error", "skipped"])
def test_cells_that_are_no_longer_measured_are_counted_and_named(status):
    earlier = run_of(cell(case="a"), cell(case="b"), cell(case="gone"))
    run = run_of(cell(case="a"), cell(status, case="b"))
    for text in (terminal(run, earlier), *(render(run, f, earlier) for f in ("md", "html"))):
        line = " ".join(text.split())
        assert "1 cell is no longer measured. 1 cell is only in the earlier run." in line
        assert "b in torch2.1.2-docker on cpu: pass -" in line and "no change" not in line
    document = json.loads(render(run, "json", earlier))
    jsonschema.validate(document, json.loads(SCHEMA.read_text()))
    changes = document["changes"]
    assert (changes["no_longer_measured"], changes["absent"]) == ([{"cell": 1, "was": "pass"}], 1)
    assert all("no_longer_measured" in render(run, f, earlier) for f in ("csv", "junit"))
