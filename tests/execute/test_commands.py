"""Cases that are commands: modules, shell scripts, suites, notebooks and launchers."""

import json
import textwrap

import pytest

import torch_matrix
from tests.support.fixtures import CURRENT_TORCH

SUITE = """
import os, pytest

@pytest.fixture
def dies_afterwards():
    yield
    os.abort()

def test_passes(): pass
def test_fails(): assert 1 == 2
def test_segfaults(): os.kill(os.getpid(), 11)
def test_exits(): os._exit(0)
def test_teardown(dies_afterwards): pass
@pytest.mark.skip(reason="not today")
def test_skipped(): pass
@pytest.mark.xfail
def test_known(): assert False
@pytest.mark.parametrize("n", [1, 2])
def test_last(n): pass
"""
OUTCOMES = {
    "passes": "pass", "fails": "fail", "segfaults": "crash", "exits": "crash", "teardown": "crash",
    "skipped": "skipped", "known": "skipped", "last[1]": "pass", "last[2]": "pass",
}  # fmt: skip


@pytest.fixture
def run(project, plain, monkeypatch):
    """run(*cases) runs them in process, and returns the cells by case."""
    monkeypatch.chdir(project.folder)
    monkeypatch.delenv("PYTEST_CURRENT_TEST")
    monkeypatch.setenv("MATRIX_CACHE_DIR", project.variables["MATRIX_CACHE_DIR"])

    def run_cases(*cases, env=plain, repeat=1):
        project.matrix(env, cases=list(cases))
        return {cell.label: cell for cell in torch_matrix.run(gpu="none", repeat=repeat).cells}

    return run_cases


def outcomes(cell):
    return {test["id"].rpartition("test_")[2]: test["status"] for test in cell.tests}


def notebook(*sources):
    cells = [{"cell_type": "code", "source": text.splitlines(True)} for text in sources]
    return {"cells": [{"cell_type": "markdown", "source": "1 / 0"}, *cells], "nbformat": 4}


def test_modules_scripts_and_shell_scripts(project, run):
    project.write("pkg/__init__.py", "")
    project.write("pkg/train.py", "import sys; open('out.txt', 'w'); assert sys.argv[2] == '1'")
    project.write("tools/go.sh", "python -m pkg.train --lr $1")
    cells = run(
        {"run": "python -m pkg.train --lr {lr}", "params": {"lr": [1, 2]}},
        {"run": "tools/go.sh 1"},
        {"name": "braces", "run": ["sh", "-c", 'test -n "${PATH}"']},
        {"name": "absent", "run": "no-such-program"},
        {"script": "pkg/train.py", "args": "--lr 1"},
    )
    assert {label: cell.status for label, cell in cells.items()} == {
        "pkg.train[lr=1]": "pass",
        "pkg.train[lr=2]": "fail",
        "go": "pass",
        "braces": "pass",
        "absent": "unavailable",
        "train": "pass",
    }
    assert cells["pkg.train[lr=2]"].message.startswith("AssertionError")
    assert "'no-such-program' is not found" in cells["absent"].message
    assert not (project.folder / "out.txt").exists()


@pytest.mark.parametrize("command", ["pytest tests", "bash all.sh"])
def test_a_test_that_kills_the_process_is_named_and_the_rest_run(project, run, command):
    project.write("tests/test_all.py", SUITE)
    project.write("all.sh", "python -m pytest tests")
    cell = run({"name": "unit", "run": command})["unit"]
    assert outcomes(cell) == OUTCOMES
    assert cell.status == "crash" and cell.message.startswith("test_segfaults: ")


def test_unittest_goes_on_after_a_crash(project, run):
    code = """
        import os, unittest
        class Some(unittest.TestCase):
            def test_a(self): os.abort()
            def test_b(self): pass
    """
    project.write("test_some.py", textwrap.dedent(code))
    (cell,) = run({"run": "python -m unittest"}).values()
    assert outcomes(cell) == {"a": "crash", "b": "pass"}


