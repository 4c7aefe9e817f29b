"""A run folder read together with its own JSON report, which is scrubbed."""

import json
import math
from dataclasses import replace

import pytest

from tests.report.samples import cell, run_of
from torch_matrix.report import render
from torch_matrix.report.changes import compare
from torch_matrix.report.sources import read_compared, read_merged
from torch_matrix.store.folder import write_run

VALUES = ["/home/rroe/d", "/home/jdoe/d", "~/d", "https://me:pw@h.test/d", "a\rb", math.inf]


def failures(error="no file /home/alice/x for alice or jdoe"):
    fields = {"env": "e", "message": error, "signature": error}
    cells = (cell("fail", params={"p": value}, **fields) for value in VALUES)
    return run_of(*cells, settings={"e": {"interpreter": "/home/jdoe/python"}})


@pytest.fixture
def both(tmp_path, monkeypatch):
    monkeypatch.setenv("LOGNAME", "jdoe")
    folder, report = tmp_path / "run", tmp_path / "base.json"
    write_run(folder, failures())
    report.write_text(render(read_merged([folder]), "json"))
    return folder, report


@pytest.mark.parametrize("order", [1, -1])
def test_a_run_does_not_differ_from_its_own_report(both, order):
    first, second = both[::order]
    run, earlier = read_compared([first], [second])
    assert compare(run, earlier).sentence.endswith("no change, in 6 cells measured both times.")
    text = render(run, "json", earlier)
    changes = json.loads(text)["changes"]
    assert changes.pop("compared") == 6 and not any(changes.values())
    assert "jdoe" not in text and "rroe" not in text


@pytest.mark.parametrize("order", [1, -1])
def test_a_run_merged_with_its_own_report_is_that_run(both, order):
    merged = read_merged(both[::order])
    assert {c.place for c in merged.cells} == {c.place for c in failures().cells}
    assert (list(merged.environments), merged.warnings) == (["e"], [])


def test_a_report_from_a_machine_that_knew_more_names(both, monkeypatch):
    folder, report = both
    with monkeypatch.context() as patch:
        patch.setenv("LOGNAME", "alice")
        report.write_text(render(read_merged([folder]), "json"))
    assert "alice" not in report.read_text()
    assert compare(*read_compared([folder], [report])).changes == []


def test_a_cell_under_another_users_name_is_said_to_be_unmatched(tmp_path, monkeypatch):
    folder, report = tmp_path / "run", tmp_path / "base.json"
    write_run(folder, run_of(cell("fail", params={"p": "/scratch/jdoe/x"})))
    monkeypatch.setenv("LOGNAME", "jdoe")
    report.write_text(render(read_merged([folder]), "json"))
    assert compare(*read_compared([folder], [report])).compared == 1
    monkeypatch.setenv("LOGNAME", "rroe")
    assert "1 cell is only in the earlier" in compare(*read_compared([folder], [report])).sentence


def test_real_changes_still_show_whatever_the_order_of_the_cells(both, tmp_path):
    later = failures()
    later.cells[0] = replace(later.cells[0], signature="no disk for jdoe")
    later.cells.reverse()
    write_run(tmp_path / "later", later)
    [change] = compare(*read_compared([tmp_path / "later"], [both[1]])).changes
    assert (change.kind, change.before.params) == ("fails_differently", {"p": VALUES[0]})
