"""Findings use the rows that a matrix file adds to the catalogue."""

import json

import pytest

from tests.report.samples import cell, run_of
from torch_matrix.report import render
from torch_matrix.report.merge import merge
from torch_matrix.report.sources import read_merged
from torch_matrix.report.summary import Summary

NO_KERNEL = "RuntimeError: CUDA error: no kernel image is available"
HEADER = "torch,variant,default,sass,pythons\n"
#: A build that the shipped catalogue lacks, which makes it the nearest that runs on sm_86.
WHEELS = HEADER + "1.6.0,cu110,,8.0,3.8\n"


def failing_run(**fields):
    failed = cell("fail", "1.6.0", gpu="sm_86", cuda="10.2", message=NO_KERNEL)
    return run_of(failed, **fields)


def remedy(run):
    return json.loads(render(run, "json"))["findings"][0]["explanation"]["remedy"]


def test_an_explanation_offers_a_build_from_the_users_rows():
    assert "1.6.0+cu110" not in remedy(failing_run())
    assert "1.6.0+cu110" in remedy(failing_run(catalog={"wheels.csv": WHEELS}))


def test_a_merge_and_its_report_keep_the_rows_of_every_run(tmp_path):
    other = {"wheels.csv": HEADER + "9.0.0,cu130,yes,9.0,3.13\n"}
    first = failing_run(catalog={"wheels.csv": WHEELS})
    merged = merge([first, run_of(cell(), catalog=other), first])
    (tmp_path / "all.json").write_text(render(merged, "json"))
    again = read_merged([tmp_path / "all.json"])
    assert (again.catalog, again.warnings) == (merged.catalog, [])
    assert Summary(again).published_builds("9.0.0") == [("13.0", "3.13")]
    assert "1.6.0+cu110" in remedy(again)


def test_the_rows_are_scrubbed():
    tables = {"wheels.csv": "torch,variant,note\n1.6.0,cu110,built in /home/jdoe/src\n"}
    assert "built in ~/src" in render(failing_run(catalog=tables), "json")


@pytest.mark.parametrize(
    "tables",
    [
        None,
        ["wheels.csv"],
        {"wheels.csv": 3},
        {"wheels.csv": "torch\nnot a version\n"},
        {"wheels.csv": "colour\nred\n"},
        {"/elsewhere/wheels.csv": WHEELS},
    ],
)
def test_damaged_rows_in_a_report_give_a_warning(tmp_path, tables):
    document = json.loads(render(failing_run(), "json")) | {"catalog": tables}
    (tmp_path / "theirs.json").write_text(json.dumps(document))
    run = read_merged([tmp_path / "theirs.json"])
    assert "are damaged" in run.warnings[0]
    assert remedy(run) == remedy(failing_run())


def test_the_rows_go_from_a_matrix_file_to_its_findings(project, plain):
    project.write("rows/wheels.csv", WHEELS)
    project.case("a", f"raise RuntimeError({NO_KERNEL!r})")
    project.matrix(plain, catalog="rows")
    project.call("run", "--gpu", "none", status=1)
    (project.folder / "rows/wheels.csv").unlink()
    project.call("report", "reports", "--output", "stored.json", status=0)
    assert project.report("stored.json") == project.report()
    for source in ("reports", "stored.json"):
        summary = Summary(read_merged([project.folder / source]))
        assert ("11.0", "3.8") in summary.published_builds("1.6.0")
