"""The loss that a training backpropagates decides whether it went wrong, printed or not."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.fixtures import CURRENT_TORCH
from tests.support.upstream_races import OLD_TORCH_HANGS_AT_EXIT
from torch_matrix.agent.probes.loss_history import SCALER_PATIENCE, LossHistory

RUN = ("run", "--gpu", "none", "--repeat", 1)
TRAIN = f"""\
import os, sys, time, torch; {OLD_TORCH_HANGS_AT_EXIT}
def train(bad=(), steps=8, guard=False, scaler=None):
    weight = torch.ones(2, requires_grad=True)
    optimizer = torch.optim.SGD([weight], 0.01)
    for step in range(1, steps + 1):
        loss = (weight * weight).sum() * (float("nan") if step in bad else 1)
        optimizer.zero_grad()
        (scaler.scale(loss) if scaler else loss).backward()
        if scaler:
            scaler.step(optimizer)
            scaler.update()
        elif not guard or weight.grad.isfinite().all():
            optimizer.step()
    time.sleep(0.2)  # torch 1.7.1 hangs at exit if autograd's thread has not started by then.
"""
NAN_IN_3 = ("wrong", "the loss is nan in step 3")
PASS = ("pass", "")


def endings(project):
    return {n: (c["status"], c["message"].partition("\n")[0]) for n, c in project.by_case().items()}


def test_however_the_training_is_started(project, torch_env):
    project.write("train.py", TRAIN + "if __name__ == '__main__': train(bad=[3])")
    project.write("go.sh", "export PYTHONPATH=.\npython train.py")
    for way in ("fork", "spawn"):
        code = f"multiprocessing.get_context({way!r}).Process(target=train, args=([3],)).start()"
        start = (
            f"import multiprocessing\nfrom train import train\nif __name__ == '__main__': {code}"
        )
        project.write(f"{way}.py", start)
    commands = {
        "script": "python train.py",
        "unbuffered": "python -u train.py",
        "module": "python -m train",
        "shell": "sh go.sh",
        "fork": "python fork.py",
        "spawn": "python spawn.py",
    }
    project.matrix(torch_env, cases=[{"name": name, "run": run} for name, run in commands.items()])
    project.call(*RUN, status=1)
    assert endings(project) == dict.fromkeys(commands, NAN_IN_3)
    assert {cell["location"] for cell in project.cells()} == {"train.py:8"}


@pytest.mark.real
def test_what_is_a_fault_and_what_is_not(project, torch_python):
    scaler = "scaler=torch.amp.GradScaler('cpu')"
    compiled = (
        "def step(w): (w * float('nan')).sum().backward()\n"
        "torch.compile(step, backend='eager')(torch.ones(2, requires_grad=True))"
    )
    two_models = """
a, b = (torch.ones(1, requires_grad=True) for _ in "ab")
first, second = (torch.optim.SGD([weight], 0.1) for weight in (a, b))
for x in 1.0, float("nan"):
    a.sum().backward(); first.step()
    (b * x).sum().backward(); second.step()
a.sum().backward()
"""
    accumulates = """
w = torch.ones(1, requires_grad=True)
optimizer = torch.optim.SGD([w], 0.1)
for x in 1.0, 1.0, float("nan"), 1.0: (w * x).sum().backward()
optimizer.step()
"""
    masked = "y = torch.ones(2, requires_grad=True) - torch.tensor([0, 1e99]); y.backward(y.exp())"
    scripts = {
        "two_models": (two_models, ("wrong", "the loss is nan in step 4")),
        "accumulates": (accumulates, NAN_IN_3),
        "goes_on": (accumulates + "(w * w).sum().backward()", NAN_IN_3),
        "masked": (masked, PASS),
        "skips_the_last_too": ("train([3, 8], guard=True)", PASS),
        "evaluation": (
            "train(); print('Test set: Average loss: nan'); print('loss 0.1')",
            ("wrong", "the last printed average loss is nan"),
        ),
        "healthy": ("train()", PASS),
        "first_of_two": ("train([3]); train()", NAN_IN_3),
        "skips_by_itself": ("train([3, 4], guard=True)", PASS),
        "scaler_skips": (f"train([1, 2, 8], {scaler}); print('mean loss: nan')", PASS),
        "scaler_is_stuck": (f"train(range(3, 9), {scaler})", NAN_IN_3),
        "never_ends": ("train([3]); time.sleep(60)", NAN_IN_3),
        "says_nan": ("train(); print('loss nan: skipping a batch')", PASS),
        "validation": (
            "train(); print('val loss nan'); print('train loss 0.1')",
            ("wrong", "the last printed val loss is nan"),
        ),
        "raises_later": ("train([3]); 1 / 0", ("fail", "ZeroDivisionError: division by zero")),
        "compiled": (compiled, ("wrong", "the loss is nan in step 1")),
    }
    for name, (code, _) in scripts.items():
        # The optimizer imports much at its first use, which is not what the timeout is for.
        quick = "w = torch.ones(1, requires_grad=True)\nfor x in 1, 1, 0: (w * x / x).backward()\n"
        if name == "never_ends":
            project.case(name, f"import time, torch\n{quick}time.sleep(60)", timeout=3)
        else:
            project.case(name, TRAIN + code)
    project.case("allowed", TRAIN + "train([3])", check_loss=False)
    project.matrix({"interpreter": torch_python(CURRENT_TORCH)})
    project.call(*RUN, status=1)
    assert endings(project) == {name: end for name, (_, end) in scripts.items()} | {"allowed": PASS}


def history_of(losses, is_scaled):
    history = LossHistory()
    for version, loss in enumerate(losses):
        history.add(loss, is_scaled, version)
    return history


LOSSES = st.lists(st.sampled_from([0.5, 1.0, math.nan, math.inf]), max_size=20)


@given(LOSSES)
def test_without_a_scaler_the_first_bad_loss_is_the_fault(losses):
    bad = [step for step, loss in enumerate(losses, 1) if not math.isfinite(loss)]
    fault = history_of(losses, is_scaled=False).fault
    assert (fault and fault[0]) == (bad[0] if bad else None)


@given(LOSSES)
def test_with_a_scaler_only_a_training_that_is_stuck_is_at_fault(losses):
    assert history_of([*losses, 0.5, math.nan], is_scaled=True).fault is None
    stuck = history_of([*losses, 0.5] + [math.nan] * SCALER_PATIENCE, is_scaled=True)
    assert stuck.fault[0] == len(losses) + 2
