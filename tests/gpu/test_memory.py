"""Nothing that a cell does to a real GPU reaches another's result. These need the GPU alone."""

import signal

import pynvml
import pytest

from tests.gpu.conftest import NEEDS_A_GPU
from tests.support.project import processes_marked, wait_until
from torch_matrix.backends.hardware import local_gpus

pytestmark = NEEDS_A_GPU

#: No two of these fit at once.
GREEDY = """\
import os, signal, time, torch
size = int(torch.cuda.get_device_properties(0).total_memory * 0.6)
held = torch.empty(size, dtype=torch.uint8, device="cuda")
"""
ENDINGS = {
    "a_asserts": ("fail", "held[torch.tensor([size], device='cuda')].item()"),
    "b_crashes": ("crash", "os.kill(os.getpid(), signal.SIGSEGV)"),
    "c_hangs": ("timeout", "torch.cuda._sleep(10**11); torch.cuda.synchronize()"),
    "d_leaves_a_child": ("pass", "if os.fork() == 0: os.setsid(); time.sleep(600)"),
    "e_last": ("pass", ""),
}


def share_in_use():
    pynvml.nvmlInit()
    try:
        handle = pynvml.nvmlDeviceGetHandleByUUID(local_gpus()[0].uuid)
        memory = pynvml.nvmlDeviceGetMemoryInfo(handle)
    finally:
        pynvml.nvmlShutdown()
    return memory.used / memory.total


def test_each_cell_finds_the_gpu_free_however_the_last_one_ended(project, env):
    for name, (_, code) in ENDINGS.items():
        project.case(name, GREEDY + code, timeout=5 if name == "c_hangs" else 60)
    project.matrix(env)
    project.call("run", "--gpu", "0", status=1)
    cells = project.by_case()
    assert [cell["message"] for cell in cells.values() if "memory" in cell["message"]] == []
    assert [cells[name]["status"] for name in ENDINGS] == [end[0] for end in ENDINGS.values()]


def test_cells_that_crowd_each_other_out_pass_alone(project, env):
    project.case("a", GREEDY + "time.sleep(1)", params={"n": [1, 2, 3]})
    project.matrix(env)
    project.call("run", "--gpu", "0", "--share-gpu", "3", status=0)
    assert [cell["status"] for cell in project.stored()] == ["pass"] * 3


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_ended_run_frees_the_gpu(project, env, tmp_path, how):
    project.case("a", GREEDY + "time.sleep(600)")
    project.matrix(env, env={"MATRIX_TEST_MARK": str(tmp_path)})
    process = project.start("run", "--gpu", "0")
    wait_until(lambda: share_in_use() > 0.6, 600)
    process.send_signal(how)
    process.communicate(timeout=30)
    wait_until(lambda: share_in_use() < 0.3 and not processes_marked(str(tmp_path)), 10)
    assert project.stored() == []
