"""On a real GPU: a project's CUDA extension is compiled against the environment's torch."""

import re

import pytest

from tests.gpu.conftest import NEEDS_A_GPU

pytestmark = NEEDS_A_GPU

SETUP = """
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

setup(
    name="doubling",
    version="1.0",
    packages=["doubling"],
    ext_modules=[CUDAExtension("doubling._C", ["doubling/twice.cu"])],
    cmdclass={"build_ext": BuildExtension.with_options(no_python_abi_suffix=True)},
)
"""
KERNEL = """
#include <ATen/core/Tensor.h>
#include <torch/library.h>

__global__ void twice_kernel(float* x) { x[threadIdx.x] *= 2; }

at::Tensor twice(const at::Tensor& x) {
  at::Tensor result = x.clone();
  twice_kernel<<<1, result.numel()>>>(result.data_ptr<float>());
  return result;
}

TORCH_LIBRARY(doubling, m) { m.def("twice", &twice); }
"""
INIT = """
import os, torch
torch.ops.load_library(os.path.join(os.path.dirname(__file__), "_C.so"))
twice = torch.ops.doubling.twice
"""
USE = """
import doubling, torch
assert doubling.twice(torch.arange(3.0, device="cuda")).tolist() == [0, 2, 4]
"""


def test_a_cuda_extension_is_built_and_runs(project, env):
    project.write("setup.py", SETUP)
    project.write("doubling/twice.cu", KERNEL)
    project.write("doubling/__init__.py", INIT)
    project.case("twice", USE)
    project.matrix(env, install=".")
    done = project.call("run", "--gpu", "0")
    (cell,) = project.cells()
    if cell["status"] == "unavailable" and re.search("needs nvcc|Failed to fetch", cell["message"]):
        assert done.returncode != 0
        assert "the CUDA toolkit" in cell["message"] or "needs nvcc" not in cell["message"]
        pytest.skip(f"needs setuptools and nvcc, or a network to fetch them: {cell['message']}")
    assert cell["status"] == "pass", cell["message"] + project.log("twice")
    assert not list(project.folder.rglob("*.so"))
