"""`matrix trace` on real releases of torch."""

import json
import re
import subprocess
import textwrap
from pathlib import Path

import pytest

from tests.support.fixtures import CURRENT_TORCH
from tests.support.upstream_races import HANG_TIMEOUT, OLD_TORCH_HANGS_AT_EXIT

CASES = Path(__file__).parents[2] / "benchmarks/trace_cases"
TRAINS = """
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
for step in range({steps}):
    loss = {loss}
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print("loss", loss.item())
"""


def training(loss, setup="model = nn.Linear(4, 4)", steps=6):
    opening = "import torch\nfrom torch import nn\ntorch.manual_seed(0)\n"
    return opening + textwrap.dedent(setup) + TRAINS.format(loss=loss, steps=steps)


@pytest.fixture
def trace(project, torch_python):
    """Traces a script in releases or entries, which are named `a` and `b`."""

    def call(script, *sides, flags=(), **keys):
        code = script.read_text() if isinstance(script, Path) else script
        if "backward" in code:
            code = code.replace("import torch\n", f"import torch; {OLD_TORCH_HANGS_AT_EXIT}\n", 1)
        project.write("train.py", code)
        keys.setdefault("timeout", HANG_TIMEOUT)
        entries = [s if isinstance(s, dict) else {"interpreter": torch_python(s)} for s in sides]
        named = [entry | {"name": name} for entry, name in zip(entries, "ab", strict=False)]
        project.matrix(*named, **{"cases": ["train.py"], "env": {"OMP_NUM_THREADS": "1"}} | keys)
        names = "ab"[: len(sides)]
        done = project.call("trace", *names, "--gpu", "none", "--json", *flags, status=0)
        return json.loads(done.stdout)

    return call


def call_of(project, answer):
    """Return the call's name and phase, and the text of the line that the answer names."""
    call = answer["call"]
    line = (project.folder / call["file"]).read_text().splitlines()[call["line"] - 1]
    return call["name"], call["phase"], line.strip()


def status_of(project, answer, python):
    script = project.folder / answer["reproducer"]
    assert script.read_text().count("\n") <= 30
    return subprocess.run(
        [python, script], capture_output=True, check=False, timeout=120
    ).returncode


@pytest.mark.real
def test_a_gradient_that_differs_is_confirmed_reproduced_and_shown(
    project, trace, torch_env, torch_python
):
    answer = trace(CASES / "peak_penalty.py", "1.6.0", torch_env)
    assert call_of(project, answer) == ("max", "backward", "peak = level.max()  # here")
    assert (answer["substitution"], answer["call"]["step"]) == ("matches", 3)
    assert [status_of(project, answer, torch_python(v)) for v in ("1.6.0", "1.7.1")] == [0, 1]
    assert "```python\nimport " in (project.folder / answer["issue"]).read_text()
    assert (project.folder / answer["page"]).read_text().count('<path class="curve') == 4
    if torch_env["backend"] == "local":
        project.call("run", "--gpu", "none", "--repeat", "1", status=0)
        page = project.folder / "reports/report.html"
        assert "max, backward" in page.read_text()
        trace("import torch\n", "1.6.0")
        assert "Trace of train" in page.read_text() and "max, backward" not in page.read_text()


@pytest.mark.real
def test_the_cause_of_an_error_is_the_call_that_differs_not_the_one_that_raises(project, trace):
    answer = trace(CASES / "real_labels.py", "1.5.1", "1.7.1")
    assert call_of(project, answer)[:2] == ("full", "forward")
    assert (answer["substitution"], answer["holds_user_values"]) == ("cures", False)


@pytest.mark.real
def test_the_reproducer_passes_in_the_first_environment_even_if_that_is_the_wrong_one(
    project, trace, torch_python
):
    answer = trace(training("model(torch.arange(4).div(2).float()).sum()"), "1.6.0", "1.7.1")
    assert call_of(project, answer)[0] == "div"
    assert [status_of(project, answer, torch_python(v)) for v in ("1.6.0", "1.7.1")] == [0, 1]


