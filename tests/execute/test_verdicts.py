"""A pass means that the work ran and nothing was wrong, and an error is the one that ended it."""

import json
import venv

import pytest

RUN = ("run", "--gpu", "none")
CAUGHT = """\
import logging, subprocess, sys
try:
    raise KeyError("harmless")
except KeyError:
    logging.exception("going on")
"""
#: name: (script, status, the message's first line)
ENDINGS = {
    "exit_text": (CAUGHT + "sys.exit('diverged')", "fail", "exit status 1: diverged"),
    "last_words": (CAUGHT + "print('diverged'); sys.exit(1)", "fail", "exit status 1: diverged"),
    "silent": (
        CAUGHT + "sys.exit(4)",
        "fail",
        "exit status 4, after an exception that it caught and printed",
    ),
    "after_a_child": (
        CAUGHT + "subprocess.call('true'); print('diverged'); sys.exit(1)",
        "fail",
        "exit status 1: diverged",
    ),
    "caught_later": (
        "import atexit, traceback\ndef late():\n    try: {}[1]\n"
        "    except KeyError: traceback.print_exc()\natexit.register(late)\n1 / 0",
        "fail",
        "ZeroDivisionError: division by zero",
    ),
    "exits_in_handler": (
        "import sys\ntry: raise OSError('gone')\nexcept OSError: sys.exit(1)",
        "fail",
        "OSError: gone",
    ),
    "childs_error": (
        "import subprocess, sys\nsys.exit(subprocess.call(['python', '-c', 'raise OSError(1)']))",
        "fail",
        "OSError: 1",
    ),
    "says_disk_full": (
        "raise OSError(28, 'No space left on device')",
        "fail",
        "OSError: [Errno 28] No space left on device",
    ),
    "warned_of_gpu": (
        "print('No CUDA GPUs are available'); raise ValueError('shape')",
        "fail",
        "ValueError: shape",
    ),
    "checks_for_gpu": (
        "raise SystemExit('This script requires a GPU.')",
        "fail",
        "exit status 1: This script requires a GPU.",
    ),
    "quotes_torch": (
        "raise RuntimeError('Found no NVIDIA driver on your system')",
        "fail",
        "RuntimeError: Found no NVIDIA driver on your system",
    ),
    "gpu_error": (
        "raise RuntimeError('no CUDA kernel for this dtype')",
        "fail",
        "RuntimeError: no CUDA kernel for this dtype",
    ),
    "nan": (
        "print('loss', 0.5); print('loss', float('nan'))",
        "wrong",
        "the last printed loss is nan",
    ),
    "our_variables": (
        "import os; assert not {'CUDA_VISIBLE_DEVICES', 'MASTER_PORT'} & set(os.environ)",
        "pass",
        "",
    ),
    "takes_a_port": ("import os; assert int(os.environ['MASTER_PORT'])", "pass", ""),
}
UNITTEST = (
    "import unittest\nclass Checks(unittest.TestCase):\n    def test_a(self): self.fail('no')\n"
)
#: file: (code, status)
TEST_FILES = {
    "test_plain": ("def test_a(): assert 0", "fail"),
    "test_fine": ("def test_a(answer): assert answer == 42", "pass"),
    "test_no_exit": ("import pytest\ndef test_a(): assert 0\npytest.main([__file__])", "fail"),
    "test_idle_main": ("def test_a(): assert 0\nif __name__ == '__main__': print('hi')", "fail"),
    "test_imported": ("from test_plain import *", "fail"),
    "test_nothing_collected": (
        "import pytest\ndef test_a(): pass\ndel globals()['test_a']",
        "fail",
    ),
    "test_dies": ("import os\ndef test_a(): os.abort()", "crash"),
    "test_script": ("def test(model): print(model)\ntest(1)", "pass"),
    "oddly_named": ("def test_a(): assert 0", "fail"),
    "units": (UNITTEST, "fail"),
    "units_no_exit": (UNITTEST + "unittest.main(exit=False)", "fail"),
}