def test_a_suite_that_runs_nothing_never_passes(project, run):
    project.write("empty/test_none.py", "")
    project.write("broken/test_import.py", "import no_such_module")
    project.write("dies/test_abort.py", "import os; os.abort()")
    cells = run(*({"name": n, "run": f"pytest {n}"} for n in ("empty", "broken", "dies")))
    assert (cells["empty"].status, cells["empty"].message) == ("fail", "no test was collected")
    assert cells["broken"].status == "fail" and "no_such_module" in cells["broken"].message
    assert cells["dies"].status == "crash" and "dies/test_abort.py" in cells["dies"].message


def test_a_commands_exit_status_outranks_its_tests(project, run):
    second_time = (
        "import os\ndef test_a():\n  if not os.path.exists('seen'): assert not open('seen', 'x')"
    )
    inner = """
        import unittest
        def test_a():
            class Inner(unittest.TestCase):
                def runTest(self): self.fail()
            assert unittest.TextTestRunner().run(Inner()).failures
    """
    subtest = """
        tries = []
        def test_a(subtests):
            tries.append(1)
            with subtests.test(1): assert tries[1:]
    """
    project.write("test_again.py", second_time)
    project.write("test_inner.py", textwrap.dedent(inner))
    project.write("test_sub.py", textwrap.dedent(subtest))
    project.write("test_stops.py", "import pytest\ndef test_a(): pytest.exit('done', returncode=0)")
    commands = {
        "again": "sh -c 'pytest test_again.py || pytest --lf test_again.py'",
        "plugin": "pytest --reruns 1 test_again.py",
        "subtest": "pytest --reruns 1 test_sub.py",
        "collects": "pytest --collect-only",
        "inner": "pytest test_inner.py",
        "stops": "pytest test_stops.py",
    }
    cells = run(*({"name": name, "run": command} for name, command in commands.items()))
    assert {name: cell.status for name, cell in cells.items()} == dict.fromkeys(commands, "pass")
    for name in ("again", "plugin", "subtest"):
        [test] = cells[name].tests
        assert test["status"] == "pass" and "assert" in test["retried"]
    assert [test["id"] for test in cells["inner"].tests] == ["test_inner.py::test_a"]


def test_a_run_that_fails_outside_its_tests_has_pytests_reason(project, run):
    project.write("half.py", "def unused():\n    return 1")
    project.write("test_a.py", "import half\ndef test_a(): pass")
    cells = run(
        {"name": "coverage", "run": "pytest --cov=half --cov-fail-under=99"},
        {"name": "option", "run": "pytest --no-such-option"},
    )
    assert "Required test coverage of 99% not reached" in cells["coverage"].message
    assert "unrecognized arguments: --no-such-option" in cells["option"].message


def test_a_known_failure_hides_no_new_one(project, run):
    project.write("test_x.py", "def test_old(): assert 0\ndef test_new(): assert 0")
    cells = run(
        {"name": "one", "run": "pytest", "expect": {"test": "test_old"}},
        {"name": "both", "run": "pytest", "expect": {"test": "test_x.py"}},
    )
    assert [cell.expectation for cell in cells.values()] == ["broken_otherwise", "still_broken"]
    assert cells["one"].message.startswith("test_new: ")
    assert [test.get("expected") for test in cells["one"].tests] == ["yes", None]


def test_repeats_tell_a_flaky_test_from_a_steady_one(project, run, tmp_path):
    code = f"""
        def test_steady(): assert 0
        def test_once():
            with open({str(tmp_path / "count")!r}, "a") as count:
                assert count.write("x") and count.tell() > 1
    """
    project.write("test_x.py", textwrap.dedent(code))
    (cell,) = run({"run": "pytest"}, repeat=2).values()
    counts = [(test["status"], test["failed"], test["runs"]) for test in cell.tests]
    assert counts == [("fail", "2", "2"), ("flaky", "1", "2")]