@pytest.mark.real
def test_a_call_in_a_worker_and_another_module_is_found_though_the_data_is_shuffled(project, trace):
    code = """
        import torch

        class Votes(torch.utils.data.Dataset):
            def __len__(self):
                return 12

            def __getitem__(self, index):
                votes = (torch.arange(4) * index).fmod(3).float()
                return votes, votes.argmax()
    """
    project.write("data.py", textwrap.dedent(code))
    setup = """
        from data import Votes
        model = nn.Linear(4, 4)
        batches = iter(torch.utils.data.DataLoader(Votes(), 2, shuffle=True, num_workers=2))
        def score(x, y): return nn.functional.cross_entropy(model(x), y)
    """
    answer = trace(training("score(*next(batches))", setup), "1.5.1", "1.7.1")
    assert call_of(project, answer) == ("argmax", "forward", "return votes, votes.argmax()")
    assert answer["call"]["process"].startswith("DataLoader worker")


@pytest.mark.real
def test_a_new_default_of_the_optimizer_has_a_workaround(project, trace):
    setup = "model = nn.ModuleList([nn.Linear(4, 4), nn.Linear(4, 4)])"
    script = training("model[step % 2](torch.ones(4)).pow(2).sum()", setup)
    answer = trace(script.replace("lr=0.05", "lr=0.05, momentum=0.9"), "1.7.1", CURRENT_TORCH)
    assert call_of(project, answer) == ("zero_grad", "optimizer", "optimizer.zero_grad()")
    assert answer["workaround"]["lines"] == ["zero_grad(..., set_to_none=False)"]


@pytest.mark.real
@pytest.mark.parametrize(
    ("kind", "old", "new", "name"),
    [("Adam", 1e-8, 0.1, "Adam.step"), ("lr_scheduler.StepLR", 0.1, 0.5, "StepLR.step")],
)
def test_an_optimizer_or_a_scheduler_that_steps_otherwise(
    project, trace, torch_python, tmp_path, kind, old, new, name
):
    """The second side stands for a release with another default."""
    (tmp_path / "sitecustomize.py").write_text(
        f"import torch\nmake = torch.optim.{kind}.__init__\n"
        f"make.__defaults__ = tuple({new} if d == {old} else d for d in make.__defaults__)\n"
    )
    script = training("model(torch.randn(4)).pow(2).sum()", steps=9).replace("SGD", "Adam")
    script = script.replace(
        "for step", "rates = torch.optim.lr_scheduler.StepLR(optimizer, 3)\nfor step"
    )
    changed = {"interpreter": torch_python("1.6.0"), "env": {"PYTHONPATH": str(tmp_path)}}
    answer = trace(script + "    rates.step()\n", "1.6.0", changed)
    assert call_of(project, answer)[:2] == (name, "optimizer")
    assert answer["substitution"] == "matches" and answer["reproducer"]


@pytest.mark.real
def test_a_harmless_difference_and_other_random_numbers_are_no_finding(trace):
    noise = "torch.empty(4).exponential_()"
    loss = f"(lambda y: torch.cat([y, y]).max() * 0 + y.pow(2).sum())(model({noise}))"
    answer = trace(training(loss), "1.6.0", "1.7.1")
    assert (answer["verdict"], answer["call"], answer["reproducer"]) == ("nothing", None, None)
    assert "no effect on the results: max at train.py" in " ".join(answer["notes"])


@pytest.mark.real
def test_a_difference_is_not_called_harmless_where_there_is_no_result_to_tell(trace):
    answer = trace("import torch\ntorch.save(torch.ones(3).argmax(), 'out')\n", "1.5.1", "1.7.1")
    assert (answer["verdict"], answer["call"]) == ("unexplained", None)
    assert "could not be measured: argmax at train.py:2" in " ".join(answer["notes"])


