"""`--steps` ends a training as a pass, unless anything was wrong, and leaves nothing running."""

import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

import torch_matrix
from tests.support.project import processes_marked
from tests.support.upstream_races import OLD_TORCH_HANGS_AT_EXIT
from torch_matrix.agent.probes import events
from torch_matrix.agent.probes.step_count import StepCount
from torch_matrix.agent.step_limit import Outlook, Process, outlook
from torch_matrix.errors import InputError

RUN = ("run", "--gpu", "none", "--repeat", 1)
PARTS = f"""\
import itertools, multiprocessing, os, sys, time, torch; {OLD_TORCH_HANGS_AT_EXIT}
def model(kind=torch.optim.SGD):
    weight = torch.ones(1, requires_grad=True)
    return weight, kind([weight], lr=0.25)
def backward(weight, factor=1):
    weight.grad = None
    loss = (weight * weight).sum() * factor
    loss.backward()
    return loss
def train(steps=None, nan_in=0, fail_in=0):
    weight, optimizer = model()
    for step in itertools.islice(itertools.count(1), steps):
        assert step != fail_in, "broken"
        backward(weight, float("nan") if step == nan_in else 1)
        print("step", step)
        optimizer.step()
"""
STOPPED = ("pass", "stopped after 3 steps; the loss went from 1 to 0.0625")
SCRIPTS = {
    "plain": ("train(fail_in=4)", STOPPED),
    "catches": ("while True:\n try: train()\n except BaseException: pass", STOPPED),
    "workers": ("for _ in torch.utils.data.DataLoader([1], num_workers=2): train()", STOPPED),
    "accumulates": (
        "w, o = model()\nwhile True: backward(w); backward(w); o.step()",
        STOPPED,
    ),
    "made_anew": (
        "w, _ = model()\nwhile True: backward(w); torch.optim.SGD([w], 0.25).step()",
        STOPPED,
    ),
    "wrapped": (
        "class Outer(torch.optim.Optimizer):\n"
        " def __init__(self, inner): self.inner = inner\n"
        " def step(self, closure): self.inner.step(closure)\n"
        "w, o = model()\nwhile True: Outer(o).step(lambda: backward(w))",
        ("pass", "stopped after 3 steps"),
    ),
    "by_hand": ("w, _ = model()\nwhile True: backward(w); w.data -= w.grad / 4", STOPPED),
    "gan": (
        "pairs = model(), model()\n"
        "for n in itertools.count(1): w, o = pairs[n % 2]; backward(w); print('move', n); o.step()",
        STOPPED,
    ),
    "short": ("train(2)", ("pass", "ended by itself after 2 steps; the loss went from 1 to 0.25")),
    "idle": ("", ("pass", "ended by itself, with no step of an optimizer")),
    "fails": ("train(fail_in=3)", ("fail", "AssertionError: broken")),
    "nan": ("train(nan_in=3)", ("wrong", "the loss is nan in step 3")),
    "nan_weight": (
        "w, o = model()\n"
        "for n in 1, 1, 0: w.grad = None; (w * n).sqrt().sum().backward(); o.step()",
        ("wrong", "a weight is nan after step 3"),
    ),
    "never_steps": (
        "w, o = model()\nwhile True: backward(w, float('nan'))",
        ("wrong", "the loss is nan in step 1"),
    ),
}


def endings(project):
    return {n: (c["status"], c["message"].partition("\n")[0]) for n, c in project.by_case().items()}


@pytest.mark.real
def test_kinds_of_training(project, torch_python):
    for name, (code, _) in SCRIPTS.items():
        project.write(f"cases/{name}.py", PARTS + code)
    project.matrix({"interpreter": str(torch_python("1.7.1"))})
    mark = uuid.uuid4().hex
    out = project.call(*RUN, "--steps", 3, status=1, MATRIX_TEST_MARK=mark).stdout
    seen = endings(project)
    assert seen.pop("wrapped")[1].startswith("stopped after 3 steps")
    assert seen == {name: end for name, (_, end) in SCRIPTS.items() if name != "wrapped"}
    assert not processes_marked(mark)
    assert project.log("plain").endswith("step 3\n") and project.log("gan").endswith("move 6\n")
    cell = project.by_case()["accumulates"]
    assert cell["training"].pop("step_seconds") > 0
    assert cell["training"] == {"steps": 3, "stopped": True, "losses": [1, 0.25, 0.0625]}
    assert "--steps 3" in cell["command"] and "Stopped after 3 steps" in out


