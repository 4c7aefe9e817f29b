"""What a release stored opens, whole, in every later one. The folders here are never rewritten."""

import json
import shutil
from pathlib import Path

import pytest

import torch_matrix
from torch_matrix.report import FORMATS

HERE = Path(__file__).parent


@pytest.fixture(params=["format-1", "format-1-suites"])
def stored(request, project):
    """The JSON report of the time; the matrix and its run are copied into the project."""
    shutil.copytree(HERE / request.param, project.folder, dirs_exist_ok=True)
    return json.loads((project.folder / "report.json").read_text())


@pytest.mark.parametrize("source", ["run", "report.json"])
def test_results_open_whole(project, stored, source):
    now = project.report(source)
    assert now["stacks"] == stored["stacks"]
    for part in ("cells", "environments"):
        for old, new in zip(stored[part], now[part], strict=True):
            assert {key: new[key] for key in old} == old
    results = torch_matrix.load(project.folder / source)
    for format in FORMATS:
        word = {"svg": "PyTorch compatibility", "badge": "failing"}.get(format, "statuses")
        assert word in results.report(format)
    assert not project.call("report", source, status=0).stderr


def test_logs_open(project, stored):
    page = project.call("report", "run", "--format", "html", status=0).stdout
    assert "Traceback (most recent call last)" in page or "short test summary info" in page


def test_the_matrix_file_gives_the_same_cells(project, stored):
    def places(cells):
        return {(c["env"], c["gpu"], c["case"], json.dumps(c["params"])) for c in cells}

    plan = json.loads(project.call("plan", "--gpu", "none", "--json", status=0).stdout)
    assert places(plan["cells"]) == places(stored["cells"])


def test_a_run_goes_on_in_an_old_folder_and_takes_none_of_its_passes(project, stored, plain):
    project.matrix(plain, cases=[{"name": "new", "run": "python -c pass"}])
    before = project.stored("run")
    assert (
        "1 run, 0 reused" in project.call("run", "--gpu", "none", "--reuse", "--out", "run").stdout
    )
    assert project.stored("run")[:-1] == before
    assert [cell["case"] for cell in project.cells("run")] == ["new"]
