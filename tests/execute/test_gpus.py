"""Several GPUs, which cannot be had: NVML and the driver are stood in for, and the rest is real."""

import itertools
import json

import psutil
import pytest

from tests.support.compiler import USE_GPU, shared_library
from tests.support.planning import gpu
from torch_matrix.backends.hardware import visible

NVML = """
import json, os, types
GPUS = json.loads(os.environ["TEST_GPUS"])
class NVMLError(Exception): pass
nvmlInit = nvmlShutdown = lambda: None
nvmlSystemGetDriverVersion = lambda: os.environ.get("TEST_DRIVER", "580.1")
nvmlDeviceGetCount = lambda: len(GPUS)
nvmlDeviceGetHandleByIndex = nvmlDeviceGetMinorNumber = lambda i: i
nvmlDeviceGetMemoryInfo = lambda i: types.SimpleNamespace(total=32 << 30, used=0)
nvmlDeviceGetUUID = lambda i: "GPU-%08x-0000-0000-0000-000000000000" % i
nvmlDeviceGetName = lambda i: GPUS[i][0]
nvmlDeviceGetCudaComputeCapability = lambda i: GPUS[i][1]
"""
DRIVER = """
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
int cuInit(int flags) {
    return getenv("TEST_LOST") && !access(getenv("TEST_LOST"), F_OK) ? 100 : 0;
}
static int has_context;
int cuDevicePrimaryCtxRetain(void *context, int device) { has_context = 1; return 0; }
int cuDevicePrimaryCtxGetState(int device, int *flags, int *on) { *on = has_context; return 0; }
int cuCtxGetCurrent(void *context) { return 0; }
int cuDeviceGetCount(int *count) { *count = 3; return 0; }
int cuDeviceGetName(char *name, int size, int device) { strcpy(name, "stand-in"); return 0; }
int cuDeviceGetUuid(char *id, int device) { memset(id, 0, 16); id[3] = device; return 0; }
"""
V100, RTX = "Tesla V100-PCIE-32GB", "NVIDIA GeForce RTX 3080"
HOLDS = f"""
    {USE_GPU}
    import json, os, time
    began = time.time()
    time.sleep(0.3)
    with open(os.environ["TEST_LOG"], "a") as log:
        print(json.dumps([os.environ["CUDA_VISIBLE_DEVICES"], began, time.time()]), file=log)
"""


@pytest.fixture
def machine(project, plain, tmp_path):
    (tmp_path / "pynvml.py").write_text(NVML)
    shared_library(DRIVER, tmp_path / "libcuda.so.1")
    project.variables |= {
        "PYTHONPATH": str(tmp_path),
        "LD_LIBRARY_PATH": str(tmp_path),
        "CUDA_VISIBLE_DEVICES": "0,1,2",
        "TEST_GPUS": json.dumps([[V100, [7, 0]], [V100, [7, 0]], [RTX, [8, 6]]]),
        "TEST_LOG": str(tmp_path / "log"),
    }
    project.matrix(plain)
    return lambda: [json.loads(line) for line in (tmp_path / "log").read_text().splitlines()]


def overlapping(spans):
    return [
        (a[0], b[0]) for a, b in itertools.combinations(spans, 2) if a[1] < b[2] and b[1] < a[2]
    ]


def test_each_kind_is_a_column_and_twins_share_the_work(project, machine):
    project.case("a", HOLDS, params={"n": [1, 2, 3, 4]})
    project.case("pair", HOLDS, needs={"gpus": 2})
    project.call("run", "--gpu", "all", status=0)
    cells = project.cells()
    assert [cell["gpu"] for cell in cells].count(V100) == 5
    pair = {cell["gpu"]: cell["status"] for cell in cells if cell["case"] == "pair"}
    assert pair == {"cpu": "skipped", V100: "pass", RTX: "skipped"}
    assert {span[0] for span in machine()} == {"-1", "0,1", "0", "1", "2"}
    together = overlapping(machine())
    assert not any("-1" in pair for pair in together)
    assert together and not any(set(a.split(",")) & set(b.split(",")) for a, b in together)


def test_one_gpu_by_number_and_a_new_driver(project, machine):
    project.case("a", HOLDS, params={"n": [1, 2]})
    project.call("run", "--gpu", "1", status=0)
    assert "0 run, 2 reused" in project.call("run", "--gpu", "1", "--reuse").stdout
    project.call("run", "--gpu", "1", "--reuse", status=0, TEST_DRIVER="590.1")
    assert [span[0] for span in machine()] == ["1"] * 4


