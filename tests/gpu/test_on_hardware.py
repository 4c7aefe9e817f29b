"""On a real GPU. With no network, MATRIX_TEST_PYTHON and MATRIX_TEST_IMAGE name a torch."""

import os

import pytest

from runner.hardware import local_gpus

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.real,
    pytest.mark.skipif(not local_gpus(), reason="needs an NVIDIA GPU"),
]


@pytest.fixture(params=["local", "docker"])
def env(request):
    key, variable = ("interpreter", "PYTHON") if request.param == "local" else ("image", "IMAGE")
    if own := os.environ.get(f"MATRIX_TEST_{variable}"):
        return {key: own}
    if request.param == "docker":
        request.getfixturevalue("engine")
    return {"torch": "2.11.0", "backend": request.param}


def test_the_lstm_length_bug(project, env):
    project.matrix(env, cases="shipped:lstm-length")
    project.call("run", "--gpu", "0", status=0)
    report = project.report()
    short, long = report["cells"]
    assert (short["status"], long["status"]) == ("pass", "fail")
    assert "CUDNN_STATUS_NOT_SUPPORTED" in long["message"]
    libraries = " ".join(report["stacks"][long["stack"]]["libraries"])
    assert "libcudnn" in libraries and "libcuda.so" in libraries


def test_the_cpu_column_sees_no_gpu_and_a_cell_sees_one(project, env):
    code = """
        import os, torch
        assert torch.cuda.device_count() == (os.environ["MATRIX_DEVICE"] == "cuda")
        print("::matrix::value r=%r" % torch.rand(1, device=os.environ["MATRIX_DEVICE"]).item())
    """
    project.case("a", code, params={"n": [1, 2]})
    project.matrix(env)
    project.call("run", "--gpu", "0,cpu", status=0)
    assert len({cell["values"]["r"] for cell in project.cells()}) == 4
