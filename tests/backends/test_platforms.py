"""Machines unlike this one, from what their drivers, engines and libraries say."""

import ctypes
import subprocess
import sys
from types import SimpleNamespace

import pytest

import torch_matrix
from tests.support.planning import gpu
from torch_matrix import catalog
from torch_matrix.agent import exec_stack
from torch_matrix.backends import hardware
from torch_matrix.backends.docker import gpus
from torch_matrix.backends.docker.pull import error_in
from torch_matrix.backends.docker.remote_gpus import parse_smi
from torch_matrix.build.dockerfile import render_dockerfile
from torch_matrix.errors import InputError
from torch_matrix.executors.verify import verify
from torch_matrix.plan.columns import GpuChoice, columns_of
from torch_matrix.plan.expand import environment_for
from torch_matrix.settings import Settings

SMI = """\
0, GPU-aa, NVIDIA A100-SXM4-40GB, 40960, 37, 470.57.02
1, GPU-bb, Tesla V100-PCIE-32GB, 32510, 30000, 470.57.02
Field "compute_cap" is not a valid field to query.
GPU 0: NVIDIA A100-SXM4-40GB (UUID: GPU-aa)
  MIG 3g.20gb     Device  0: (UUID: MIG-01)
  MIG 1g.5gb      Device  1: (UUID: MIG-02)
  MIG 1g.5gb      Device  2: (UUID: MIG-03)
GPU 1: Tesla V100-PCIE-32GB (UUID: GPU-bb)
"""


def test_an_old_driver_and_its_mig_devices_become_columns():
    found = parse_smi(SMI)
    assert [(column.name, column.arch) for column in columns_of(found)] == [
        ("NVIDIA A100-SXM4-40GB MIG 3g.20gb", "8.0"),
        ("NVIDIA A100-SXM4-40GB MIG 1g.5gb", "8.0"),
        ("Tesla V100-PCIE-32GB", "7.0"),
    ]
    assert [one.cuda_name for one in found] == ["MIG-01", "MIG-02", "MIG-03", "1"]
    assert hardware.visible(found, "MIG-02") == [found[1]]
    for words, chosen in (("MIG-03", found[2:3]), ("0", found[:3]), ("A100", found[:3])):
        assert list(filter(GpuChoice.parse(words, catalog.load(), found).takes, found)) == chosen


def test_numbers_in_the_mask_are_cudas_own(monkeypatch):
    slow, fast = gpu(0, "Tesla T4", "7.5"), gpu(1, "NVIDIA A100", "8.0")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0")
    monkeypatch.setattr(hardware, "probe_gpus", lambda: ([slow, fast], ""))
    monkeypatch.setattr(hardware, "ask_cuda", lambda _: {"uuids": [fast.uuid]})
    assert hardware.local_gpus() == [fast]


def test_wsl2_gets_its_own_device_and_driver():
    attachment = gpus.by_device_nodes("node /dev/dxg\n", [gpu(0)])
    assert [device["PathOnHost"] for device in attachment.host_config["Devices"]] == ["/dev/dxg"]
    assert attachment.library_path == "/usr/lib/wsl/lib"


@pytest.mark.parametrize(
    ("info", "is_podman", "first_two"),
    [
        ({"Runtimes": {"nvidia": {}}}, False, ["runtime", "the nvidia runtime"]),
        ({"CDISpecDirs": ["/etc/cdi"]}, False, ["runtime", "cdi"]),
        ({"CDISpecDirs": ["/"], "DiscoveredDevices": ["nvidia.com/gpu=0"]}, False, None),
        ({}, True, None),
    ],
)
def test_the_order_of_the_ways_to_ask_for_a_gpu(info, is_podman, first_two):
    found = gpus.requests_for(SimpleNamespace(info=info, is_podman=is_podman), [gpu(0)])
    assert [one.method for one in found[:2]] == (first_two or ["cdi", "cdi, by number"])


def test_a_newer_engines_error_is_read():
    assert error_in({"errorDetail": {"message": "no"}}) == error_in({"error": "no"}) == "no"
    assert not error_in({"status": "Downloading", "progressDetail": {}})


