"""PyTorch's own index, on loopback: its pages without hashes, and its nightlies."""

import sys
from pathlib import Path

import pytest

from tests.support.fixtures import site_settings
from tests.support.index import Index, TorchIndex
from torch_matrix import catalog

NEWEST = catalog.load().releases()[-1]
PYTHON = "{}.{}".format(*sys.version_info)


@pytest.fixture
def torch_index(project, tmp_path):
    """Gives the default index and PyTorch's, both empty."""
    default, own = Index(), TorchIndex()
    default.add_torch("1.7.1", "10.2")
    project.variables |= {
        "MATRIX_CACHE_DIR": str(tmp_path / "cache"),
        "UV_DEFAULT_INDEX": default.url,
        "MATRIX_TORCH_INDEX": own.url,
    }
    project.case("imports", "import torch")
    yield default, own
    default.server.shutdown()
    own.server.shutdown()


@pytest.mark.real
def test_an_old_wheel_is_downloaded_once(project, torch_index, torch_python):
    _, own = torch_index
    for variant in ("cu101", "cu110"):
        own.add_torch(f"1.7.1+{variant}", f"{variant[2:4]}.{variant[4]}")
        own.add("torchvision", f"0.8.2+{variant}", requires=["torch==1.7.1"])
    torch_python("1.7.1")  # Its Python 3.8 is borrowed.
    cache = Path(project.variables["MATRIX_CACHE_DIR"])
    cache.mkdir()
    (cache / "pythons").symlink_to(site_settings().cache("pythons"))
    project.matrix({"torch": "1.7.1+cu101", "backend": "local", "packages": ["torchvision"]})
    project.call("run", "--gpu", "none", status=0)
    assert project.cells()[0]["torch"] == "1.7.1+cu101"
    assert own.downloads == {
        "torch-1.7.1+cu101-py3-none-any.whl": 1,
        "torchvision-0.8.2+cu101-py3-none-any.whl": 1,
    }


def test_nightly_follows_the_index_under_one_name(project, torch_index):
    default, own = torch_index
    # These fit as well, and uv prefers a release to a pre-release.
    default.add_torch(NEWEST, "13.0")
    default.add("torchvision", "0.8", requires=["torch"])
    default.add("models", "1.0", requires=["torchvision"])
    default.add("models", "2.0rc1", code="raise SystemExit('a pre-release')")
    own.add("triton", "9.0+gitabc")

    def publish(day, with_vision=True):
        version = f"9.1.0.dev202612{day}"
        own.add_torch(f"{version}+cu130", "13.0", requires=["triton==9.0+gitabc"])
        if with_vision:
            own.add("torchvision", f"0.9.dev202612{day}+cu130", requires=[f"torch=={version}"])

    def run():
        project.call("run", "--gpu", "none", status=0)
        return [(cell["env"], cell["torch"]) for cell in project.cells()]

    entry = {"torch": "nightly", "cuda": "13.0", "python": PYTHON, "backend": "local"}
    project.matrix(entry | {"packages": ["models"]})
    project.case("imports", "import models, torchvision as v; assert 'dev' in v.__version__")
    name = f"torch-nightly-cu130-py{PYTHON}-local"
    publish(24)
    assert run() == [(name, "9.1.0.dev20261224+cu130")]
    publish(25)
    publish(26, with_vision=False)
    assert run() == [(name, "9.1.0.dev20261225+cu130")]
    assert "/whl/nightly/cu130/torch/" in own.paths
    own.close()
    assert "found earlier" in project.call("run", "--gpu", "none", status=0).stderr


def test_a_nightly_that_cannot_be_found_stays_in_the_table(project, torch_index):
    project.matrix({"torch": ["nightly"], "cuda": ["cpu", "13.0"], "backend": "local"})
    project.call("run", "--gpu", "none", status=3)
    cells = project.cells()
    assert [cell["status"] for cell in cells] == ["unavailable"] * 2
    assert "could not find a nightly" in cells[0]["message"]