def test_how_scripts_end(project, plain):
    for name, (code, _, _) in ENDINGS.items():
        project.case(name, code)
    project.case("nan_allowed", "print('loss nan')", check_loss=False)
    project.matrix(plain, env={"CUDA_VISIBLE_DEVICES": None})
    project.call(*RUN, status=1)
    found = {
        n: (c["status"], c["message"].partition("\n")[0]) for n, c in project.by_case().items()
    }
    assert found == {name: end[1:] for name, end in ENDINGS.items()} | {"nan_allowed": ("pass", "")}


def test_files_of_tests_never_pass_by_being_imported(project, plain):
    for name, (code, _) in TEST_FILES.items():
        project.write(f"tests/{name}.py", code)
    project.write("tests/conftest.py", "import pytest\n@pytest.fixture\ndef answer(): return 42")
    project.matrix(plain, cases="tests")
    project.call(*RUN, status=1)
    cells = project.by_case()
    assert {n: c["status"] for n, c in cells.items()} == {n: t[1] for n, t in TEST_FILES.items()}
    assert cells["test_fine"]["tests"] == [
        {"id": "tests/test_fine.py::test_a", "status": "pass", "message": ""}
    ]
    assert "during: tests/test_dies.py::test_a" in cells["test_dies"]["message"]


def test_without_pytest_only_unittest_runs(project, tmp_path):
    venv.create(tmp_path / "bare")
    project.case("test_units", UNITTEST)
    project.case("test_plain", "def test_a(): pass")
    project.matrix({"interpreter": str(tmp_path / "bare")})
    project.call(*RUN, status=3)
    plain, units = project.cells()
    assert (plain["status"], "has no pytest" in plain["message"]) == ("unavailable", True)
    assert units["message"] == "test_units.Checks.test_a: AssertionError: no"


def test_pytest_is_added_to_what_matrix_builds(project):
    project.case("test_a", "def test_a(): pass")
    project.matrix({"torch": "1.7.1", "backend": "local"})
    [env] = json.loads(project.call("plan", "--json", status=0).stdout)["environments"]
    assert env["packages"] == ["pytest"]


def test_a_known_failure_hides_no_new_one(project, plain):
    code = "def test_old(): raise OSError('an old gap')\ndef test_new(): assert {}"
    project.case("suite", code.format(True), expect={"signature": "an old gap"})
    project.matrix(plain)
    project.call(*RUN, "--out", "before", status=0)
    project.case("suite", code.format(False), expect={"signature": "an old gap"})
    project.call(*RUN, status=1)
    assert project.cells()[0]["message"].startswith("test_new: assert False")
    compared = project.call("report", "reports", "--against", "before", COLUMNS="200").stdout
    assert "Tests: 1 newly failing" in compared and "::test_new in plain" in compared