@pytest.mark.parametrize(
    ("torch", "name", "verdict", "change"),
    [
        ("2.9", "GB10", "cpu_only", "torch==2.9.1+cu130"),
        ("2.6", "GH200", "cpu_only", "torch==2.6.0+cu126"),
        ("2.11", "GH200", "native", None),
        ("2.6", "H100", "native", None),
    ],
)
def test_check_knows_the_platform_that_a_gpu_comes_with(torch, name, verdict, change):
    found = torch_matrix.check(torch=torch, gpu=name, platform="x86_64" * (name == "H100"))
    assert found.verdict == verdict
    assert (found.change and found.change.install.split()[2]) == change


def test_builds_that_a_platform_lacks():
    with pytest.raises(InputError, match=r"no torch 1\.7\.1 on aarch64"):
        torch_matrix.check(torch="1.7.1", gpu="A100", platform="aarch64")
    mac = catalog.load(machine="macos-arm64")
    assert (
        "no macos-arm64 wheel for CUDA"
        in environment_for("2.11", "local", mac, cuda="13.0").missing
    )
    assert environment_for("2.11", "local", mac).build.cuda == "cpu"
    assert environment_for("2.11", "docker", mac).build.label == "2.11.0+cu130 (aarch64)"
    intel_mac = catalog.load(machine="macos-x86_64")
    assert environment_for("2.6.0", "local", intel_mac).missing


def test_the_flag_for_an_executable_stack_is_cleared(tmp_path):
    library = str(tmp_path / "old.so")
    command = ["cc", "-shared", "-Wl,-z,execstack", "-o", library, "-x", "c", "-"]
    subprocess.run(command, input="int answer(void) { return 42; }", text=True, check=True)

    def stack_flags():
        listing = subprocess.check_output(["readelf", "-lW", library], text=True)
        return next(line for line in listing.splitlines() if "GNU_STACK" in line).split()[-2]

    assert stack_flags() == "RWE"
    exec_stack.clear_flag(library)
    assert stack_flags() == "RW" and ctypes.CDLL(library).answer() == 42


def test_only_torch_2_gets_a_compiler_and_an_image_without_one_says_so(tmp_path):
    old, new = (environment_for(torch, "docker", catalog.load()) for torch in ("1.13", "2.0"))
    assert "g++" not in render_dockerfile(old, Settings(tmp_path))
    assert "g++" in render_dockerfile(new, Settings(tmp_path)).partition("FROM interpreter")[0]
    [note] = verify(new, {"python": "3.10.1", "image_lacks": ["g++", "make"]})
    assert "built without g++ make" in note


@pytest.mark.parametrize("error", ["KeyError('x')", "EOFError('x')", "RecursionError('x')"])
def test_a_fault_of_ours_is_no_traceback_and_not_status_1(tmp_path, error):
    code = f"""
import torch_matrix.cli.main, torch_matrix
def check(**_): raise {error}
torch_matrix.check = check
torch_matrix.cli.main.main()
"""
    command = [sys.executable, "-c", code, "check"]
    done = subprocess.run(command, capture_output=True, text=True, env={"TMPDIR": str(tmp_path)})
    assert done.returncode == 3 and "Traceback" not in done.stderr
    [kept] = tmp_path.glob("matrix-error-*")
    assert str(kept) in done.stderr and "Traceback" in kept.read_text()


@pytest.mark.parametrize("arguments", [["check", "--torch", "2.6"], ["plan"], ["run"]])
def test_commands_answer_for_a_mac(project, tmp_path, arguments):
    (tmp_path / "sitecustomize.py").write_text(
        "import torch_matrix.model.platform as p; p.this_platform = lambda: p.MAC"
    )
    project.matrix({"torch": "2.6", "cuda": "12.4", "backend": "local"})
    project.case("one", "pass")
    done = project.call(*arguments, PYTHONPATH=str(tmp_path))
    assert "macos-arm64" in done.stdout + done.stderr
