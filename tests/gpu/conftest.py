"""With no network, MATRIX_TEST_PYTHON and MATRIX_TEST_IMAGE name a torch for these tests."""

import os

import pytest

from torch_matrix.backends.hardware import local_gpus

NEEDS_A_GPU = [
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
