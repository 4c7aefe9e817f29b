"""Builds from a project's files, and what comes before a build: real uv, a stand-in torch."""

import json
import subprocess
import sys

import pytest
from uv import find_uv_bin

import torch_matrix
from tests.support.index import Index
from torch_matrix.build.forecast import wheels_to_download
from torch_matrix.settings import load_settings
from torch_matrix.util.files import show_size
from torch_matrix.workspace import Workspace

PYTHON = "{}.{}".format(*sys.version_info)
LOCAL = {"python": PYTHON, "backend": "local"}


@pytest.fixture
def index(project, tmp_path, monkeypatch):
    served = Index()
    for release in ("2.1.0", "2.1.1", "2.1.2"):
        served.add("nvidia-nccl-cu12", release)
        served.add_torch(release, "12.1", [f"nvidia-nccl-cu12=={release}"])
    served.add("lib", "1.0")
    served.add("lib", "2.0", requires=["torch>=2.1.1"])
    project.variables |= {"UV_DEFAULT_INDEX": served.url, "MATRIX_CACHE_DIR": str(tmp_path / "c")}
    for name, value in project.variables.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(project.folder)
    project.case("a", "import torch")
    yield served
    served.server.shutdown()


def plan(project):
    with Workspace(project.folder / "matrix.yaml") as workspace:
        return workspace.plan("none")


def test_a_conflict_is_dropped_before_any_download_and_then_remembered(project, index):
    project.matrix(LOCAL | {"torch": ["2.1.0", "2.1.1"], "packages": {"lib": ["1.0", "2.0"]}})
    found = plan(project)
    [(name, reason)] = found.dropped.items()
    assert name == f"torch2.1.0-cu121-lib2.0-py{PYTHON}-local"
    assert "depends on torch>=2.1.1" in reason
    assert len(found.cells) == 3 and not index.downloads
    index.password = "now out of reach"
    assert plan(project).dropped == found.dropped


def test_a_version_that_never_was_is_not_dropped(project, index):
    versions = ["1.0", "1.0.9", "7"]
    project.matrix(LOCAL | {"torch": "2.1.0", "packages": {"lib": versions}})
    assert not plan(project).dropped


def test_a_version_for_another_python_is_dropped(project, index):
    index.add("lib", "3.0")
    index.metadata["lib-3.0-py3-none-any.whl"] += b"Requires-Python: >=4\n"
    project.matrix(LOCAL | {"torch": "2.1.0", "packages": {"lib": ["1.0", "3.0"]}})
    [reason] = plan(project).dropped.values()
    assert "Python >=4" in reason


def test_the_download_is_announced_once(project, index):
    project.matrix(LOCAL | {"torch": "2.1.0"})
    said = project.call("run", "--gpu", "none", status=0).stderr
    size = show_size(sum(len(index.wheels[name]) for name in index.downloads))
    assert f"To download: {size} in 4 wheels." in said and "`--cuda cpu`" in said
    assert "ownload" not in project.call("run", "--gpu", "none", "--out", "new", status=0).stderr


def test_a_size_that_lacks_an_environment_is_not_complete(project, index):
    project.matrix(LOCAL | {"torch": "2.1.0", "packages": "unknown"})
    forecast = wheels_to_download(plan(project).environments, load_settings())
    assert forecast.wheels and not forecast.is_complete


def test_bisect_changes_only_torch_in_a_uv_lock(project, index):
    project.write(
        "pyproject.toml",
        f"""[project]
        name = "demo"
        version = "1"
        requires-python = "=={PYTHON}.*"
        dependencies = ["torch==2.1.0", "lib"]""",
    )
    lock = [find_uv_bin(), "lock", "--no-cache", f"--python={sys.executable}"]
    subprocess.run(lock, check=True, capture_output=True)
    code = """
        import lib, torch
        from importlib.metadata import version
        assert (lib.__version__, version("nvidia-nccl-cu12")) == ("1.0", torch.__version__)
        assert torch.__version__ < "2.1.2"
    """
    project.case("a", code)
    project.matrix({"from": "uv.lock", "backend": "local"})
    [cell] = torch_matrix.run("matrix.yaml", gpu="none").cells
    assert (cell.status, cell.torch) == ("pass", "2.1.0")
    found = torch_matrix.bisect("a", good="2.1.0", bad="2.1.2", env="uv.lock*", gpu="none")
    assert (found.good, found.bad) == ("2.1.1", "2.1.2")


def test_a_file_that_is_not_there_is_named(project, index):
    with pytest.raises(torch_matrix.InputError, match=r"no file or environment 'gone\.yml'"):
        torch_matrix.diff("gone.yml", case="cases/a.py")


@pytest.mark.real
def test_a_dockerfile_against_my_python(project, engine, torch_image):
    """The image is built from the folder, and built again when a file that it copies changes."""
    base = torch_image("1.7.1")
    project.write("Dockerfile", f"FROM {base}\nCOPY mode /mode\nENV MODE=broken\n")
    project.write("mode", "first")
    project.case("a", "import os; assert 'MODE' not in os.environ")
    before = {image["Id"] for image in engine.api.images()}
    try:
        flags = "--python", sys.executable, "--gpu", "none", "--repeat", 2, "--json"
        answer = json.loads(
            project.call("diff", "Dockerfile", "--case", "cases/a.py", *flags, status=0).stdout
        )
        assert answer["causes"] == ["MODE"]
        project.write("mode", "second")
        project.case("a", "assert open('/mode').read() == 'second'")
        project.matrix({"from": "Dockerfile"})
        project.call("run", "--gpu", "none", status=0)
    finally:
        for image in engine.api.images(filters={"reference": "torch-matrix:dockerfile-*"}):
            if image["Id"] not in before and "MODE=broken" in str(engine.image(image["Id"])):
                engine.api.remove_image(image["Id"], force=True)