@pytest.mark.real
def test_data_that_differs_is_not_blamed_on_a_call(trace, torch_python):
    sides = [{"interpreter": torch_python("1.7.1"), "env": {"SCALE": n}} for n in "12"]
    setup = "import os\nmodel, x = nn.Linear(4, 4), torch.ones(4) * int(os.environ['SCALE'])"
    answer = trace(training("model(x).pow(2).sum()", setup), *sides)
    assert (answer["verdict"], answer["call"]) == ("unexplained", None)
    compared = answer["same_inputs"]
    assert (compared["parts_at"], compared["reasons"]) == (1, [])
    assert 0 < compared["control_gap"] < 1e-4


@pytest.mark.real
def test_only_what_closes_the_gap_is_named_as_its_reason(trace, torch_python):
    """The sides start from other seeds, but the weights are the same and one draw has no effect."""
    sides = [{"interpreter": torch_python("1.7.1"), "env": {"SEED": n}} for n in "12"]
    setup = """
        import os
        model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4))
        rows = torch.utils.data.DataLoader(torch.randn(12, 4), 2, shuffle=True)
        torch.manual_seed(int(os.environ["SEED"]))
        batches = iter(rows)
    """
    answer = trace(
        training("model(next(batches)).pow(2).sum() + 0 * torch.rand(())", setup), *sides
    )
    assert (answer["verdict"], answer["same_inputs"]["reasons"]) == ("nothing", ["order"])


@pytest.mark.real
def test_weights_and_the_dropout_within_torchs_modules_are_shared(trace, torch_python):
    script = """
        import os, torch
        torch.manual_seed(int(os.environ["SEED"]))
        model = torch.nn.TransformerEncoderLayer(4, 2, 8, dropout=0.3)
        rnn = torch.nn.GRU(4, 4, 2, dropout=0.5)
        rnn(model(torch.arange(24.0).cos().view(3, 2, 4)))[0].pow(2).sum().backward()
        torch.save([model, torch.nn.functional.gelu], "whole.pt")
    """
    sides = [
        {"interpreter": torch_python(release), "env": {"SEED": seed}}
        for release, seed in (("1.7.1", "1"), (CURRENT_TORCH, "2"))
    ]
    answer = trace(textwrap.dedent(script), *sides)
    assert answer["same_inputs"]["reasons"] == ["weights", "draws"]


@pytest.mark.real
def test_a_training_that_amplifies_rounding_is_told_by_a_control(trace, torch_python):
    sides = [{"interpreter": torch_python("1.7.1"), "env": {"NUDGE": n}} for n in ("0", "2e-7")]
    setup = """
        import os
        model = nn.Linear(1, 1, bias=False)
        model.weight.data.fill_(0.7)
        x = torch.ones(1) + float(os.environ["NUDGE"])
    """
    answer = trace(training("(model(x) * 12).cos().sum() + 2", setup, steps=30), *sides)
    compared = answer["same_inputs"]
    assert (answer["verdict"], compared["reasons"]) == ("nothing", [])
    assert compared["gap"] > 0.01 and compared["control_gap"] > 0.01


@pytest.mark.real
def test_a_training_that_does_not_end_is_stopped_just_past_the_call_that_differs(project, trace):
    setup = """
        import time
        model = nn.Linear(4, 4)
        def score(step):
            time.sleep(0.05)
            y = model(torch.ones(4))
            return (tied(y) if step >= 20 else 0) + y.pow(2).sum() + 1
        def tied(y): return torch.cat([y, y.detach()]).max()
    """
    answer = trace(training("score(step)", setup, steps=10**9), "1.6.0", "1.7.1")
    assert (answer["call"]["name"], answer["call"]["step"]) == ("max", 21)
    assert (answer["substitution"], answer["is_whole_run"]) == ("matches", False)
    assert 21 < answer["steps"] < 30
    assert f"covers the first {answer['steps']} steps" in " ".join(answer["notes"])


@pytest.mark.real
def test_a_healthy_training_with_no_end_and_no_optimizer_is_followed_for_its_budget(trace):
    script = training("model(torch.ones(4)).pow(2).sum() + 1", steps=10**9)
    answer = trace(re.sub(r".*optimizer.*\n", "", script), "1.7.1", timeout=5)
    assert (answer["verdict"], answer["is_whole_run"]) == ("nothing", False)
    assert answer["steps"] >= 100 and "a fifth of the timeout, 1 s" in answer["notes"][0]


