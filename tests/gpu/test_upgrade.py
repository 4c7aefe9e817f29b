"""`matrix upgrade` on a real GPU."""

import json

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
