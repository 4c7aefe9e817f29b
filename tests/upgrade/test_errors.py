"""The line and the package that an error is laid to, read from real runs."""

import sys
import textwrap

import pytest

from torch_matrix.project.project import Project
from torch_matrix.search.upgrade.errors import errors_of
from torch_matrix.search.upgrade.sources import Sources
from torch_matrix.trials.attempt import Outcome

#: `loading` hands an error on in the words of a DataLoader, and `inside` fails in a package.
APP = """\
    import multiprocessing, traceback, helper
    def own(_=None):
        raise ValueError("no")
    def inside(_=None):
        helper.fail()
    def pooled(work):
        multiprocessing.get_context("fork").Pool(1).map(work, [1])
    def loading(work):
        try:
            work()
        except ValueError:
            text = traceback.format_exc()
        raise ValueError("Caught ValueError in DataLoader worker process 0.\\nOriginal " + text)
    def gone():
        helper.old_name
"""
CALLS = {
    "app.own()": (3, ""),
    "app.inside()": (5, "helper"),
    "app.pooled(app.own)": (3, ""),
    "app.pooled(app.inside)": (5, "helper"),
    "app.loading(app.own)": (3, ""),
    "app.loading(app.inside)": (5, "helper"),
    "app.gone()": (15, ""),
}


@pytest.fixture
def errors(project, tmp_path):
    (site := tmp_path / "site-packages").mkdir()
    (site / "helper.py").write_text(
        "def fail(): raise ValueError('no')\n"
        "def __getattr__(name):\n"
        "    raise AttributeError(f\"module 'helper' has no attribute {name!r}\")\n"
    )
    project.write("app.py", textwrap.dedent(APP))
    project.matrix({"interpreter": sys.executable, "env": {"PYTHONPATH": str(site)}})

    def run(*command):
        project.call("run", "--gpu", "none", "--repeat", 1, "--", *command, status=1)
        cell, sources = project.stored()[-1], Sources(Project(project.folder), project.folder)
        log = (project.folder / "reports" / cell["log"]).read_text()
        keys = {key: cell[key] for key in ("message", "location", "tests") if key in cell}
        found = errors_of(Outcome("fail", log=log, **keys), sources, sources.edited(()))
        assert {e.missing for e in found} <= {"", "helper.old_name"}
        assert {(e.file.name, e.text.splitlines()[0]) for e in found if not e.missing} == {
            ("app.py", "ValueError: no")
        }
        return [(error.line, error.library) for error in found]

    return run


@pytest.mark.parametrize("runner", ["pytest", "unittest"])
def test_each_test_gets_its_own_line_and_package(project, errors, runner):
    tests = "".join(f"    def test_{n}(self): {call}\n" for n, call in enumerate(CALLS))
    project.write("test_it.py", f"import app, unittest\nclass Tests(unittest.TestCase):\n{tests}")
    assert errors("python", "-m", runner, "test_it.py") == list(CALLS.values())


@pytest.mark.parametrize("call", ["app.pooled(app.inside)", "app.loading(app.own)"])
def test_a_workers_error_has_the_workers_line(project, errors, call):
    project.write("train.py", f"import app\n{call}\n")
    assert errors("python", "train.py") == [CALLS[call]]


def test_a_launchers_own_traceback_blames_no_package(tmp_path):
    log = (
        "train.py: error: unrecognized arguments: --local-rank=0\n"
        "Traceback (most recent call last):\n"
        '  File "/env/site-packages/accelerate/launch.py", line 9, in main\n'
        "    raise ChildFailedError(\n"
        "ChildFailedError: train.py FAILED\n"
    )
    sources = Sources(Project(tmp_path), tmp_path)
    (error,) = errors_of(Outcome("fail", "exit status 2", log=log), sources, sources.edited(()))
    assert (error.file, error.library) == (None, "")
