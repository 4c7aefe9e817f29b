"""`matrix run --against`, on real runs."""

import json
import subprocess

import pytest

import torch_matrix
from tests.report.samples import H100, cell, run_of
from tests.support.fixtures import SITE
from torch_matrix.store.folder import write_run

SUITE = """\
import os, unittest

class Tests(unittest.TestCase):
    def test_known(self):
        raise KeyError("known")

    def test_other(self):
        assert not os.path.exists("BREAK"), "broken"
"""
COMMAND = ["python", "-m", "unittest"]


@pytest.fixture
def run(project, plain, monkeypatch):
    for variable in SITE.items():
        monkeypatch.setenv(*variable)
    monkeypatch.chdir(project.folder)
    project.matrix(plain)
    project.write("test_it.py", SUITE)
    return torch_matrix.run


def test_only_a_new_failure_fails_the_run(project, run):
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for words in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        subprocess.run([*git, *words], check=True, capture_output=True)
    first = run(command=COMMAND, out="base")
    commit = subprocess.check_output([*git, "rev-parse", "HEAD"], text=True).strip()
    assert (first.exit_status, json.loads(first.report("json"))["commits"]) == (1, [commit])
    assert run(command=COMMAND, against="base").exit_status == 0

    project.write("BREAK", "")
    project.write("test_it.py", SUITE + "\n")
    shown = project.call("run", "--against", "base", "--", *COMMAND, status=1).stdout.splitlines()
    assert shown[:3] == [
        "Newly broken: 1 test. 1 known failure does not count.",
        "  test_it.Tests.test_other in plain (passed before)",
        "    test_it.py:8: AssertionError: broken",
    ]
    assert (
        shown[-1] == shown[0] and shown[0] in (project.folder / "reports/report.html").read_text()
    )
    assert f"{commit[:7]} with changes" in torch_matrix.load("reports").report("svg")


def test_a_wrong_baseline_is_refused_before_anything_runs(project, run):
    run(command=["true"], out="base")
    for against, cause in (("base", "nothing in common"), ("reports/.", "writes to")):
        with pytest.raises(torch_matrix.InputError, match=cause):
            run(command=COMMAND, against=against)
    assert not (project.folder / "reports").exists()


def test_a_machine_that_lost_its_gpu_does_not_pass_on_the_cpu(project, run, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    cells = [cell(env="plain", case="true", gpu=gpu) for gpu in ("cpu", H100)]
    write_run(project.folder / "base", run_of(*cells))
    with pytest.raises(torch_matrix.MatrixError, match="no GPU was found"):
        run(command=["true"], against="base")
    assert run(command=["true"], against="base", gpu="none").exit_status == 0


def test_a_selection_is_judged_by_its_own_cells(project, plain, run):
    project.matrix(plain)
    run(command=["true"], out="base")
    project.matrix(plain, plain | {"name": "added", "env": {"A": "1"}})
    assert run(command=["true"], against="base", shard="2/2").exit_status == 0
    results = run(command=["true"], against="base", env="plain")
    assert [result.env for result in results.cells] == ["plain"]


def test_what_was_flaky_runs_again_until_it_passes(project, plain, run, tmp_path):
    """The script passes in every third run."""
    project.matrix(plain | {"env": {"MARKS": str(tmp_path / "marks")}})
    (tmp_path / "marks").mkdir()
    project.case(
        "unsteady",
        """
        import os, tempfile
        tempfile.mkstemp(dir=os.environ["MARKS"])
        assert len(os.listdir(os.environ["MARKS"])) % 3 == 0
        """,
    )
    assert run(out="base", repeat=3).cells[0].status == "flaky"
    results = run(against="base")
    assert (results.exit_status, results.cells[0].attempts) == (0, ("fail", "fail", "pass"))