def test_notebooks_run_in_a_real_kernel(project, run):
    project.write("work/data.txt", "7")
    project.write("work/fine.ipynb", notebook("x = open('data.txt').read()", "%time print(x * 2)"))
    project.write("work/fails.ipynb", notebook("1", "raise KeyError('gone')", "print('later')"))
    project.write("work/dies.ipynb", notebook("import os; os.abort()"))
    cells = run("work/*.ipynb")
    assert cells["fine"].status == "pass" and "77\n" in cells["fine"].read_log()
    assert (cells["fails"].status, cells["fails"].message) == ("fail", "KeyError: 'gone'")
    assert cells["dies"].status == "crash" and "SIGABRT during: cell 2" in cells["dies"].message


@pytest.mark.parametrize(
    ("case", "words"),
    [
        ({"run": "python trian.py"}, "'trian.py' does not exist.*\nDid you mean 'train.py'"),
        ({"run": "torchrun --nproc_per_node 2 gone.py"}, "'gone.py' does not exist"),
        ({"run": "pytest gone::test_a"}, "'gone' does not exist"),
        ({"run": "pytets"}, "'pytets' is not found\nDid you mean 'pytest'"),
        ({"run": "python train.py {x}", "params": {"y": [1]}}, "no parameter is 'x'"),
        ({"run": "echo 'open"}, "no closing quotation"),
        ({"name": "none"}, "either `run` or `script`"),
        ({"runs": "pytest"}, "unknown key 'runs'"),
        ("cut.ipynb", "cut.ipynb is not a notebook"),
        ("blank.ipynb", "blank.ipynb has no code"),
    ],
)
def test_bad_input_is_named_before_anything_is_built(project, run, case, words):
    project.write("train.py", "")
    project.write("cut.ipynb", json.dumps(notebook("1"))[:-9])
    project.write("blank.ipynb", notebook())
    with pytest.raises(torch_matrix.InputError, match=words):
        run(case, env={"torch": "2.1.2", "backend": "local"})


RANKS = """
import os, sys, torch, torch.distributed as dist
dist.init_process_group("gloo")
if dist.get_rank() == 1:
    os.kill(os.getpid(), 11) if sys.argv[1:] else torch.ones(2) @ torch.ones(3)
dist.all_reduce(torch.ones(1))
"""


@pytest.mark.real
def test_under_a_launcher_the_message_is_the_ranks_own(project, run, torch_python):
    launch = "torchrun --standalone --nproc_per_node 2 ranks.py"
    project.write("ranks.py", RANKS)
    project.write("wraps.py", f"import subprocess; exit(subprocess.call({launch!r}, shell=True))")
    env = {"interpreter": torch_python(CURRENT_TORCH)}
    project.write("flags.py", "import argparse; argparse.ArgumentParser().parse_args()")
    others = [
        {"name": "dies", "run": f"{launch} die"},
        {"run": launch.replace("ranks.py", "flags.py --odd")},
    ]
    cells = run({"run": launch}, *others, "wraps.py", env=env)
    assert "unrecognized arguments: --odd" in cells["flags"].message
    for name in ("ranks", "wraps"):
        assert cells[name].message.startswith("RuntimeError: inconsistent tensor size")
        assert cells[name].message.endswith("The first to fail was rank 1.")
    assert (cells["dies"].status, cells["dies"].signature) == ("crash", "killed by SIGSEGV")


@pytest.mark.real
def test_a_command_that_loads_another_torch_does_not_pass(project, run, torch_python):
    other = f"{torch_python('1.6.0')} -c 'import torch, time; time.sleep(0.3)'"
    cells = run(
        {"name": "own", "run": ["sh", "-c", "python -c 'import torch'"]},
        {"name": "other", "run": other},
        {"name": "hidden", "run": ["sh", "-c", f"env -i {other}; true"]},
        env={"interpreter": torch_python("1.7.1")},
    )
    assert [cell.status for cell in cells.values()] == ["pass", "unavailable", "unavailable"]
    assert "loaded the torch in" in cells["other"].message
