import ast
import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.upstream_races import OLD_TORCH_HANGS_AT_EXIT
from torch_matrix.spec.cases import load_cases

ROOT = Path(__file__).parents[2]
HELPER = ROOT / "runner/torch_matrix/agent/matrix_case.py"
FOLDERS = sorted(path.parent for path in ROOT.glob("cases/*/case.yaml"))


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_case_is_python_3_6_and_reads_its_parameters(folder):
    (case,) = load_cases([folder])
    code = (folder / case.script).read_text()
    ast.parse(code, feature_version=(3, 6))
    assert case.file.description
    assert all(f'"{name}"' in code for name in case.file.params)
    assert f"`{case.name}`" in (ROOT / "docs/incidents.md").read_text()


@pytest.fixture
def run(torch_python, tmp_path):
    """Runs a case as the runner would, or alone if it is given no parameters."""

    def run(name, release, params=None):
        shutil.copy(ROOT / "cases" / name / "repro.py", tmp_path)
        env = {key: value for key, value in os.environ.items() if not key.startswith("MATRIX_")}
        env |= {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
        if params is not None:
            shutil.copy(HELPER, tmp_path)
            env |= {"MATRIX_DEVICE": "cpu", "MATRIX_PARAMS": json.dumps(params)}
        (tmp_path / "sitecustomize.py").write_text(OLD_TORCH_HANGS_AT_EXIT)
        env["PYTHONPATH"] = str(tmp_path)
        command = [torch_python(release), "repro.py"]
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)

    return run


@pytest.mark.real
@pytest.mark.parametrize(
    ("name", "release", "params"),
    [
        ("a-conv3d-ddp", "1.7.1", {"ddp": True, "precision": "fp32", "memory": "free"}),
        ("b-first-kernel", "1.7.1", None),
        ("c-permuted-conv", "1.5.1", {"contiguous": False, "kernel": 1}),
        ("d-res2net-nan", "1.5.1", {"cudnn": True}),
        ("e-lstm-autocast", "1.6.0", {"mode": "fp32"}),
        ("e-lstm-autocast", "1.6.0", None),
        ("health", "1.7.1", {}),
        ("tf32-conv", "1.7.1", None),
    ],
)
def test_a_case_really_runs_and_passes_on_the_cpu(run, name, release, params):
    done = run(name, release, params)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "::matrix::skip" not in done.stdout


@pytest.mark.real
def test_integer_division_changes_twice(run):
    assert "quotient=2\n" in run("integer-division", "1.5.1").stdout
    assert "quotient=2.5\n" in run("integer-division", "1.7.1").stdout


@pytest.mark.real
@pytest.mark.parametrize("name", ["integer-division", "floor-divide"])
def test_a_bug_shows_alone_with_its_expected_signature(run, name):
    (case,) = load_cases([ROOT / "cases" / name])
    done = run(name, "1.6.0")
    assert done.returncode == 1
    assert case.file.expect[0].signature in done.stdout + done.stderr
