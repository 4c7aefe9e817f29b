"""`torch_matrix`, called in process."""

import json
import logging
import subprocess
import sys

import psutil
import pytest

import torch_matrix
from tests.support.index import Index
from torch_matrix.search.subjects import choose_cases, subjects_of
from torch_matrix.search.trials import Trials
from torch_matrix.workspace import Workspace


@pytest.fixture(autouse=True)
def in_project(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    for name, value in project.variables.items():
        monkeypatch.setenv(name, value)


def test_run_and_load_give_the_same_table(project, plain, capsys):
    project.matrix(plain)
    project.case("fine", "print('::matrix::value loss=0.5')")
    project.case("broken", "raise ValueError('<script>no good</script>')")
    results = torch_matrix.run("matrix.yaml", gpu="none", out="out", repeat=1)
    assert {c.case: c.status for c in results.cells} == {"broken": "fail", "fine": "pass"}
    assert (results.exit_status, results.ran, results.reused) == (1, 2, 0)
    assert results.page.is_file() and "no good" in results.findings[0].signature
    assert capsys.readouterr() == ("", "")

    loaded = torch_matrix.load("out")
    assert (loaded.cells, loaded.exit_status) == (results.cells, 1)
    assert loaded.dataframe().set_index("case").loc["fine", "value.loss"] == 0.5
    assert json.loads(loaded.report("json")) == project.report("out")
    assert "broken" in str(loaded) and repr(loaded) == "<Results: 2 cells: 1 pass, 1 fail.>"
    page = loaded._repr_html_()
    assert "<table>" in page and "no good" in page and "<script>" not in page

    again = torch_matrix.run(out="out", gpu="none", case="fine", reuse=True)
    assert (again.exit_status, again.ran, again.reused) == (0, 0, 1)


def test_a_second_call_sees_an_edit(project, plain):
    project.matrix(plain)
    project.case("uses", "import sys; sys.path.append('..'); import lib; assert lib.SIZE == 1")
    for size, status in ((1, "pass"), (2, "fail")):
        project.write("lib.py", f"SIZE = {size}")
        assert torch_matrix.run(gpu="none").cells[0].status == status


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: torch_matrix.run("absent.yaml"), "absent.yaml does not exist"),
        (lambda: torch_matrix.run(jobs=0), "jobs cannot be 0"),
        (lambda: torch_matrix.run(isolation="new"), "auto or fresh"),
        (lambda: torch_matrix.load(), "nothing to load"),
        (lambda: torch_matrix.diff("a"), "two environments"),
        (lambda: torch_matrix.diff("a", "b"), "no matrix.yaml"),
    ],
)
def test_bad_input_raises(call, words):
    with pytest.raises(torch_matrix.InputError, match=words):
        call()


def test_diff_lists_its_cause_first(project, plain):
    variables = {"OMP_NUM_THREADS": "1", "ZONE": "off"}
    project.matrix(plain, plain | {"name": "other", "env": variables})
    project.case("zone", "import os; assert 'ZONE' not in os.environ")
    result = torch_matrix.diff("plain", "other", gpu="none")
    assert (result.matters, result.confirmed, result.causes) == (True, True, ["ZONE"])
    assert [d.name for d in result.differences] == ["ZONE", "OMP_NUM_THREADS"]
    assert [outcome.status for outcome in result.cells[0].outcomes] == ["pass", "fail"]
    text = str(result)
    assert text.index("Causes") < text.index("  ZONE ") < text.index("Other differences")


def test_bisect_returns_the_two_releases(project, monkeypatch, tmp_path):
    index = Index()
    for release in ("2.1.0", "2.1.1", "2.1.2"):
        index.add_torch(release, "12.1")
    monkeypatch.setenv("UV_DEFAULT_INDEX", index.url)
    monkeypatch.setenv("MATRIX_CACHE_DIR", str(tmp_path / "cache"))
    script = project.case("late", "import torch; assert torch.__version__ < '2.1.2'")
    python = "{}.{}".format(*sys.version_info)
    found = torch_matrix.bisect(script, good="2.1.0", bad="2.1.2", backend="local", python=python)
    assert (found.good, found.bad, found.confirmed) == ("2.1.1", "2.1.2", True)
    assert [release.counts_as for release in found.releases] == ["good", "good", "bad"]


def test_trials_share_one_agent_until_the_workspace_closes(project, plain):
    project.matrix(plain)
    project.case("parent", "import os; print(os.getppid())")
    with Workspace(None) as workspace:
        env, trials = workspace.environment("plain"), Trials(workspace, "trials")
        (subject,) = subjects_of(workspace, choose_cases(workspace, []), {"local"}, "none")
        (agent,) = {run([subject.cell(env)])[0].read_log() for run in (trials.first, trials.again)}
        assert psutil.pid_exists(int(agent))
    assert not psutil.pid_exists(int(agent))


def test_commands_are_logged_without_secrets(project, plain, caplog, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_0123456789abcdef")
    project.matrix(plain)
    project.case("fine", "pass")
    with caplog.at_level(logging.DEBUG, "torch_matrix"):
        torch_matrix.run(gpu="none")
        subprocess.run(["true", "hf_0123456789abcdef"], check=True)
    assert f"$ {sys.executable} -c" in caplog.text
    assert "$ true ***" in caplog.text


def test_every_public_name_is_documented():
    for name in torch_matrix.__all__:
        assert getattr(torch_matrix, name).__doc__, name
