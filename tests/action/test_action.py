"""The GitHub Action, against a stand-in for GitHub, and under actionlint."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig

import pytest
import yaml

from tests.report.samples import cell, run_of, suite
from tests.support.github_actions import ACTION, ROOT, TOKEN, GitHub, Job
from torch_matrix.cli.action import steps
from torch_matrix.errors import InputError
from torch_matrix.report import render
from torch_matrix.store.folder import write_run

TESTS = """\
import os, unittest

class Tests(unittest.TestCase):
    def test_known(self):
        raise KeyError("known")

    def test_new(self):
        open(".coverage", "w").close()
        assert not os.path.exists("BREAK"), "100%\\n::warning::from a test"
"""


@pytest.fixture
def github(tmp_path):
    (tmp_path / "runner").mkdir()
    server = GitHub(tmp_path / "runner")
    yield server
    server.close()


@pytest.mark.real
def test_a_pull_request_fails_only_for_what_it_breaks(github, project, plain, tmp_path):
    cache = tmp_path / "cache"
    variables = {"MATRIX_CACHE_DIR": str(cache)}
    # The wheel is built and installed for real, and finds its dependencies in the tests' own.
    site = sysconfig.get_path("purelib", vars={"base": github.folder / "matrix-venv"})
    os.makedirs(site)
    with open(f"{site}/tests.pth", "w") as file:
        file.write(sysconfig.get_path("purelib"))
    project.write("my lib/test_it.py", TESTS)
    project.write("my lib/matrix.yaml", {"include": [plain]})
    project.write("my lib/yaml.py", "")  # No module of the project may stand in for one of ours.
    (cache / "wheels").mkdir(parents=True)
    (cache / "wheels/torch.whl").write_text("a download")
    hostile = "$(touch PWNED);`touch PWNED`"
    inputs = {"working-directory": "my lib", "name": f"a/{hostile}\n"}
    inputs["args"] = f"--artifacts '{hostile}' \\\n --repeat 1 -- python -m unittest"

    push = Job(github, project.folder, 1, "push", variables)
    assert push.use_action(inputs) == 1, push.log
    assert "::notice::main has no baseline yet" in "".join(push.commands), push.log
    assert len(push.uploaded) == 2 and len(github.caches) == 1

    shutil.rmtree(cache)
    harmless = Job(github, project.folder, 2, "pull_request", variables)
    assert (harmless.use_action(inputs), harmless.commands) == (0, []), harmless.log
    assert "**Nothing is newly broken. 1 known failure does not count.**" in harmless.summary
    assert (cache / "wheels/torch.whl").exists()

    project.write("my lib/BREAK", "")
    breaking = Job(github, project.folder, 3, "pull_request", variables)
    assert breaking.use_action(inputs) == 1 and breaking.output("exit-status") == "1"
    [annotation] = breaking.commands
    assert annotation.startswith(
        "::error title=test_it.Tests.test_new is newly broken,file=my lib/test_it.py,line=9"
        "::AssertionError: 100%25%0A::warning::from a test%0A"
    )
    [files] = breaking.uploaded.values()
    assert b"Newly broken: 1 test." in files["report.html"]
    assert any(re.fullmatch(r"artifacts/\w+/\.coverage", name) for name in files)
    assert not list(tmp_path.rglob("PWNED")) and set(github.tokens_at_the_store) == {None}


@pytest.fixture
def job(github, project, monkeypatch, tmp_path):
    """Sets this process up as a step of a job."""

    def enter(event="pull_request", run=10, **inputs):
        given = {"baseline": "default-branch", "name": "n", "job_index": "0", "token": TOKEN}
        given |= {"cache_step": "skipped"}
        given |= {"args": "", "baseline_file": "", "results": str(tmp_path / "results")} | inputs
        variables = {f"INPUT_{name.upper()}": value for name, value in given.items()}
        variables["MATRIX_CACHE_DIR"] = str(tmp_path / "cache")
        for name, value in Job(github, project.folder, run, event, variables).variables.items():
            monkeypatch.setenv(name, value)
        monkeypatch.chdir(project.folder)

    return enter


def output(name):
    with open(os.environ["GITHUB_OUTPUT"]) as file:
        found = re.search(rf"(?m)^{name}<<\w+\n(.*)", file.read())
    return found[1] if found else None


@pytest.mark.parametrize(("event", "taken"), [("push", "3"), ("pull_request", "11")])
def test_the_baseline_is_the_default_branchs_newest(github, job, event, taken):
    """On that branch, a run that is tried again takes neither its own nor a later one."""
    others = {4: {"is_fork": True}, 5: {"branch": "topic"}, 6: {"expired": True}}
    others |= {run + 10: fields for run, fields in others.items()}
    for run in (11, 3, 10, 2, *others):
        files = {"baseline.json": str(run)}
        github.add_artifact("matrix-baseline-n", files, run, **others.get(run, {}))
    job(event)
    steps.prepare()
    with open(output("baseline")) as file:
        assert file.read() == taken


def test_a_refused_token_names_the_permission(job):
    job(token="other")
    done = subprocess.run(
        [sys.executable, "-m", "torch_matrix.cli.action", "prepare"], capture_output=True, text=True
    )
    assert done.returncode == 2 and re.fullmatch("::error::.*403.*actions: read.*\n", done.stdout)


@pytest.mark.parametrize("args", ["--out=x", "--against x -- pytest", "-- pytest -k 'open"])
def test_bad_args(job, args):
    job(args=args)
    with pytest.raises(InputError, match="args: "):
        steps.run()


@pytest.mark.parametrize(("event", "is_kept"), [("push", True), ("pull_request_target", False)])
def test_a_baseline_that_no_longer_fits_is_replaced(job, project, plain, capfd, event, is_kept):
    project.matrix(plain)
    earlier = project.write("earlier.json", render(run_of(cell()), "json"))
    job(event, baseline_file=str(earlier), args="--repeat 1 -- false")
    steps.run()
    assert "::warning::The baseline does not fit" in capfd.readouterr().out
    assert (output("exit-status"), bool(output("new-baseline"))) == ("1", is_kept)


def test_a_run_with_gaps_is_no_baseline(job, monkeypatch, tmp_path, capsys):
    job("push")
    write_run(tmp_path / "results", run_of(suite({"a": "pass"}), cell("unavailable", "2.6.0")))
    monkeypatch.setattr(steps, "_matrix_run", lambda arguments: 3)
    steps.run()
    assert (output("exit-status"), output("new-baseline")) == ("3", None)
    assert "::warning title=Not tested in full::conv in torch2.6.0" in capsys.readouterr().out


def test_no_script_holds_an_expression():
    assert not any("${{" in step.get("run", "") for step in ACTION["runs"]["steps"])


@pytest.mark.real
def test_actionlint(tmp_path):
    """It reads only workflows, so the Action's steps are made one. Those of the docs use it."""
    if not (shutil.which("actionlint") and shutil.which("shellcheck")):
        pytest.skip("needs actionlint and shellcheck; see .ci/install")
    folder = tmp_path / ".github/workflows"
    folder.mkdir(parents=True)
    (tmp_path / ".git").mkdir()
    shutil.copy(ROOT / "action.yml", tmp_path)
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    outputs = {name: output["value"] for name, output in ACTION["outputs"].items()}
    job = {"runs-on": "ubuntu-latest", "steps": ACTION["runs"]["steps"], "outputs": outputs}
    workflows = [yaml.dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"action": job}})]
    for page in ("README.md", "docs/ci.md"):
        found = re.findall(r"(?s)```yaml\n(name: matrix\n.*?)```", (ROOT / page).read_text())
        assert found and all("OWNER/matrix@" in text for text in found)
        workflows += [re.sub(r"OWNER/matrix@\S+", "./", text) for text in found]
    for number, text in enumerate(workflows):
        (folder / f"{number}.yml").write_text(text)
    done = subprocess.run(["actionlint"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
