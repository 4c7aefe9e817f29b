"""Measures branch coverage, if MATRIX_TEST_COVERAGE names a folder for the data.

coverage costs each Python process a tenth of a second, and a cell starts several: measuring them
all doubles the time of the tests. So the tests' own process and `matrix` are always measured, and
the agent only in AGENT_TESTS. It is not measured in containers, where it runs the same code, and a
process that is killed leaves no data.
"""

import importlib
import os
import pkgutil
import shutil
import subprocess
from pathlib import Path

import coverage
import pytest
from filelock import FileLock
from uv import find_uv_bin

#: The cells of these tests have coverage imported, so none may ask what a new Python has loaded.
AGENT_TESTS = (
    "tests/agent/test_mkl.py",
    "tests/cases/test_matrix_case.py",
    "tests/execute/test_commands.py",
    "tests/execute/test_cuda_on_cpu.py",
    "tests/execute/test_deprecations.py",
    "tests/execute/test_losses.py",
    "tests/execute/test_notebook_tags.py",
    "tests/execute/test_steps.py",
    "tests/execute/test_subtests.py",
    "tests/execute/test_verdicts.py",
    "tests/trace/",
)

_FOLDER = os.environ.get("MATRIX_TEST_COVERAGE", "")
_SETTINGS = f"{_FOLDER}/pyproject.toml"
_START = "COVERAGE_PROCESS_START"
_SOURCE = Path(__file__).parents[2] / "runner/torch_matrix"

#: `python -m torch_matrix`, measured, with the variables that it would have had. Tracing its
#: imports would add half to its time, so those are measured once, in the tests' own process.
_MEASURED_MATRIX = f"""
import coverage, importlib._bootstrap as importer, os, runpy, sys
def load_untraced(*arguments, load=importer._find_and_load):
    tracer = sys.gettrace()
    sys.settrace(None)
    try:
        return load(*arguments)
    finally:
        sys.settrace(tracer)
importer._find_and_load = load_untraced
before = dict(os.environ)
os.environ.update(MATRIX_TEST_COVERAGE={_FOLDER!r}, {_START}={_SETTINGS!r})
coverage.process_startup()
os.environ.clear()
os.environ.update(before)
runpy.run_module("torch_matrix", run_name="__main__", alter_sys=True)
"""
#: What follows `python` to start the command.
MATRIX = ["-c", _MEASURED_MATRIX] if _FOLDER else ["-m", "torch_matrix"]

#: Starts coverage from a folder that is on sys.path only meanwhile, so that the environment lists
#: no more packages. The last coverage for Python 3.8 warns of settings that it does not know.
_START_IN_ENVIRONMENT = """
import sys, warnings
sys.path.append({folder!r})
with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    import coverage
    coverage.process_startup()
sys.path.remove({folder!r})
"""


def make_measurable(python):
    """Let an environment that the tests built start coverage when COVERAGE_PROCESS_START is set."""
    if not _FOLDER:
        return
    prefix = Path(python).parents[1]
    [site] = {path.resolve() for path in prefix.glob("lib/python3.*/site-packages")}
    hook, folder = site / "start_coverage.pth", prefix / "coverage"
    with FileLock(prefix / "coverage.lock"):
        if hook.exists():
            return
        install = [find_uv_bin(), "pip", "install", "-q", "--compile-bytecode", "coverage[toml]"]
        subprocess.run([*install, f"--python={python}", f"--target={folder}"], check=True)
        start = _START_IN_ENVIRONMENT.format(folder=str(folder))
        hook.write_text(f"import os; {_START!r} in os.environ and exec({start!r}, {{}})\n")


@pytest.fixture(autouse=True, scope="module")
def _measure_the_agent(request):
    with pytest.MonkeyPatch.context() as patch:
        if _FOLDER and request.node.nodeid.startswith(AGENT_TESTS):
            patch.setenv(_START, _SETTINGS)
        yield


def pytest_runtest_logreport(report):
    """Leave a mark if a part is missing here, since the total then says nothing of the tests."""
    if _FOLDER and report.skipped and "gpu" not in report.keywords:
        Path(_FOLDER, "skipped").touch()


def _measure_this_process():
    # Some tests run matrix as another user, who may not be able to read the checkout.
    os.chmod(_FOLDER, 0o1777)
    copy = shutil.copy(Path(__file__).parents[2] / "pyproject.toml", f"{_SETTINGS}.{os.getpid()}")
    os.replace(copy, _SETTINGS)  # Other workers may be reading it.
    os.environ[_START] = _SETTINGS
    coverage.process_startup()
    del os.environ[_START]


def pytest_sessionstart():
    """Measure the imports that `MATRIX` leaves out."""
    if _FOLDER and "PYTEST_XDIST_WORKER" not in os.environ:
        for module in pkgutil.walk_packages([str(_SOURCE)], "torch_matrix."):
            if not {"agent", "__main__"} & set(module.name.split(".")):
                importlib.import_module(module.name)


if _FOLDER:  # On import, so that it comes before that of torch_matrix.
    _measure_this_process()