@pytest.mark.real
def test_several_processes_and_commands(project, torch_python):
    project.write("parts.py", PARTS)
    ranks = """
from parts import *
def rank(number):
    time.sleep(number / 2)
    train(fail_in=number * int(sys.argv[1]))
if __name__ == "__main__":
    torch.multiprocessing.start_processes(rank, nprocs=2, start_method="fork")
"""
    project.write("ranks.py", ranks)
    project.write("train.py", "from parts import *; train()")
    suite = """
import unittest
from parts import *
class Tests(unittest.TestCase):
    def test_a(self): train(5)
    def test_b(self): self.fail("after the limit")
"""
    project.write("suite.py", suite)
    commands = {
        "both": "python ranks.py 0",
        "slower_fails": "python ranks.py 3",
        "shell": ["sh", "-c", "python train.py; echo evaluated"],
        "suite": "python -m unittest suite",
    }
    cases = [{"name": name, "run": run, "steps": 3} for name, run in commands.items()]
    project.matrix({"interpreter": str(torch_python("1.7.1"))}, cases=cases)
    project.call(*RUN, status=1)
    seen = endings(project)
    assert seen["both"][1].startswith("stopped after 3 steps in each of 2 processes")
    assert seen["slower_fails"] == ("fail", "AssertionError: broken")
    assert seen["shell"] == STOPPED and "evaluated" not in project.log("shell")
    assert seen["suite"][0] == "fail" and "after the limit" in seen["suite"][1]


@pytest.mark.real
def test_a_timeout_says_how_far_it_got(project, torch_python):
    project.write("train.py", PARTS + "train(6); time.sleep(60)")
    project.matrix({"interpreter": str(torch_python("1.7.1"))})
    project.call(*RUN, "--timeout", 2, "--", "python", "train.py", status=1)
    (cell,) = project.cells()
    assert (cell["status"], cell["training"]["steps"]) == ("timeout", 6)
    assert "It reached step 6; the loss went from 1 to 0.0009766." in cell["message"]
    assert "give --steps 3" in cell["message"]


@pytest.mark.parametrize("steps", [0, -1, 2.5, True, 10**10])
def test_a_bad_limit_is_refused(steps):
    with pytest.raises(InputError, match="--steps cannot be"):
        torch_matrix.run(command="python train.py", torch="1.7.1", steps=steps)


@given(st.permutations(range(4)), st.integers(1, 4), st.integers(1, 9))
def test_a_step_is_a_round_of_all_optimizers(order, size, rounds):
    count, order = StepCount(), order[:size]
    for number in range(1, rounds + 1):
        for optimizer in order:
            count.add(optimizer)
            count.expect(order if number == 1 else ())
            assert (count.steps, count.is_step_complete) == (number, optimizer == order[-1])


def sent(pid, event, rank=""):
    event.pid, event.rank = pid, rank
    return event


def started(pid, rank=""):
    stepped = events.Stepped(1, 0, 0, None, [])
    return [sent(pid, events.TorchImported("torch"), rank), sent(pid, stepped, rank)]


HELD = [*started(2), sent(2, events.ReachedLimit(False))]
RAISED = sent(3, events.Raised("ValueError", "prepare.py:1", False, True))
ENDED = sent(3, events.Ended([], {}, {}))
SIBLING, WORKER = Process(1, has_torch=True), Process(2, has_torch=True)
OVER, FAILED = Outlook(0, set(), set()), Outlook(1, set(), set())


@pytest.mark.parametrize(
    ("found", "third", "expected"),
    [
        pytest.param([*HELD, started(3, "0")[0]], WORKER, OVER, id="a loader's worker"),
        pytest.param(HELD, Process(1), OVER, id="tee"),
        pytest.param(HELD, SIBLING, Outlook(0, set(), {3}), id="it may yet train"),
        pytest.param([*HELD, started(3, "1")[0]], SIBLING, Outlook(0, {3}, {3}), id="a rank"),
        pytest.param([*HELD, *started(3)], WORKER, Outlook(0, {3}, {3}), id="a child trains"),
        pytest.param([*HELD, *started(3), ENDED], None, OVER, id="a short one is done"),
        pytest.param([*HELD, *started(3)], None, FAILED, id="one is gone without a word"),
        pytest.param(HELD, Process(1, -11), Outlook(-11, set(), set()), id="one is a zombie"),
        pytest.param([*HELD, RAISED, ENDED], None, FAILED, id="one raised meanwhile"),
        pytest.param([RAISED, ENDED, *HELD], None, OVER, id="the shell got past an error"),
        pytest.param([*started(3), RAISED, ENDED, *HELD], None, FAILED, id="a training raised"),
    ],
)
def test_what_another_process_means(found, third, expected):
    alive = {1: Process(0, has_torch=True), 2: SIBLING} | ({3: third} if third else {})
    assert outlook(found, alive) == expected
