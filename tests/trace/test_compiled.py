"""`matrix trace` on a training that uses torch.compile."""

import json
import math

import pytest

from tests.support.fixtures import CURRENT_TORCH
from torch_matrix.search.trace.compiled import fault_stays, measured_gaps
from torch_matrix.search.trace.compiled_answer import lacks_a_tool
from torch_matrix.search.trace.compiled_reproducer import pass_named
from torch_matrix.search.trace.watched import Watched
from torch_matrix.trials.attempt import Outcome

#: With `fullgraph`, torch.compile fails if it meets one of the tracer's wrappers.
OWN_NAN = """
import torch
from torch import nn, tanh

@torch.compile(backend="eager", fullgraph=True)
def squash(x, shift):
    return torch.sqrt(tanh(x) + shift)

torch.manual_seed(0)
model = torch.compile(nn.Sequential(nn.Linear(4, 4), nn.ReLU()), backend="eager", fullgraph=True)
assert "_orig_mod.0.weight" in model.state_dict()
for shift in torch.tensor([1.0, -9.0]):
    squash(model(torch.ones(2, 4)), shift).sum().backward()
"""
#: Torch has no lasting fault to test with, so this module computes otherwise when it is compiled.
WRONG_WHEN_COMPILED = """
import argparse
import torch
from torch import nn

SLOPE = 0.5

class Gate(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(config.width))

    def forward(self, x):
        return x * self.scale * (2 if torch.compiler.is_compiling() else SLOPE)

torch.manual_seed(0)
model = nn.Sequential(Gate(argparse.Namespace(width=4)), nn.Dropout(0.2), nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
model = torch.compile(model, backend="eager")
for step in range(3):
    optimizer.zero_grad()
    model(torch.randn(8, 4)).pow(2).mean().backward()
    optimizer.step()
"""


@pytest.fixture
def trace(project, torch_python):
    def trace(script):
        project.write("train.py", script)
        env = {"name": "a", "interpreter": torch_python(CURRENT_TORCH)}
        project.matrix(env, cases=["train.py"])
        return json.loads(project.call("trace", "a", "--gpu", "none", "--json", status=0).stdout)

    return trace


@pytest.mark.real
def test_a_fault_that_eager_code_has_too_gets_its_line(trace):
    answer = trace(OWN_NAN)
    assert (answer["call"]["name"], answer["call"]["line"]) == ("sqrt", 7)
    assert answer["is_scripts_own"] and answer["compiled"] is None
    assert not any("cannot be seen into" in note for note in answer["notes"])


@pytest.mark.real
def test_a_silent_difference_gets_its_stage_its_module_and_a_reproducer(trace, project):
    answer = trace(WRONG_WHEN_COMPILED)
    assert answer["verdict"] == "differs"
    assert answer["compiled"] == {
        "stage": "Dynamo",
        "compiler_pass": "",
        "keep_eager": ["__main__.Gate"],
    }
    assert answer["workaround"]["lines"] == ["Gate.forward = torch.compiler.disable(Gate.forward)"]
    script = (project.folder / answer["reproducer"]).read_text()
    assert "callee = Gate(types.SimpleNamespace(width=4))" in script and "SLOPE = 0.5" in script
    assert not answer["holds_user_values"]


def run(steps=9, status="pass", nan=None):
    return Watched(Outcome(status), steps=steps, bad_steps={"the loss": nan} if nan else {})


@pytest.mark.parametrize(
    ("compiled", "eager", "stays"),
    [
        (run(2, "fail"), run(2, "fail"), True),
        (run(0, "fail"), run(7, "fail"), True),
        (run(2, "fail"), run(), False),
        (run(0, "fail"), run(nan=5), False),
        (run(nan=3), run(nan=6), True),
        (run(nan=3), run(), False),
        (run(), run(), False),
    ],
)
def test_a_fault_stays_if_eager_code_fails_as_soon_or_diverges_too(compiled, eager, stays):
    assert fault_stays(compiled, eager) is stays


def test_each_measure_is_compared_apart_and_a_gradient_more_loosely():
    a = Watched(points={"loss": [(1, 1.0)], "gradient": [(1, 1.0)], "a.py:3 item": [(1, 1.0)]})
    b = Watched(
        points={"loss": [(1, 0.9995)], "gradient": [(1, 0.9995)], "a.py:3 item": [(1, math.nan)]}
    )
    assert measured_gaps(a, b, "loss") == {1: pytest.approx(5e-4)}
    assert measured_gaps(a, b, "gradient") == {1: 1e-4}
    assert measured_gaps(a, b, "values") == {1: math.inf}


def test_a_pass_is_named_only_within_the_stage_that_the_script_showed():
    assert pass_named("inductor", "lowerings", "cumsum", "Inductor") == "lowerings (cumsum)"
    assert pass_named("aot_eager_decomp_partition", "decomposition", "", "Inductor") == ""
    assert pass_named("aot_eager", None, "", "AOTAutograd") == ""


def test_a_missing_compiler_is_no_fault_of_pytorchs():
    assert lacks_a_tool("InductorError: InvalidCxxCompiler: No working C++ compiler found in g++")
    assert not lacks_a_tool("InductorError: IndexError: tuple index out of range")
