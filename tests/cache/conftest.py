"""A cache of the test's own, and an index whose releases of torch weigh 2 MB each."""

import random
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.index import Index
from torch_matrix.settings import load_settings


@pytest.fixture
def index(project, tmp_path, monkeypatch):
    with closing(Index()) as served:
        served.add_torch("9.0.0", "13.0")
        for number in range(6):
            weight = {"torch/lib/weight.so": random.Random(number).randbytes(2_000_000)}
            served.add("torch", f"9.{number}.0", "class version: cuda = '13.0'", files=weight)
        project.variables |= {
            "MATRIX_CACHE_DIR": str(tmp_path / "cache"),
            "UV_DEFAULT_INDEX": served.url,
            "DOCKER_HOST": f"unix://{tmp_path}/none",
        }
        for name, value in project.variables.items():
            monkeypatch.setenv(name, value)
        monkeypatch.chdir(project.folder)
        project.case("a", "import torch")
        yield served


@pytest.fixture
def cache(index) -> Path:
    return load_settings().cache_dir
