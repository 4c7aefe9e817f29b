"""What matrix reads from an index's pages itself."""

import sys
from contextlib import closing

import pytest

from tests.support.index import Index, TorchIndex
from torch_matrix.build.index_pages import read_page
from torch_matrix.errors import MatrixError
from torch_matrix.settings import load_settings

PYTHON = "{}.{}".format(*sys.version_info)


@pytest.fixture
def default():
    with closing(Index()) as index:
        yield index


@pytest.fixture
def pytorchs():
    with closing(TorchIndex()) as index:
        yield index


def test_a_pinned_nightly_and_its_triton_are_downloaded_once(project, tmp_path, default, pytorchs):
    default.add_torch("1.7.1", "10.2")
    for day, commit in (("03", "abc"), ("04", "def")):
        pytorchs.add("triton", f"9.0+git{commit}")
        needs = [f"triton==9.0+git{commit}; sys_platform == 'linux'"]
        pytorchs.add_torch(f"9.1.0.dev202611{day}+cu132", "13.2", requires=needs)
    project.variables |= {
        "MATRIX_CACHE_DIR": str(tmp_path / "cache"),
        "UV_DEFAULT_INDEX": default.url,
        "MATRIX_TORCH_INDEX": pytorchs.url,
    }
    project.matrix({"torch": "9.1.0.dev20261103+cu132", "python": PYTHON, "backend": "local"})
    project.case("imports", "import torch, triton")
    project.call("run", "--gpu", "none", status=0)
    assert pytorchs.downloads == {
        "torch-9.1.0.dev20261103+cu132-py3-none-any.whl": 1,
        "triton-9.0+gitabc-py3-none-any.whl": 1,
    }


def test_a_package_is_bisected_beside_an_index_that_answers_403(project, plain, default, pytorchs):
    for version in ("1.0", "1.1", "1.2"):
        default.add("steps", version)
    project.variables |= {
        "PIP_INDEX_URL": default.url,
        "PIP_EXTRA_INDEX_URL": f"{pytorchs.url}/cpu",
    }
    project.variables["MATRIX_CACHE_DIR"] = str(project.folder.parent / "cache")
    project.matrix(plain)
    project.case("a", "import steps; assert steps.__version__ == '1.0'")
    ends = "--good", "1.0", "--bad", "1.2"
    said = project.call(
        "bisect", "cases/a.py", "--package", "steps", *ends, "--gpu", "none", status=0
    )
    assert "1.1" in said.stdout
    assert "/whl/cpu/steps/" in pytorchs.paths


def test_a_403_for_credentials_that_were_sent_is_an_error(pytorchs):
    pytorchs.password = "made-up"
    with pytest.raises(MatrixError, match="403") as raised:
        read_page(f"{pytorchs.url}/cpu/steps/", load_settings())
    assert "made-up" not in str(raised.value)


def test_a_folder_lists_its_wheels_and_archives(tmp_path):
    for name in ("My_Lib-1.0-py3-none-any.whl", "my-lib-2.0.tar.gz", "notes.txt"):
        (tmp_path / name).touch()
    files = read_page(tmp_path.as_uri(), load_settings())
    assert sorted((file.package, str(file.version), bool(file.tags)) for file in files) == [
        ("my-lib", "1.0", True),
        ("my-lib", "2.0", False),
    ]