@pytest.mark.real
@pytest.mark.parametrize(
    ("case", "release", "name", "phase", "words"),
    [
        ("log_of_negative", "1.7.1", "log", "forward", "the script's own"),
        ("root_at_zero", "1.6.0", "sqrt", "backward", "reaches the weights"),
        ("empty_bucket", "1.5.1", "fmod", "forward", "SIGFPE"),
    ],
)
def test_a_fault_in_one_environment(
    project, trace, torch_python, case, release, name, phase, words
):
    answer = trace(CASES / f"{case}.py", release)
    found = call_of(project, answer)
    assert found[:2] == (name, phase) and found[2].endswith("# here")
    assert words in " ".join(answer["sentences"])
    assert answer["is_scripts_own"] == (answer["issue"] is None) == (case != "empty_bucket")
    assert status_of(project, answer, torch_python(release)) != 0


@pytest.mark.real
@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("torch.rfft(x, 1)", "torch.rfft"),
        ("from torch._six import inf", "torch._six"),
        ("torch.distributions.Bernoulli(x).log_prob(x)", "Bernoulli.log_prob"),
        ("print(torch.optim.lr_scheduler.StepLR(optimizer, 1, verbose=True))", "StepLR"),
        ("torch.distributions.Normal((x - 1).log(), 1)", "log"),
        ("own(x, verbose=True) + torch.sum(x)", None),
        ("model.head", None),
        ("nn.Module()(x)", None),
        ("torch.no_grad()(own)(x, verbose=True)", None),
        ("list(torch.utils.data.DataLoader([1], num_workers=1, collate_fn=own))", None),
    ],
)
def test_an_error_that_no_computation_raises_is_read_from_the_traceback(project, trace, line, name):
    setup = "model, x = nn.Linear(4, 4), torch.ones(4) / 2\ndef own(x): return x.missing"
    script = training("model(x).sum()", setup, steps=2)
    if "optimizer" not in line:  # Making one takes this torch seconds.
        script = re.sub(r".*optimizer.*\n", "", script)
    answer = trace(script + line, CURRENT_TORCH if name or "own(x" in line else "1.7.1")
    if name is None:
        assert (answer["verdict"], answer["call"]) == ("unexplained", None)
    else:
        assert call_of(project, answer) == (name, "forward", line)
        assert answer["call"]["step"] == 3


@pytest.mark.real
def test_an_infinity_that_comes_with_the_data_is_told_from_one_that_a_call_makes(trace):
    setup = "model, x = nn.Linear(4, 4), torch.tensor([1, 2, 3, float('inf')])"
    answer = trace(training("model(x).softmax(0)[0]", setup), "1.7.1")
    assert answer["call"]["name"] == "softmax"
    assert "an infinity, of a mask or from the data" in answer["sentences"][0]


@pytest.mark.real
def test_masks_and_a_nan_that_goes_nowhere_are_no_fault(trace):
    script = (CASES / "control_masks.py").read_text() + "print(x.fill_(-float('inf')))\n"
    assert trace(script, "1.7.1")["verdict"] == "nothing"


@pytest.mark.real
def test_higher_precision_is_found_as_a_workaround(project, trace):
    loss = "model(torch.ones(4)).sum() + torch.full((2,), 3e19).norm().log()"
    answer = trace(training(loss), "1.7.1")
    assert call_of(project, answer)[0] == "norm"
    assert answer["workaround"]["description"] == "Compute in float64"


