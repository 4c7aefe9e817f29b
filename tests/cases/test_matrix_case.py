import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

HELPER = Path(__file__).parents[2] / "runner/torch_matrix/agent/matrix_case.py"


def test_a_script_talks_in_whole_lines_and_needs_no_torch_for_it(tmp_path):
    (tmp_path / HELPER.name).symlink_to(HELPER)
    script = (
        "import matrix_case as m; print(m.device, m.params, end='');"
        "m.stage('two\\nlines'); m.record('loss', 2); m.skip('not here'); print('not reached')"
    )
    env = os.environ | {"MATRIX_DEVICE": "cuda", "MATRIX_PARAMS": '{"n": 1}'}
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=env)
    assert list(filter(None, output.decode().splitlines())) == [
        "cuda {'n': 1}",
        "::matrix::stage two lines",
        "::matrix::value loss=2.0",
        "::matrix::skip not here",
    ]


@pytest.fixture(scope="module")
def trials(torch_python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trials")
    (folder / HELPER.name).symlink_to(HELPER)
    script = shutil.copy(Path(__file__).with_name("helper_trials.py"), folder)
    return json.loads(subprocess.check_output([torch_python("1.7.1"), script]))


@pytest.mark.real
@pytest.mark.parametrize(
    "name",
    [
        "fp32 rounding",
        "tf32 rounding",
        "fp16 rounding",
        "own tolerance",
        "mask",
        "empty",
        "packed lstm",
        "indices",
        "relus under tf32",
    ],
)
def test_sound_tensors_pass(trials, name):
    assert trials[name] == [0, ""]


@pytest.mark.real
@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("the same error in fp32", "y is off the reference: relative error 0.00"),
        ("nan", "y is not finite in 1 of 2 entries"),
        ("overflow", "y is not finite"),
        ("nan reference", "y is off the reference"),
        ("integers", "y is off the reference"),
        ("shape", "y has shape (2, 1)"),
        ("no gradient", "y is None"),
        ("relus under tf32, strictly", "the gradient of input 0 is off the reference"),
        ("skewed gradient", "the gradient of input 0 is off the reference: relative error 0.01"),
        ("nan gradient", "the gradient of input 0 is not finite"),
    ],
)
def test_faulty_tensors_are_wrong_and_named(trials, name, message):
    status, output = trials[name]
    assert status == 1
    assert output.startswith(f"::matrix::wrong {message}")


@pytest.mark.real
def test_a_tensor_is_recorded_as_a_number(trials):
    assert trials["record"] == [0, "::matrix::value loss=0.5"]
