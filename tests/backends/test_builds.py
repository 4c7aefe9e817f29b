"""How builds treat an index: real uv and a real engine, against small wheels on loopback."""

import json
import signal
import sys

import pytest

from tests.support.index import Index
from tests.support.project import processes_marked, wait_until

PYTHON = "{}.{}".format(*sys.version_info)
NEW = {"torch": "9.0.0", "python": PYTHON, "backend": "local"}


@pytest.fixture
def index(project, tmp_path):
    served = Index()
    served.add_torch("9.0.0", "13.0")
    project.variables |= {
        "MATRIX_CACHE_DIR": str(tmp_path / "cache"),
        "UV_DEFAULT_INDEX": served.url,
        "MATRIX_STALL_TIMEOUT": "1",
    }
    project.case("a", "import torch")
    yield served
    served.server.shutdown()


@pytest.fixture
def new_images(engine, project, index):
    """The images that the test makes, which are removed after it."""
    project.variables |= {"MATRIX_BUILD_NETWORK": "host", "MATRIX_STALL_TIMEOUT": "60"}
    before = {image["Id"] for image in engine.api.images()}

    def made():
        images = engine.api.images(filters={"label": "torch-matrix"})
        found = [image for image in images if image["Id"] not in before]
        return [i for i in found if index.url in json.dumps(engine.api.history(i["Id"]))]

    yield made
    while images := made():
        for image in images:
            engine.api.remove_image(image["Id"], force=True)


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("refuse", "503"),
        ("stall", "stalled for 1 s"),
        ("cut", "Incomplete"),
        ("corrupt", "checksum"),
    ],
)
def test_a_bad_download_is_never_a_fail_and_is_retried(project, index, fault, words):
    project.matrix(NEW)
    index.fault = fault
    project.call("run", "--gpu", "none", status=3)
    [cell] = project.cells()
    assert (cell["status"], words in cell["message"]) == ("unavailable", True), cell["message"]
    assert max(index.downloads.values()) == 3
    assert not list((project.folder.parent / "cache/wheels").rglob("*.whl"))
    index.fault = ""
    project.call("run", "--gpu", "none", status=0)


def test_an_environment_is_built_only_once_torch_imports(project, index):
    index.add_torch("9.1.0", "13.0", code="import pkg_that_is_not_there")
    project.matrix(NEW | {"torch": "9.1.0"})
    project.call("run", "--gpu", "none", status=3)
    assert "torch does not import: ModuleNotFoundError" in project.cells()[0]["message"]
    assert "to build" in project.call("plan").stdout


def test_a_build_that_is_killed_is_not_taken_as_whole(project, index, tmp_path):
    gate = tmp_path / "gate"
    code = f"import os, time\nif not os.path.exists({str(gate)!r}):\n"
    index.add_torch("9.1.0", "13.0", code=f"{code}    open({str(gate)!r}, 'w'); time.sleep(60)")
    project.matrix(NEW | {"torch": "9.1.0"})
    process = project.start("run", "--gpu", "none", MATRIX_TEST_MARK=str(tmp_path))
    wait_until(gate.exists)
    process.send_signal(signal.SIGKILL)
    process.communicate()
    wait_until(lambda: not processes_marked(str(tmp_path)), 10)
    assert "to build" in project.call("plan").stdout
    project.call("run", "--gpu", "none", status=0)


def test_two_runs_share_one_cache(project, index):
    project.matrix(NEW)
    runs = [project.start("run", "--gpu", "none", "--out", out) for out in "ab"]
    assert [(run.communicate(), run.returncode)[1] for run in runs] == [0, 0]
    assert set(index.downloads.values()) == {1}


def test_a_wheel_with_another_cuda_is_refused(project, index):
    index.add_torch("9.0.0+cu140", "13.0")
    project.matrix(NEW | {"cuda": "14.0"})
    project.call("run", "--gpu", "none", status=3)
    assert "asked for CUDA 14.0, but its torch is built for 13.0" in project.cells()[0]["message"]


@pytest.mark.real
def test_a_build_from_pytorchs_own_index_on_both_backends(project, index, new_images, engine):
    """One download serves both; a new package leaves torch's layer; no credential lands."""
    own = Index()
    own.password = "correct-horse-battery"
    own.add_torch("1.7.1+cu101", "10.1")
    own.wheels = {name: data for name, data in own.wheels.items() if name.startswith("torch")}
    index.add("extra", "1.0")
    project.variables["MATRIX_TORCH_INDEX"] = own.url
    entry = {"torch": "1.7.1", "cuda": "10.1", "backend": ["local", "docker"]}
    project.matrix(entry)
    first = project.call("run", "--gpu", "none", status=0)
    assert [cell["torch"] for cell in project.cells()] == ["1.7.1+cu101"] * 2
    [without] = new_images()

    project.matrix(entry, packages="extra")
    project.case("a", "import torch, extra")
    project.call("run", "--gpu", "none", status=0)
    assert set((own.downloads + index.downloads).values()) == {1}

    api = engine.api
    [with_extra] = [image for image in new_images() if image["Id"] != without["Id"]]
    layers = [api.inspect_image(image["Id"])["RootFS"]["Layers"] for image in (without, with_extra)]
    assert layers[1][:-1] == layers[0]
    seen = json.dumps([api.history(with_extra["Id"]), api.inspect_image(with_extra["Id"])])
    stored = [path.read_text() for path in (project.folder / "reports").rglob("*.*")]
    assert own.password not in "".join([seen, first.stdout, first.stderr, *stored])
    own.server.shutdown()


@pytest.mark.real
def test_releases_share_their_nvidia_layer(project, index, new_images, engine):
    index.add("nvidia-cublas-cu12", "12.1.3.1")
    for release in ("2.1.1", "2.1.2"):
        index.add_torch(release, "12.1", ["nvidia-cublas-cu12==12.1.3.1"])
    project.matrix({"torch": ["2.1.1", "2.1.2"], "python": "3.8", "backend": "docker"})
    project.call("run", "--gpu", "none", status=0)
    tagged = [image for image in new_images() if "torch-matrix:2.1" in str(image["RepoTags"])]
    a, b = (engine.api.inspect_image(image["Id"])["RootFS"]["Layers"] for image in tagged)
    assert a[:-1] == b[:-1] and a[-1] != b[-1]
    steps = [step["CreatedBy"] for step in engine.api.history(tagged[0]["Id"]) if step["Size"]]
    assert "nvidia.txt" in steps[1]


def test_ctrl_c_does_not_wait_for_a_stalled_download(project, index):
    project.matrix(NEW)
    index.fault = "stall"
    process = project.start("run", "--gpu", "none", MATRIX_STALL_TIMEOUT="60")
    wait_until(lambda: index.downloads)
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=15)
    assert process.returncode == 130


@pytest.mark.real
def test_a_killed_image_build_leaves_no_container(project, index, new_images, engine):
    index.add_torch("2.1.1", "12.1", code="import os; os.execvp('sleep', ['sleep', '600'])")
    project.matrix({"torch": "2.1.1", "python": "3.8", "backend": "docker"})
    before = {container["Id"] for container in engine.api.containers(all=True)}

    def ours():
        found = engine.api.containers(all=True, filters={"label": "torch-matrix"})
        return [c for c in found if c["Id"] not in before and "import torch" in c["Command"]]

    process = project.start("run", "--gpu", "none")
    wait_until(ours, 300)
    process.kill()
    process.communicate()
    wait_until(lambda: not ours(), 30)
    assert "to build" in project.call("plan").stdout