@pytest.mark.real
@pytest.mark.parametrize(("scope", "after"), [("line", "y"), ("module", "y @ torch.eye(4)")])
def test_an_overflow_of_float16_is_cured_by_a_line_or_a_module_in_float32(trace, scope, after):
    script = f"""
        import torch
        class Energy(torch.nn.Linear):
            def forward(self, x):
                h = super().forward(x)
                y = (h *
                     h)
                return ({after}).log()
        torch.manual_seed(0)
        model = Energy(4, 4)
        for size in (1, 3000):
            with torch.autocast("cpu", dtype=torch.float16):
                loss = model(torch.full((2, 4), float(size))).mean()
            loss.backward()
    """
    answer = trace(textwrap.dedent(script), CURRENT_TORCH)
    assert (answer["call"]["name"], answer["issue"]) == ("mul", None)
    assert "float16 ends at 65504" in " ".join(answer["sentences"])
    assert answer["workaround"]["scope"] == scope
    opening, *lines = answer["workaround"]["lines"]
    assert opening == 'with torch.autocast("cpu", enabled=False):'
    assert scope == "module" or lines == ["    y = (h.float() *", "         h.float())"]


#: Gives an environment a fault in backward that depends on two layouts, as releases have had.
PICKY_CONVOLUTION = """
import torch
def forward(self, x, plain=torch.nn.Conv2d.forward):
    out = plain(self, x)
    def check(grad):
        if self.weight.stride(1) == 1 and grad.stride(3) > grad.stride(2):
            raise RuntimeError("formats differ")
    out.register_hook(check)
    return out.clone()
torch.nn.Conv2d.forward = forward
"""


@pytest.mark.real
def test_a_reproducer_keeps_the_layouts_of_weights_and_gradients(
    project, trace, torch_python, tmp_path
):
    (tmp_path / "sitecustomize.py").write_text(PICKY_CONVOLUTION)
    picky = {"interpreter": torch_python("1.7.1"), "env": {"PYTHONPATH": str(tmp_path)}}
    setup = "model = nn.Conv2d(2, 3, 3).to(memory_format=torch.channels_last)"
    loss = "(model(torch.randn(2, 2, 8, 8)).transpose(2, 3).contiguous() * 2).sum()"
    answer = trace(training(loss, setup), picky)
    assert call_of(project, answer)[:2] == ("Conv2d", "backward") and answer["issue"]
    assert "layout of m.weight and the incoming gradient decides" in " ".join(answer["sentences"])
    assert "torch.channels_last" in (project.folder / answer["reproducer"]).read_text()
    assert "contiguous_format" in answer["workaround"]["lines"][0]


@pytest.mark.real
def test_a_call_that_does_not_fail_alone_takes_in_its_neighbours(project, trace, torch_python):
    setup = """
        model = nn.Sequential(nn.Linear(4, 4), nn.Sigmoid(), nn.ReLU(inplace=True), nn.Tanh())
    """
    answer = trace(training("model(torch.ones(4)).sum()", setup), "1.7.1")
    script = (project.folder / answer["reproducer"]).read_text()
    assert re.findall(r"nn\.(\w+)\(", script) == ["ModuleList", "Sigmoid", "ReLU"]
    assert status_of(project, answer, torch_python("1.7.1")) == 1 and answer["issue"] is None


@pytest.mark.real
def test_the_remedy_that_an_error_names_is_tried(trace):
    answer = trace("import torch\ntorch.ones(3, 2).t().view(-1)\ntorch.missing\n", "1.7.1")
    assert (answer["workaround"]["lines"], answer["issue"]) == (["x0.reshape(-1)"], None)
    assert answer["workaround"]["next_error"].startswith("train.py:3: AttributeError")


@pytest.mark.real
def test_the_rank_that_makes_a_nan_is_named_and_not_the_one_that_receives_it(project, trace):
    setup = """
        torch.distributed.init_process_group("gloo")
        rank = torch.distributed.get_rank()
        model = nn.parallel.DistributedDataParallel(nn.Linear(4, 4))
        def inputs(step):
            return torch.full((4,), 3.0 - step * rank).sqrt()
    """
    launch = "python -m torch.distributed.launch --use_env --nproc_per_node 2 --master_port 29617"
    run = f"{launch} train.py"
    script = training("model(inputs(step)).sum()", setup, steps=10**9)
    answer = trace(script, "1.7.1", cases=[{"name": "ddp", "run": run}])
    assert call_of(project, answer)[0] == "sqrt"
    assert (answer["call"]["process"], answer["call"]["step"]) == ("rank 1", 5)


