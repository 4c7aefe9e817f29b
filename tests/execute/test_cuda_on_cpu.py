"""`--cuda-on-cpu` runs each usual way of saying CUDA, on old torch and on new."""

import pytest

from tests.support.fixtures import CURRENT_TORCH
from tests.support.upstream_races import OLD_TORCH_HANGS_AT_EXIT

RUN = ("run", "--gpu", "none", "--repeat", 1)
EVERY_TORCH = f"""\
import io, pickle, tempfile, torch; {OLD_TORCH_HANGS_AT_EXIT}
from torch import cuda, distributed, nn
assert cuda.is_available() and cuda.device_count() == 1
cuda.set_device("cuda:1")
assert cuda.current_device() == 1 and cuda.get_device_properties(0).total_memory > 0
torch.set_default_tensor_type("torch.cuda.DoubleTensor")
assert torch.ones(1).dtype == torch.float64
torch.set_default_tensor_type(cuda.FloatTensor)
x = torch.ones(2, 3, device="cuda").pin_memory().cuda(0).to("cuda:0").to(device=0)
assert x.to(torch.device("cuda"), torch.int64).type(cuda.FloatTensor).dtype == torch.float32
assert isinstance(x, cuda.FloatTensor) and cuda.LongTensor([2], device="cuda").item() == 2
assert pickle.loads(pickle.dumps(torch.zeros))(1, device="cuda") == x.new_zeros(1, device=0)
torch.rand(1, generator=torch.Generator("cuda"), device="cuda")
with cuda.device(0), torch.random.fork_rng([0]), cuda.stream(cuda.Stream()):
    start, end = cuda.Event(enable_timing=True), cuda.current_stream().record_event()
    start.record()
assert end.elapsed_time(start) >= 0 and cuda.memory_stats()["any"] == 0
(batch,) = torch.utils.data.DataLoader([x], pin_memory=True)

file, tag = io.BytesIO(), torch.serialization.location_tag
torch.serialization.location_tag = lambda storage: "cuda:3"  # As if it were saved on a GPU.
torch.save(x, file)
torch.serialization.location_tag = tag
assert b"cuda:3" in file.getvalue()
for place in None, "cuda", lambda storage, _: storage.cuda(0):
    assert torch.load(io.BytesIO(file.getvalue()), place).sum() == 6

distributed.init_process_group("nccl", "file://" + tempfile.mktemp(), rank=0, world_size=1)
model = nn.Sequential(nn.Linear(3, 2), nn.BatchNorm1d(2)).cuda()
assert nn.DataParallel(model, [0, 1])(x).equal(nn.parallel.data_parallel(model, x, [0]))
model = nn.SyncBatchNorm.convert_sync_batchnorm(model).to("cuda")
model = nn.parallel.DistributedDataParallel(model, device_ids=[0], output_device=0)
optimizer, scaler = torch.optim.Adam(model.parameters()), cuda.amp.GradScaler()
with cuda.amp.autocast():
    loss = model(x[:, None].expand(2, 2, 3)).sum()
scaler.scale(loss).backward()
scaler.step(optimizer)
"""
OLD_TORCH = """
def zeros(x): return torch.zeros(2, device=x.device)
file = io.BytesIO()
torch.jit.save(torch.jit.script(zeros), file)
assert torch.jit.load(io.BytesIO(file.getvalue()), "cuda")(x).sum() == 0
"""
NEW_TORCH = """
with torch.device("cuda"): assert torch.ones(1).is_cpu
with torch.device("meta"): assert torch.ones(1).is_meta
torch.optim.AdamW(nn.Linear(1, 1, device="cuda").parameters(), fused=True, capturable=True)
from torch.distributed.device_mesh import init_device_mesh
assert init_device_mesh("cuda", (1,)).device_type == "cpu"
"""


@pytest.mark.real
def test_old_torch_and_what_is_said_without_the_flag(project, torch_python):
    project.case("every_way", EVERY_TORCH + OLD_TORCH)
    project.case("moves", "import torch; torch.ones(1).cuda()")
    project.case("declares", "import torch; torch.ones(1).cuda()", needs={"gpus": 1})
    project.case("half", "import torch; torch.ones(1).cuda().half().softmax(0)")
    project.matrix({"interpreter": str(torch_python("1.7.1"))})
    project.call(*RUN, status=1)
    cells = project.by_case()
    assert (cells["every_way"]["status"], cells["moves"]["status"]) == ("fail", "skipped")
    assert all("give --cuda-on-cpu" in cells[name]["message"] for name in ("every_way", "moves"))
    assert not any(cell["cuda_on_cpu"] for cell in cells.values())

    project.call(*RUN, "--cuda-on-cpu", "--reuse", status=0)
    marked = project.by_case()
    statuses = {name: cell["status"] for name, cell in marked.items() if cell["cuda_on_cpu"]}
    assert statuses == {"every_way": "pass", "moves": "pass", "declares": "pass", "half": "skipped"}
    assert "cannot stand in" in marked["half"]["message"]
    assert all(marked[name]["key"] != cells[name]["key"] for name in cells)


@pytest.mark.real
def test_new_torch(project, torch_python):
    project.case("every_way", EVERY_TORCH + NEW_TORCH, cuda_on_cpu=True)
    project.matrix({"interpreter": str(torch_python(CURRENT_TORCH))})
    project.call(*RUN, status=0)
    assert [(cell["status"], cell["cuda_on_cpu"]) for cell in project.cells()] == [("pass", True)]
