"""On a real GPU: whether a cell used it, and what became of the losses that it backpropagated."""

from tests.gpu.conftest import NEEDS_A_GPU

pytestmark = NEEDS_A_GPU

TRAIN = """\
import os, time, torch
def train(bad=(), steps=8, dtype=torch.float32, scaler=None):
    weight = torch.ones(2, requires_grad=True, device="cuda")
    optimizer = torch.optim.SGD([weight], 1e-4)
    for step in range(1, steps + 1):
        loss = (weight * weight).sum().to(dtype) * (float("nan") if step in bad else 1)
        optimizer.zero_grad()
        (scaler.scale(loss) if scaler else loss).backward()
        scaler.step(optimizer) if scaler else optimizer.step()
        scaler and scaler.update()
"""
IDLE, PASS = ("skipped", "it never used the GPU."), ("pass", "")
NEVER_WAITS = """
weight = torch.ones(2, requires_grad=True, device="cuda")
weight.sum().backward()
weight.sum().backward()
torch.cuda.synchronize()
held = torch.cuda.memory_allocated()
torch.cuda._sleep(2 * 10**9)
for _ in range(20): weight.sum().backward()
assert not torch.cuda.current_stream().query(), "something has waited for the GPU"
assert torch.cuda.memory_allocated() == held
"""
IN_A_GRAPH = """
weight, graph = torch.ones(2, requires_grad=True, device="cuda"), torch.cuda.CUDAGraph()
with torch.cuda.stream(torch.cuda.Stream()): (weight * 2).sum().backward()
weight.grad = None
with torch.cuda.graph(graph): (weight * 2).sum().backward()
graph.replay()
assert weight.grad.tolist() == [2, 2]
"""
BY_THE_DRIVER = """
import ctypes
driver, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
assert not driver.cuInit(0) and not driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
"""
SCRIPTS = {
    "on_the_cpu": ("torch.ones(1) + 1", IDLE),
    "asks_its_name": ("print(torch.cuda.is_available(), torch.cuda.get_device_name())", IDLE),
    "resets": ("torch.ones(1).cuda(); torch.cuda.reset_peak_memory_stats()", PASS),
    "leaves_at_once": ("torch.ones(1).cuda(); os._exit(0)", PASS),
    "by_the_driver": (BY_THE_DRIVER, PASS),
    "unobserved": (BY_THE_DRIVER + "time.sleep(0.5); os._exit(0)", PASS),
    "never_waits": (NEVER_WAITS, PASS),
    "in_a_graph": (IN_A_GRAPH, PASS),
    "last_step": ("train([1200], 1200)", ("wrong", "the loss is nan in step 1200")),
    "bfloat16": ("train([3], dtype=torch.bfloat16)", ("wrong", "the loss is nan in step 3")),
    "scaler_skips": ("train([2, 8], dtype=torch.float16, scaler=torch.amp.GradScaler())", PASS),
}


def test_gpu_use_and_losses(project, env):
    for name, (code, _) in SCRIPTS.items():
        project.case(name, TRAIN + code)
    project.matrix(env)
    project.call("run", "--gpu", "0", "--share-gpu", 4, "--repeat", 1, status=1)
    found = {n: (c["status"], c["message"].split("\n")[0]) for n, c in project.by_case().items()}
    assert found == {name: ending for name, (_, ending) in SCRIPTS.items()}
