"""`matrix upgrade` on a real GPU."""

import json
import os
import subprocess

from tests.gpu.conftest import NEEDS_A_GPU

pytestmark = NEEDS_A_GPU

#: The old side stands for a release in which this tensor was contiguous.
TRAINING = """\
import os, torch
model = torch.nn.Linear(4, 6).cuda()
optimizer = torch.optim.SGD(model.parameters(), 0.1)
while True:
    out = model(torch.randn(8, 4).cuda()).t()
    out = out.contiguous() if os.environ["SIDE"] == "old" else out
    loss = out.view(-1).pow(2).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""


def test_a_patched_training_gives_the_old_losses_on_the_gpu(project, env):
    project.write("train.py", TRAINING)
    sides = (env | {"name": name, "env": {"SIDE": name}} for name in ("old", "new"))
    project.matrix(*sides, cases=["train.py"])
    flags = "--gpu", "0", "--steps", "10", "--json"
    answer = json.loads(project.call("upgrade", "old", "new", *flags, status=0).stdout)
    assert [(one["line"], one["fix"]) for one in answer["breaks"]] == [(7, "patched")]
    assert answer["confirmed"] and answer["comparison"]["steps"] == 10
    assert answer["new"]["device"] != "cpu"


#: No GPU multiplies matrices of integers, and no rule knows that, so the old side has to.
SPLIT_TRAINING = """\
import os, torch
from torch import nn
layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.Tanh(), nn.Dropout(), nn.Flatten()
model = nn.Sequential(*layers, nn.Linear(288, 6)).cuda()
optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9)
while True:
    out = model(torch.randn(8, 3, 8, 8, device="cuda")).t()
    out = out.contiguous() if os.environ["SIDE"] == "old" else out
    counts = torch.randint(3, (48, 2)).cuda() @ torch.tensor([[1], [2]]).cuda()
    loss = (out.view(-1) - counts[:, 0]).pow(2).mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""


def relabelled(python, folder, release):
    """Return an interpreter with the same torch, whose record says that it is another release."""
    subprocess.run([python, "-m", "venv", "--without-pip", folder], check=True)
    (site,) = folder.glob("lib/python*/site-packages")
    paths = subprocess.check_output([python, "-c", "import sys; print(*sys.path, sep='\\n')"])
    (site / "real.pth").write_bytes(paths)
    (record := site / f"torch-{release}.dist-info").mkdir()
    (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: torch\nVersion: {release}\n")
    return str(folder / "bin/python")


def test_a_torch_that_cannot_use_the_gpu_is_compared_from_the_cpu(project, request, tmp_path):
    new = os.environ.get("MATRIX_TEST_PYTHON") or request.getfixturevalue("torch_python")("2.11.0")
    sides = {"old": relabelled(new, tmp_path / "old", "1.4.0"), "new": new}
    include = ({"name": n, "interpreter": sides[n], "env": {"SIDE": n}} for n in sides)
    project.write("train.py", SPLIT_TRAINING)
    project.matrix(*include, cases=["train.py"])
    answer = json.loads(project.call("upgrade", "old", "new", "--steps=10", "--json").stdout)
    assert answer["old"]["device"] == "cpu" != answer["new"]["device"]
    breaks = [(one["line"], one["fix"]) for one in answer["breaks"]]
    assert sorted(breaks) == [(9, "none"), (10, "patched")]
    assert answer["is_complete"] and answer["comparison"]["steps"] == 10