def test_a_failure_while_sharing_is_run_again_alone(project, machine):
    code = f"""
        {USE_GPU}
        import fcntl, os, time
        memory = open(os.environ["TEST_LOG"], "a")
        fcntl.flock(memory, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(0.4)
    """
    project.case("a", code, params={"n": [1, 2, 3]})
    project.call("run", "--gpu", "sm_86", "--share-gpu", "3", status=0)
    assert [cell["status"] for cell in project.stored()] == ["pass"] * 3


def test_the_driver_is_kept_awake_for_the_cells_and_no_longer(project, machine):
    code = f"""
        {USE_GPU}
        import glob, json, os
        def has_driver(maps):
            try:
                return os.environ["LD_LIBRARY_PATH"] + "/libcuda" in open(maps).read()
            except OSError:
                return False
        holders = [int(p.split("/")[2]) for p in glob.glob("/proc/[0-9]*/maps") if has_driver(p)]
        holders.remove(os.getpid())
        print(json.dumps(holders), file=open(os.environ["TEST_LOG"], "a"))
    """
    project.case("a", code, params={"n": [1, 2]})
    project.call("run", "--gpu", "2", status=0)
    [first], [second] = machine()
    assert first == second and not psutil.pid_exists(first)


def test_a_cell_that_never_uses_its_gpu_gets_no_tick(project, machine, plain):
    project.write("idle.py", "import ctypes; ctypes.CDLL('libcuda.so.1').cuInit(0)")
    project.write("works.py", USE_GPU)
    project.write("test_a.py", "def test_a(): pass")
    child = {"name": "child", "run": "sh -c 'python -u works.py'"}
    project.matrix(plain, cases=["idle.py", "test_a.py", "works.py", child])
    assert "never used the GPU" in project.call("run", "--gpu", "2", status=0).stdout
    assert [cell["status"] for cell in project.cells()] == ["skipped"] * 2 + ["pass"] * 2


@pytest.mark.real
def test_a_test_that_wants_cuda_is_skipped_only_beside_a_gpu(project, machine, torch_python):
    test = "class A(unittest.TestCase):\n  def test_a(self): torch.ones(1).cuda()"
    project.write("test_a.py", f"import torch, unittest\n{test}")
    project.matrix({"interpreter": torch_python("1.7.1")}, cases=[{"run": "python -m unittest"}])
    for gpus, status in (("2,cpu", "skipped"), ("none", "fail")):
        project.call("run", "--gpu", gpus, "--repeat", 1)
        assert project.cells()[0]["status"] == project.cells()[0]["tests"][0]["status"] == status


def test_a_gpu_that_the_process_cannot_see_is_an_error(project, machine, plain):
    project.case("a", "")
    project.matrix(plain | {"env": {"LD_LIBRARY_PATH": None}})
    project.call("run", "--gpu", "2", status=3)
    [cell] = project.cells()
    assert (cell["status"], "did not arrive" in cell["message"]) == ("error", True)


def test_a_gpu_that_is_lost_in_mid_run_is_no_failure_of_the_case(project, machine, tmp_path):
    project.case("a", "import os; open(os.environ['TEST_LOST'], 'w'); raise OSError('unknown')")
    project.case("b", "")
    project.call("run", "--gpu", "2", status=3, TEST_LOST=str(tmp_path / "lost"))
    assert [cell["status"] for cell in project.cells()] == ["error", "error"]


@pytest.mark.real
def test_a_script_that_falls_back_to_the_cpu_is_no_pass_on_the_gpu(project, machine, torch_python):
    """The stand-in driver starts, and is of no use to a real torch, as one that is too old."""
    project.case(
        "a", "import torch; torch.ones(1, device='cuda' if torch.cuda.is_available() else 'cpu')"
    )
    project.matrix({"interpreter": torch_python("1.7.1")})
    project.call("run", "--gpu", "2,cpu", status=3)
    cpu, card = project.cells()
    assert (cpu["status"], card["status"]) == ("pass", "unavailable")
    assert "torch cannot use this GPU" in card["message"] and "driver" in card["message"]


@pytest.mark.parametrize(
    ("mask", "indexes"),
    [(None, [0, 1, 2]), ("", []), ("2,0", [2, 0]), ("1,-1,0", [1]), ("GPU-00000002", [2])],
)
def test_cuda_visible_devices(mask, indexes):
    assert [found.index for found in visible([gpu(0), gpu(1), gpu(2)], mask)] == indexes
