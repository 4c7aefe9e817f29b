"""`--torch ... -- COMMAND`, with no matrix file. A stand-in torch does: only transport is tried."""

import json
import re
import shlex
import subprocess
import sys

import pytest

import torch_matrix
from tests.support.index import Index
from torch_matrix.errors import InputError
from torch_matrix.spec.flags import Flags
from torch_matrix.starter import spec_for

LOCAL = "--backend", "local", "--python", "{}.{}".format(*sys.version_info), "--gpu", "none"
NO_PACKAGE = "[tool.uv]\npackage = false"
SUITE = """
import torch, unittest

class Some(unittest.TestCase):
    def test_always(self): self.fail("known")
    def test_late(self): self.assertLess(torch.__version__, "2.1.2")
"""


@pytest.fixture
def project(project, tmp_path):
    index = Index()
    for release in ("2.1.0", "2.1.1", "2.1.2"):
        index.add_torch(release, "12.1")
    for version in ("1.0", "2.0"):
        index.add("lib", version)
    index.add("needed", "1.0")
    project.variables |= {"UV_DEFAULT_INDEX": index.url, "MATRIX_CACHE_DIR": str(tmp_path / "c")}
    return project


def test_run_varies_a_package_and_installs_the_requirements(project):
    project.write("requirements.txt", "needed\n")
    project.write("train.py", "import needed, lib, sys; assert lib.__version__ < sys.argv[2]")
    axes = "--torch", "2.1.2", "--vary", "lib=1.0,2.0"
    command = "--", "python", "train.py", "--json", "2"
    done = project.call("run", *axes, *LOCAL, "--json", *command, status=1)
    cells = json.loads(done.stdout)["cells"]
    assert [(c["packages"], c["status"]) for c in cells] == [
        ({"lib": "1.0"}, "pass"),
        ({"lib": "2.0"}, "fail"),
    ]
    repeat = re.search(
        "Repeat: `matrix (.+)`", torch_matrix.load(project.folder / "reports").report()
    )
    again = project.call(*shlex.split(repeat[1]), status=1)
    assert "[1/1] fail" in again.stderr
    done = project.call("diff", *axes, *LOCAL, "--json", *command, status=0)
    assert json.loads(done.stdout)["causes"] == ["lib"]


def test_run_plan_and_shell_need_no_torch_and_git_sees_no_results(project):
    project.write("pyproject.toml", "[project]\ndependencies = ['torch==2.1.2']\n" + NO_PACKAGE)
    project.write("train.py", "import lib; print(lib.__version__)")
    project.write("reports/mine.txt", "the user's own")
    flags = *LOCAL, "--with", "lib<2", "--env", "torch2.1.2*"
    plan = json.loads(project.call("plan", *flags, "--json", "--", "train.py", status=0).stdout)
    assert [cell["case"] for cell in plan["cells"]] == ["train"]
    assert "Read pyproject.toml." in plan["notes"]
    subprocess.run(["git", "init", "-q"], cwd=project.folder, check=True)
    for out in ("reports", "new"):
        project.call("run", *flags, "--out", out, "--", "train.py", status=0)
    listed = subprocess.check_output(
        ["git", "ls-files", "-o", "--exclude-standard"], cwd=project.folder
    )
    assert listed.split() == [b"pyproject.toml", b"reports/mine.txt", b"train.py"]
    shell = "shell", *flags[:-2], "--torch", "2.1.2", "--", "python", "train.py"
    assert project.call(*shell, status=0).stdout == "1.0\n"


def test_a_file_of_requirements_is_added_by_flag_and_by_keyword(project, monkeypatch):
    project.write("ci/more.txt", "needed\n")
    project.write("train.py", "import needed")
    project.call("run", "--torch", "2.1.2", "-r", "ci/more.txt", *LOCAL, "--", "train.py", status=0)
    monkeypatch.chdir(project.folder)
    with pytest.raises(InputError, match="-r gone: there is no such file"):
        torch_matrix.run(command="train.py", torch="2.1.2", requirements=["ci/more.txt", "gone"])


def test_bisect_follows_a_test_past_a_known_failure(project):
    project.write("test_some.py", SUITE)
    ends = "--good", "2.1.0", "--bad", "2.1.2", *LOCAL, "--json"
    command = "--", "python", "-m", "unittest"
    for flags in ((), ("--test", "test_late")):
        found = json.loads(project.call("bisect", *ends, *flags, *command, status=0).stdout)
        assert (found["good"], found["bad"], found["confirmed"]) == ("2.1.1", "2.1.2", True)
        assert found["test"] == "test_some.Some.test_late"
        assert found["command"].endswith("--rerun -- python -m unittest")
    done = project.call("bisect", *ends, "--test", "test_absent", *command, status=2)
    assert "no test matches 'test_absent'" in done.stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (Flags(), "matrix.yaml does not exist"),
        (Flags(torch=["2.1"]), "nothing to run"),
        (Flags(["pytest"], ["two"]), "--torch: 'two' is not a torch version"),
        (Flags(["pytest"], ["2.1"], vary=["numpy"]), "--vary numpy: this is not an axis"),
        (Flags(["pytest"], ["2.1"], vary=["numpy=one"]), "--vary: 'one' is not a version"),
        (Flags(["pytest"], ["2.1"], packages=["a b"]), "--with: 'a b' is not a package"),
        (Flags(["pytest"], ["2.1"], requirements=["a.txt"]), "-r a.txt: there is no such file"),
    ],
)
def test_a_bad_flag_is_named(project, monkeypatch, flags, words):
    monkeypatch.chdir(project.folder)
    with pytest.raises(InputError, match=words):
        spec_for(None, flags)


def test_flags_replace_only_their_part_of_a_file(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    project.matrix({"torch": "1.7.1"}, cases=["a.py"], packages=["six"], env={"A": "1"})
    file = spec_for(None, Flags(torch=["2.1"], packages=["lib"])).file
    assert (file.include[0].torch, file.cases) == (["2.1"], ["a.py"])
    assert (file.packages, file.env) == (["six", "lib"], {"A": "1"})
    file = spec_for(None, Flags(["pytest"])).file
    assert (file.include[0].torch, file.cases[0].run) == (["1.7.1"], ["pytest"])


@pytest.mark.parametrize("start", [[], ["env"]])
def test_variables_before_the_command_are_set_and_secret_ones_are_not_stored(project, plain, start):
    project.write("test_a.py", "import os\ndef test_a(): assert os.environ['MODE'] == 'a=b'")
    project.matrix(plain)
    command = [*start, "MODE=a=b", "MY_TOKEN=0123456789abcdef", "pytest"]
    project.call("run", "--gpu", "none", "--", *command, status=0)
    (cell,) = project.cells()
    assert (cell["case"], [test["status"] for test in cell["tests"]]) == ("pytest", ["pass"])
    stored = [path for path in (project.folder / "reports").rglob("*") if path.is_file()]
    assert not [path for path in stored if "0123456789abcdef" in path.read_text()]


@pytest.mark.real
def test_a_variable_that_a_container_did_not_get_is_named(project, torch_image):
    project.case("a", "import os; os.environ['DATA_ROOT']")
    project.matrix({"image": torch_image("1.7.1")})
    project.call("run", "--gpu", "none", status=1, DATA_ROOT="/data")
    assert "DATA_ROOT is set in your shell" in project.cells()[0]["message"]