@pytest.mark.real
@pytest.mark.parametrize("trains", [True, False])
def test_the_order_in_which_processes_print_is_not_taken_for_an_effect_of_watching(trace, trains):
    script = f"""
        import torch
        import multiprocessing

        def work(number):
            loss = torch.full((1,), number, requires_grad={trains}).sum()
            if {trains}:
                loss.backward()
            print("loss", loss.item(), flush=True)

        is_watched = "built-in" not in repr(torch.add)
        for number in (9.0, 1.0) if is_watched else (1.0, 9.0):
            process = multiprocessing.Process(target=work, args=(number,))
            process.start()
            process.join()
    """
    assert trace(textwrap.dedent(script), "1.7.1")["verdict"] == "nothing"


@pytest.mark.real
def test_a_loss_that_watching_changes_is_noticed_though_it_is_not_printed(trace):
    script = training("model(torch.ones(4)).sum() * (1 + ('built-in' in repr(torch.add)))")
    answer = trace(script.replace('print("loss", loss.item())', ""), "1.7.1")
    assert answer["verdict"] == "disturbed" and "changes the losses" in answer["sentences"][0]


@pytest.mark.real
def test_watching_leaves_awkward_code_as_it_is_and_says_what_it_cannot_see(trace):
    setup = """
        import copy, io, numpy, pickle
        from torch import tanh
        from torch.utils.checkpoint import checkpoint

        @torch.jit.script
        def squash(x):
            return tanh(x) + torch.nn.functional.relu(x)

        class Net(nn.Module):
            act = torch.relu
            def __init__(self):
                super().__init__()
                self.inner, self.gate = torch.jit.script(nn.Linear(4, 4)), nn.functional.gelu
                self.rnn = nn.GRU(4, 4)
            def forward(self, x):
                x = checkpoint(self.gate, self.act(self.inner(x)))
                x[0] += 1
                return squash(self.rnn(x[None, None])[0])

        model = Net()
        assert torch.tensor([torch.ones(()), torch.ones(())]).shape == (2,)
        assert numpy.array([torch.ones(()), torch.ones(())]).shape == (2,)
        assert pickle.loads(pickle.dumps(torch.relu))(-torch.ones(1)) == 0
        torch.save(copy.deepcopy(model.rnn), io.BytesIO())
    """
    answer = trace(training("model(torch.ones(4)).sum()", setup), "1.7.1")
    assert answer["verdict"] == "nothing"
    assert "cannot be seen into: scripted squash, scripted Linear" in " ".join(answer["notes"])


@pytest.mark.real
def test_no_answer_is_given_if_watching_changes_the_outcome(trace):
    answer = trace("import torch\nassert 'built-in' not in repr(torch.add)\n", "1.7.1")
    assert (answer["verdict"], answer["call"]) == ("disturbed", None)


@pytest.mark.real
def test_time_names_the_call_that_got_slower(project, trace, torch_python):
    sides = [{"interpreter": torch_python("1.7.1"), "env": {"SIZE": n}} for n in ("20", "400")]
    setup = "import os\nmodel, x = nn.Linear(4, 4), torch.rand(int(os.environ['SIZE']), 500)"
    answer = trace(training("model(x.sort()[0][0, :4]).sum()", setup), *sides, flags=["--time"])
    assert call_of(project, answer)[:2] == ("sort", "forward")
    assert answer["times"][0]["interval"][0] > 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["a", "b", "a"], "one or two environments, not 3"),
        (["a", "a"], "both sides are a"),
        (["a", "--time"], "--time compares two environments"),
        (["a"], "a trace takes one case, not 2"),
        (["c", "--case", "one"], "'c'"),
    ],
)
def test_bad_input(project, plain, arguments, words):
    project.matrix(plain | {"name": "a"}, plain | {"name": "b"})
    project.case("one", "pass")
    project.case("two", "pass")
    assert words in project.call("trace", *arguments, status=2).stderr
