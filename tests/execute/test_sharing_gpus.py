"""GPUs that are shared: with another run, with another program, and as MIG devices."""

import random
import threading
import time
import uuid
from dataclasses import replace

import pytest

from tests.machines.helpers import HERE
from tests.support.compiler import USE_GPU, shared_library
from tests.support.planning import gpu
from tests.support.project import wait_until
from torch_matrix.executors.gpu_locks import GpuLocks
from torch_matrix.executors.leases import Leases

NVML = """
from types import SimpleNamespace
class NVMLError(Exception): pass
def nvmlInit(): pass
def nvmlShutdown(): pass
def nvmlSystemGetDriverVersion(): return "535.54.03"
def nvmlDeviceGetCount(): return 1
def nvmlDeviceGetHandleByIndex(index): return UUID, "NVIDIA A100"
def nvmlDeviceGetUUID(device): return device[0]
def nvmlDeviceGetName(device): return device[1]
def nvmlDeviceGetCudaComputeCapability(device): return 8, 0
def nvmlDeviceGetMinorNumber(device): return 0
def nvmlDeviceGetMemoryInfo(device): return SimpleNamespace(total=40 << 30, used=USED << 30)
def nvmlDeviceGetMigMode(device): return [bool(MIG)] * 2
def nvmlDeviceGetMaxMigDeviceCount(device): return 7
def nvmlDeviceGetMigDeviceHandleByIndex(device, slot):
    if slot >= len(MIG): raise NVMLError
    return f"MIG-{UUID[4:-1]}{slot}", f"NVIDIA A100 MIG {MIG[slot]}"
"""


@pytest.fixture
def a100(project, plain, tmp_path, monkeypatch):
    """a100(used, mig) gives the project a stand-in driver, with a GPU that no other test has."""
    monkeypatch.delenv("MATRIX_GPU_LOCKS")

    def install(used=0, mig=()):
        name = f"GPU-{uuid.uuid4()}"
        shared_library((HERE / "fake_libcuda.c").read_text(), tmp_path / "libcuda.so.1")
        (tmp_path / "pynvml.py").write_text(f"UUID, USED, MIG = {(name, used, mig)!r}\n{NVML}")
        folder = str(tmp_path)
        project.variables |= {
            "PYTHONPATH": folder,
            "LD_LIBRARY_PATH": folder,
            "TEST_GPU_UUIDS": name,
        }
        project.matrix(plain)

    return install


def test_two_runs_take_turns(project, a100, tmp_path):
    a100()
    code = f"""
        import os, time
        {USE_GPU}
        os.mkdir("{tmp_path}/busy")
        # The first cell holds the GPU until the other run has said that it waits.
        while not os.path.exists("{tmp_path}/go"): time.sleep(0.02)
        time.sleep(0.1)
        open("{tmp_path}/order", "a").write("%d\\n" % os.getppid())
        os.rmdir("{tmp_path}/busy")
    """
    project.case("works", code, params={"n": [1, 2, 3]})
    first = project.start("run", "--gpu", "0", "--out", tmp_path / "a")
    wait_until((tmp_path / "busy").exists)
    second = project.start("run", "--gpu", "0", "--out", tmp_path / "b")
    assert any("Another run is using the NVIDIA A100" in line for line in second.stderr)
    (tmp_path / "go").touch()
    for run in (first, second):
        run.communicate()
        assert run.returncode == 0
    order = (tmp_path / "order").read_text().split()
    assert len(order) == 6 and order[0] != order[1]


def test_a_full_gpu_is_named_beside_a_cudnn_error(project, a100):
    a100(used=38)
    project.case("conv", "raise RuntimeError('cuDNN error: CUDNN_STATUS_NOT_INITIALIZED')")
    project.case("other", "raise ValueError('no')")
    said = " ".join(project.call("run", "--gpu", "0", status=1).stderr.split())
    assert "Another program holds 38" in said
    cells = project.by_case()
    assert "matrix: Another program holds 38" in cells["conv"]["message"]
    assert "Another" not in cells["conv"]["signature"] + cells["other"]["message"]


def test_mig_devices_are_columns_and_a_cell_gets_one(project, a100):
    a100(mig=("3g.20gb", "1g.5gb", "1g.5gb"))
    project.case("one", f"{USE_GPU}; assert os.environ['CUDA_VISIBLE_DEVICES'].count('MIG-') == 1")
    project.case("two", "pass", needs={"gpus": 2})
    project.call("run", "--gpu", "0")
    assert {(cell["gpu"], cell["case"], cell["status"]) for cell in project.cells()} == {
        (f"NVIDIA A100 MIG {kind}", *outcome)
        for kind in ("3g.20gb", "1g.5gb")
        for outcome in (("one", "pass"), ("two", "skipped"))
    }


def test_a_run_leaves_the_queues_that_it_joined_out_of_order(monkeypatch):
    monkeypatch.delenv("MATRIX_GPU_LOCKS")
    gpus = [replace(gpu(index), uuid=f"GPU-{index}-{uuid.uuid4()}") for index in range(3)]
    busy, ours, theirs = GpuLocks(), GpuLocks(), GpuLocks()
    assert busy.take(gpus[1:], 2)
    busy.stop_waiting(gpus)
    assert ours.take(gpus[1:], 2) == []  # As when a cell of its own has the first GPU.
    assert theirs.take(gpus, 3) == []
    busy.release(gpus)
    assert ours.take(gpus, 2) == []
    assert theirs.take(gpus, 3) == gpus


@pytest.mark.parametrize("seed", range(4))
def test_runs_never_hold_one_gpu_together_and_all_end(seed, monkeypatch):
    monkeypatch.delenv("MATRIX_GPU_LOCKS")
    gpus = [replace(gpu(index), uuid=f"GPU-{uuid.uuid4()}") for index in range(3)]
    holders, clashes = {}, []

    def work(leases, choices, chance):
        for _ in range(8):
            count = chance.randint(1, len(choices))
            with leases.hold(choices, count, chance.random() < 0.2, None) as lease:
                clashes.extend(g for g in lease.gpus if holders.setdefault(g, lease) is not lease)
                time.sleep(0.002)
                for one in lease.gpus:
                    del holders[one]

    chance, threads = random.Random(seed), []
    for leases in (Leases(), Leases(), Leases()):
        choices = chance.sample(gpus, chance.randint(1, 3))
        for _ in range(2):
            arguments = leases, choices, random.Random(chance.random())
            threads.append(threading.Thread(target=work, args=arguments, daemon=True))
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(30)
    assert not clashes and not any(thread.is_alive() for thread in threads)
