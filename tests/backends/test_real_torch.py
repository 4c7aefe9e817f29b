"""Real wheels, real images."""

import shutil
import subprocess

import pytest

from tests.support.fixtures import site_settings

pytestmark = pytest.mark.real


@pytest.mark.parametrize("backend", ["local", "docker"])
def test_integer_division_across_three_releases(project, request, backend):
    request.getfixturevalue("engine" if backend == "docker" else "old_wheels")
    matrix = {"torch": ["1.5.1", "1.6.0", "1.7.1"], "backend": backend}
    project.write("matrix.yaml", {"matrix": matrix, "cases": "shipped:integer-division"})
    project.call("run", "--gpu", "none", status=0)
    old, broken, new = project.cells()
    assert (old["torch"], old["status"], [*old["values"].values()]) == ("1.5.1", "pass", [2])
    assert (broken["status"], broken["expectation"]) == ("fail", "still_broken")
    assert broken["message"].startswith("RuntimeError: Integer division")
    assert (new["torch"], new["status"], [*new["values"].values()]) == ("1.7.1", "pass", [2.5])
    assert (new["cuda"], new["cudnn"]) == ("10.2", "7.6.5")


def test_the_stack_and_a_prediction_from_it(project, torch_env):
    project.matrix(torch_env, gpus=["V100", "sm_86"])
    project.case("a", "import torch\ntorch.backends.cudnn.allow_tf32 = False")
    project.call("run", "--gpu", "none", status=0)
    report = project.report()
    [stack] = report["stacks"].values()
    assert stack["arch_list"] == ["sm_37", "sm_50", "sm_60", "sm_70", "sm_75"]
    assert (stack["packages"]["torch"], stack["tf32"]["cudnn"]) == ("1.7.1", False)
    assert any("libcudart" in path for path in stack["libraries"])
    assert stack["shm_size"] == shutil.disk_usage("/dev/shm").total
    assert stack["limits"]["nofile"] > 0
    assert {cell["gpu"]: (cell["status"], cell["prediction"]) for cell in report["cells"]} == {
        "cpu": ("pass", None),
        "V100": ("not_run", "native"),
        "sm_86": ("not_run", "unsupported"),
    }


def test_the_agent_under_python_3_6_which_is_fetched_without_conda(project, old_wheels):
    project.write(
        "matrix.yaml", {"matrix": {"torch": "1.7.1", "python": "3.6", "backend": "local"}}
    )
    project.case("forked", "import sys, torch\nassert sys.version_info[:2] == (3, 6)")
    project.case("checked", "import torch, matrix_case\nmatrix_case.check('x', torch.ones(1) / 0)")
    project.case("slow", "import time\ntime.sleep(60)", timeout=1)
    project.call("run", "--gpu", "none", status=1, PATH="/usr/bin:/bin")
    statuses = {name: cell["status"] for name, cell in project.by_case().items()}
    assert statuses == {"forked": "pass", "checked": "wrong", "slow": "timeout"}


def test_a_case_imports_its_project_and_its_requirements(project, torch_env):
    project.write("requirements.txt", "torch==1.4.0\nsix==1.16.0\n")
    project.write("src/mylib/__init__.py", "import six\nANSWER = 42")
    project.write("configs/a.txt", "7")
    project.case("a", "import torch, mylib\nassert open('../configs/a.txt').read() == '7'")
    project.matrix(torch_env, project=".", requirements="requirements.txt")
    project.call("run", "--gpu", "none", status=0)
    assert project.cells()[0]["torch"] == "1.7.1"


def test_a_container_gets_nothing_of_the_host_unless_asked(project, torch_image):
    project.write("data/x", "1")
    project.case(
        "a",
        """
        import os, socket
        assert "HOST_ONLY" not in os.environ and os.environ["GIVEN"] == "$HOME; x"
        assert "eth0" not in dict(socket.if_nameindex()).values()
        assert open("/data/x").read() == "1" and not os.access("/data/x", os.W_OK)
        assert os.statvfs("/dev/shm").f_blocks * os.statvfs("/dev/shm").f_frsize == 32 << 20
        """,
    )
    own = {"image": torch_image("1.7.1"), "mounts": "data:/data", "shm_size": "32m"}
    project.matrix(own, env={"GIVEN": "$HOME; x"})
    project.call("run", "--gpu", "none", status=0, HOST_ONLY="1")
    assert project.cells()[0]["torch"] == "1.7.1"


def test_another_build_than_the_one_asked_for_is_refused(project, torch_python):
    project.matrix({"interpreter": torch_python("1.7.1"), "torch": "1.6.0"})
    project.case("a", "import torch")
    project.call("run", "--gpu", "none", status=3)
    [cell] = project.cells()
    assert cell["status"] == "unavailable"
    assert cell["message"] == "asked for torch 1.6.0, but it loaded 1.7.1"


def test_shell(project, torch_env):
    project.matrix(torch_env)
    project.case("a", "")
    code = "import sys, torch; print(torch.__version__, input()); sys.exit(7)"
    done = project.call("shell", "torch1.7*", "--", "python", "-c", code, stdin="hi\n", status=7)
    assert done.stdout == "1.7.1 hi\n"
    assert project.call("shell", "torch1.7*", stdin="python -V\n").stdout.startswith("Python 3.8")


def test_a_rendered_folder_builds_with_plain_docker_build(project, engine, stand_in_index):
    if not shutil.which("docker"):
        pytest.skip("needs the docker command")
    project.matrix({"name": "old", "torch": "1.7.1"})
    project.call("render", "--out", "images", status=0)
    network = f"--network={site_settings().build_network or 'default'}"
    folder, tag = project.folder / "images/old", "matrix-test-rendered"
    subprocess.run(["docker", "build", "-q", network, "-t", tag, folder], check=True)
    try:
        project.matrix({"image": tag})
        project.case("a", "import torch")
        project.call("run", "--gpu", "none", status=0)
        assert project.cells()[0]["torch"] == "1.7.1"
    finally:
        engine.api.remove_image(tag)


def test_a_base_image_out_of_reach_names_the_setting(project, engine):
    project.matrix({"torch": "1.7.1", "backend": "docker"})
    project.case("a", "")
    project.call("run", "--gpu", "none", status=3, MATRIX_BASE_IMAGE="127.0.0.1:1/none:1")
    [cell] = project.cells()
    assert cell["status"] == "unavailable"
    assert "MATRIX_BASE_IMAGE" in cell["message"]
