"""Every format gives the user's line, our pins, retries, and why a GPU's cell was skipped."""

import json
from dataclasses import replace
from xml.etree.ElementTree import fromstring

import jsonschema
import pytest

import torch_matrix
from tests.report.samples import H100, HOSTILE, cell, run_of, suite
from torch_matrix.api.results import Results
from torch_matrix.model.result import Retry
from torch_matrix.report import FORMATS
from torch_matrix.report.document import SCHEMA

UNUSED = "it never used the GPU"


def results(extra=""):
    tests = (
        {"id": "t.py::a", "status": "fail", "message": "KeyError", "location": f"lib.py:3{extra}"},
        {"id": "t.py::b", "status": "pass", "message": "", "retried": f"TimeoutError{extra}"},
    )
    run = run_of(
        cell("fail", location=f"app.py:7{extra}"),
        cell("fail", case="unit", tests=tests),
        cell(case="ddp", retries=(Retry("fail", f"port taken{extra}", f"our port{extra}"),)),
        cell("skipped", gpu=H100, message=UNUSED),
    )
    for name, info in run.environments.items():
        run.environments[name] = replace(info, added_pins={f"numpy<2{extra}": f"too old{extra}"})
    return Results(run)


@pytest.mark.parametrize("format", ["json", "md", "html", "csv", "junit", "terminal", "notebook"])
def test_every_format_has_them(format):
    shown = {"terminal": str, "notebook": Results._repr_html_}
    text = shown[format](results()) if format in shown else results().report(format)
    text = " ".join(text.split()).replace("&lt;", "<")
    for words in ("app.py:7", "numpy<2", "port taken", "our port", "t.py::b", UNUSED):
        assert words in text
    assert format == "csv" or ("lib.py:3" in text and "TimeoutError" in text)


def test_the_dataframes_have_them():
    cells, tests = results().dataframe(), results().dataframe(tests=True)
    assert set(cells.added_pins) == {"numpy<2"}
    assert (cells.location[0], cells.retries[2]) == ("app.py:7", "fail (our port): port taken")
    assert (tests.location[0], tests.retried[1]) == ("lib.py:3", "TimeoutError")


def test_they_survive_a_stored_report_and_a_merge_with_an_older_one(tmp_path):
    document = json.loads(results().report("json"))
    jsonschema.validate(document, json.loads(SCHEMA.read_text()))
    assert {finding["location"] for finding in document["findings"]} == {"app.py:7", "lib.py:3"}
    (tmp_path / "new.json").write_text(json.dumps(document))
    older = document | {"environments": [document["environments"][0] | {"added_pins": {}}]}
    (tmp_path / "old.json").write_text(json.dumps(older))
    merged = torch_matrix.load(tmp_path / "old.json", tmp_path / "new.json")
    assert json.loads(merged.report("json")) == document


@pytest.mark.parametrize("format", FORMATS)
def test_they_are_scrubbed_and_escaped(format):
    text = results(f" /home/grace/x https://me:hunter2@host/ {HOSTILE}").report(format)
    assert "grace" not in text and "hunter2" not in text and "\x1b" not in text
    assert format != "html" or "<img" not in text
    assert format != "junit" or fromstring(text.encode()).find(".//property") is not None


def test_a_cell_that_used_no_gpu_is_no_evidence_and_has_no_passing_test():
    unused = replace(suite({"t.py::a": "pass"}, gpu=H100), status="skipped", message=UNUSED)
    shown = Results(run_of(suite({"t.py::a": "KeyError: 1"}), unused))
    assert [f.sentence for f in shown.findings] == ["t.py::a fails in every cell that ran it."]
    assert list(shown.dataframe(tests=True).status) == ["fail", "skipped"]
    assert "✓" not in str(shown)
