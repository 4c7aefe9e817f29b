"""On a real GPU: a step limit, alone and under torchrun, beside the CPU's `--cuda-on-cpu`."""

import uuid

from tests.gpu.conftest import NEEDS_A_GPU
from tests.support.project import processes_marked

pytestmark = NEEDS_A_GPU

TRAIN = """\
import itertools, os, sys, torch
model = torch.nn.Linear(4, 1).cuda()
if "RANK" in os.environ:
    torch.cuda.set_device(0)
    torch.distributed.init_process_group(sys.argv[2])
    model = torch.nn.parallel.DistributedDataParallel(model, device_ids=[0])
optimizer, scaler = torch.optim.SGD(model.parameters(), 0.01), torch.amp.GradScaler()
for step in itertools.count(1):
    with torch.autocast("cuda"):
        loss = model(torch.ones(2, 4, device="cuda")).float().pow(2).mean()
    optimizer.zero_grad()
    scaler.scale(loss * (float("nan") if step >= int(sys.argv[1]) else 1)).backward()
    scaler.step(optimizer)
    scaler.update()
"""
TORCHRUN = "python -m torch.distributed.run --nproc_per_node {} train.py 1000 {}"


def run(project, env, commands, *flags):
    project.write("train.py", TRAIN)
    project.matrix(env, cases=[{"name": name, "run": run} for name, run in commands.items()])
    mark = uuid.uuid4().hex
    project.call("run", "--steps", 12, "--repeat", 1, *flags, MATRIX_TEST_MARK=mark)
    assert not processes_marked(mark)
    return {(cell["case"], cell["gpu"] != "cpu"): cell for cell in project.cells()}


def test_steps_on_the_gpu_and_on_the_cpu(project, env):
    commands = {"healthy": "python train.py 1000", "nan": "python train.py 3"}
    cells = run(project, env, commands, "--cuda-on-cpu")
    for on_gpu in (False, True):
        healthy, nan = cells["healthy", on_gpu], cells["nan", on_gpu]
        assert (healthy["status"], nan["status"]) == ("pass", "wrong"), (healthy, nan)
        assert healthy["cuda_on_cpu"] != on_gpu and (healthy["peak_gpu_memory"] > 0) == on_gpu
        assert len(healthy["training"]["losses"]) == 12 and healthy["training"]["step_seconds"] > 0


def test_steps_under_torchrun(project, env):
    """Two ranks can share one GPU through gloo, and not through NCCL."""
    commands = {"nccl": TORCHRUN.format(1, "nccl"), "gloo": TORCHRUN.format(2, "gloo")}
    cells = run(project, env, commands, "--gpu", 0)
    assert [cell["status"] for cell in cells.values()] == ["pass", "pass"], cells
    assert cells["nccl", True]["message"].startswith("stopped after 12 steps;")
    assert "12 steps in each of 2 processes" in cells["gloo", True]["message"]
