"""torchvision and torchaudio for the releases of torch that no longer have one of their own."""

import sys
from contextlib import closing

import pytest

from tests.support.index import Index, TorchIndex

PYTHON = "{}.{}".format(*sys.version_info)


@pytest.fixture
def published(project, tmp_path):
    """PyPI and PyTorch's index, with the builds that they really have."""
    with closing(Index()) as default, closing(TorchIndex()) as own:
        default.add_torch("2.14.1", "13.0")
        own.add_torch("2.14.1+cu126", "12.6")
        own.add_torch("2.16.0+cpu", None)
        own.add("torchaudio", "2.11.0+cu126")
        own.add("torchvision", "0.29.1+cu126", requires=["torch>=2.14.0"])
        for index, tag in ((default, ""), (own, "+cpu")):
            index.add("torchaudio", f"2.11.1{tag}", requires=["torch>=2.11"])
            for release in ("0.29.1", "0.29.2"):
                index.add("torchvision", f"{release}{tag}", requires=["torch>=2.14.0"])
        default.add("models", "1.0", requires=["torchaudio", "torchvision"])
        project.variables |= {
            "MATRIX_CACHE_DIR": str(tmp_path / "cache"),
            "UV_DEFAULT_INDEX": default.url,
            "MATRIX_TORCH_INDEX": own.url,
        }
        yield


@pytest.mark.parametrize(
    ("torch", "packages", "versions"),
    [
        ("2.14.1+cu126", ["torchaudio>=2.1", "models"], "2.11.0+cu126 0.29.1+cu126"),
        ("2.16.0+cpu", ["models"], "2.11.1+cpu 0.29.2+cpu"),
        ("2.14.1", ["torchvision==0.29.2", "models"], "2.11.1 0.29.2"),
    ],
)
def test_they_are_built_for_the_cuda_of_torch(project, published, torch, packages, versions):
    project.matrix({"torch": torch, "python": PYTHON, "backend": "local", "packages": packages})
    project.case(
        "a", "import torchaudio as a, torchvision as v\nprint(a.__version__, v.__version__)"
    )
    project.call("run", "--gpu", "none", status=0)
    assert project.log("a") == f"{versions}\n"
