import json
import os
import shutil
import subprocess

import pytest

from tests.gpu.conftest import NEEDS_A_GPU
from torch_matrix.backends.hardware import local_gpus

NVCC = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
pytestmark = [*NEEDS_A_GPU, pytest.mark.skipif(not NVCC, reason="needs nvcc")]

KERNEL = """
__global__ void nothing() {}
extern "C" const char *launch() {
    nothing<<<1, 1>>>();
    return cudaGetErrorString(cudaGetLastError());
}
"""
SCRIPT = """
import ctypes, torch
torch.ones(1, device="cuda")
launch = ctypes.CDLL({library!r}).launch
launch.restype = ctypes.c_char_p
assert launch() == b"no error", launch().decode()
"""


def test_an_extension_for_another_gpu_is_named_before_and_after_it_fails(project, tmp_path):
    if local_gpus()[0].arch == "7.5":
        pytest.skip("needs a GPU that sm_75 does not serve")
    (tmp_path / "site/old_ops").mkdir(parents=True)
    (tmp_path / "kernel.cu").write_text(KERNEL)
    flags = ["-shared", "-Xcompiler=-fPIC", "-gencode=arch=compute_75,code=sm_75"]
    library = tmp_path / "site/old_ops/_C.so"
    subprocess.run([NVCC, *flags, tmp_path / "kernel.cu", "-o", library], check=True)
    site, python = str(tmp_path / "site"), os.environ.get("MATRIX_TEST_PYTHON")

    if python:
        checked = project.call("check", "--python", python, "--json", PYTHONPATH=site)
        answer = json.loads(checked.stdout)
        assert answer["verdict"] == "partial"
        assert "old_ops" in [one["package"] for one in answer["libraries"] if one["cure"]]

    env = {"interpreter": python} if python else {"torch": "2.11.0", "backend": "local"}
    project.matrix({**env, "env": {"PYTHONPATH": site}})
    project.case("kernel", SCRIPT.format(library=str(library)))
    printed = " ".join(project.call("run", "--gpu", "0", status=1).stdout.split())
    assert "old_ops/_C.so has code only for sm_75" in printed