def test_a_cell_that_cannot_be_prepared_is_no_failure_of_the_case(project, plain, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import os; del os.chdir")
    project.case("a", "pass")
    project.matrix(plain, env={"PYTHONPATH": str(tmp_path)})
    project.call(*RUN, status=3)
    (cell,) = project.cells()
    assert cell["status"] == "error" and "could not prepare the cell" in cell["message"]


def test_children_get_the_environments_python(project, tmp_path):
    venv.create(tmp_path / "own", symlinks=True)
    (tmp_path / "own/bin/python3").unlink()
    child = "import sys; print(sys.prefix)"
    project.case("a", f"import os\nfor p in 'python', 'python3': os.system(p + ' -c \"{child}\"')")
    project.matrix({"interpreter": str(tmp_path / "own")})
    project.call(*RUN, status=0)
    assert project.log("a").split() == [str(tmp_path / "own")] * 2


def test_a_script_that_asks_for_a_gpu_is_skipped_on_the_cpu(project, torch_env):
    moves = "import torch\ndef move(*_): torch.ones(1).cuda()\nif __name__ == '__main__': "
    project.write("moves.py", moves + "move()")
    project.write("spawns.py", moves + "torch.multiprocessing.spawn(move)")
    project.write("asserts.py", "import torch\nassert torch.cuda.is_available(), 'sorry'")
    project.write("falls_back.py", moves + "\n  try: move()\n  except Exception: 1 / 0")
    cases = ["moves.py", {"name": "shell", "run": "sh -c 'python -u moves.py'"}, "spawns.py"]
    project.matrix(torch_env, cases=[*cases, "asserts.py", "falls_back.py"])
    project.call(*RUN, "--repeat", 1, status=1)
    assert {name: cell["status"] for name, cell in project.by_case().items()} == {
        "moves": "skipped",
        "shell": "skipped",
        "spawns": "skipped",
        "asserts": "fail",
        "falls_back": "fail",
    }


def test_the_line_is_the_innermost_of_the_users_own(project, plain):
    project.write("lib/read.py", "import json\ndef read():\n    return json.loads('{')")
    project.write("main.py", "from lib.read import read\nread()")
    project.write("test_main.py", "from lib.read import read\ndef test_a(): read()")
    commands = ["python main.py", "sh -c 'python -u main.py'", "pytest", "pytest -n 1"]
    project.matrix(plain, cases=[{"name": f"c{n}", "run": run} for n, run in enumerate(commands)])
    project.call(*RUN, "--repeat", 1, status=1)
    assert [cell["location"] for cell in project.cells()] == ["lib/read.py:3"] * 4


def test_cells_that_share_a_file_outside_are_tried_alone(project, plain, tmp_path):
    code = f"""
        import os, time
        mine = os.environ["MATRIX_PARAMS"]
        with open({str(tmp_path / "last")!r}, "w") as stream:
            stream.write(mine)
        time.sleep(0.3)
        assert open({str(tmp_path / "last")!r}).read() == mine
    """
    project.case("a", code, params={"n": [1, 2, 3]})
    project.matrix(plain)
    project.call(*RUN, "--jobs", 3, status=0)
    assert [cell["status"] for cell in project.stored()] == ["pass"] * 3


def test_by_default_no_cpu_cell_runs_beside_another(project, plain, tmp_path):
    code = f"""
        import time
        for mark in "()":
            print(mark, end="", file=open({str(tmp_path / "log")!r}, "a"))
            time.sleep(0.1)
    """
    project.case("a", code, params={"n": [1, 2]})
    project.matrix(plain, plain | {"name": "other"})
    project.call(*RUN, status=0)
    assert (tmp_path / "log").read_text() == "()" * 4


def test_a_steady_finding_is_confirmed_and_one_that_alternates_is_not(project, plain, tmp_path):
    project.case(
        "steady", "import os; assert '1' in os.environ['MATRIX_PARAMS']", params={"n": [1, 2]}
    )
    alternates = f"""
        with open({str(tmp_path / "count")!r}, "a") as stream:
            stream.write("x")
            assert stream.tell() % 3 != 1, "race"
    """
    project.case("racy", alternates, params={"n": [1, 2]})
    project.matrix(plain)
    project.call(*RUN, status=1)
    report = project.report()
    assert {f["cases"][0]: f["condition"] for f in report["findings"]} == {
        "steady": "only when n=2",
        "racy": "",
    }
    assert 4 <= sum(len(c["attempts"]) for c in report["cells"] if c["case"] == "steady") <= 12
    once = project.call(*RUN, "--case", "steady", "--repeat", 1, "--out", "once", status=1)
    assert "ran once" in once.stdout


@pytest.mark.parametrize(
    "way", ["sys.exit('denied: ' + t)", "print('::matrix::wrong', t)", "assert 0, t"]
)
def test_a_long_secret_is_hidden_before_any_cut(project, plain, way):
    token = "".join(f"tok{n}en" for n in range(300))
    code = f"import os, sys\nt = os.environ['JOB_TOKEN']\nprint((t + ' ') * 200)\n{way}"
    project.case("a", code, params={"key_file": [f"k-{token}"], "api_key": ["typed-tok7en-in"]})
    project.matrix(plain)
    shown = [project.call(*RUN, status=1, JOB_TOKEN=token), project.call("plan", JOB_TOKEN=token)]
    stored = [p.read_text() for p in (project.folder / "reports").rglob("*") if p.is_file()]
    text = "".join(stored + [done.stdout + done.stderr for done in shown])
    assert [n for n in range(300) if f"tok{n}en" in text] == []
