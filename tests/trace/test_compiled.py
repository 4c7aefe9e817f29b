"""`matrix trace` on a training that uses torch.compile."""

import json

import pytest

from tests.support.fixtures import CURRENT_TORCH

#: With `fullgraph`, torch.compile fails if it meets one of the tracer's wrappers.
TRAINING = """
import torch
from torch import nn, tanh

@torch.compile(backend="eager", fullgraph=True)
def squash(x):
    return tanh(x) + torch.sin(x)

model = torch.compile(nn.Sequential(nn.Linear(4, 4), nn.ReLU()), backend="eager", fullgraph=True)
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
for step in range(3):
    out = squash(model(torch.ones(2, 4)))
    loss = torch.sqrt(out + 1 - 10 * step).sum()
    optimizer.zero_grad()
    loss.backward()
    print("loss", loss.item())
"""


@pytest.mark.real
def test_compiled_code_runs_whole_and_is_named_as_unseen(project, torch_python):
    project.write("train.py", TRAINING)
    project.matrix({"name": "a", "interpreter": torch_python(CURRENT_TORCH)}, cases=["train.py"])
    answer = json.loads(project.call("trace", "a", "--gpu", "none", "--json", status=0).stdout)
    assert (answer["call"]["name"], answer["call"]["line"]) == ("sqrt", 13)
    [note] = [note for note in answer["notes"] if "cannot be seen into" in note]
    assert "compiled squash" in note and "compiled Sequential" in note
