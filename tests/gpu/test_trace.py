"""`matrix trace` in one environment, on a real GPU."""

import json
import textwrap

from tests.gpu.conftest import NEEDS_A_GPU

pytestmark = NEEDS_A_GPU


def trace(project, env, code):
    project.write("train.py", textwrap.dedent(code))
    project.matrix(env | {"name": "one"}, cases=["train.py"])
    return json.loads(project.call("trace", "one", "--gpu", "0", "--json", status=0).stdout)


def test_a_cudnn_error_gets_its_boundary_and_its_workaround(project, env):
    code = """\
        import torch
        model = torch.nn.GRU(2, 8).cuda()
        with torch.no_grad():
            print(model(torch.randn(70_000, 3, 2).cuda())[0].mean().item())
    """
    answer = trace(project, env, code)
    assert (answer["call"]["name"], answer["call"]["line"]) == ("GRU", 4)
    assert (answer["boundary"]["passes"], answer["boundary"]["fails"]) == (65_535, 65_536)
    assert answer["workaround"]["lines"] == ["torch.backends.cudnn.enabled = False"]


def test_an_asynchronous_error_is_pinned_on_its_own_call(project, env):
    code = """\
        import torch
        table = torch.randn(5, 8).cuda()
        rows = table[torch.arange(7).cuda()]
        print((rows @ rows.t()).sum().item())
    """
    answer = trace(project, env, code)
    assert answer["call"], answer["sentences"]
    assert (answer["call"]["name"], answer["call"]["line"]) == ("getitem", 3)
    assert answer["reproducer"] and "the script's own" in " ".join(answer["sentences"])


def test_autocast_and_a_scalers_overflows_are_no_fault(project, env):
    code = """\
        import torch
        model = torch.nn.Sequential(torch.nn.Conv1d(4, 16, 3), torch.nn.GELU()).cuda()
        optimizer = torch.optim.AdamW(model.parameters())
        scaler = torch.amp.GradScaler(init_scale=2.0**20)
        for _ in range(20):
            with torch.autocast("cuda"):
                loss = model(torch.randn(8, 4, 32).cuda()).pow(2).sum()
            optimizer.zero_grad()
            scaler.scale(loss).backward()
            scaler.unscale_(optimizer)
            print("norm", torch.nn.utils.clip_grad_norm_(model.parameters(), 1).item())
            scaler.step(optimizer)
            scaler.update()
        assert scaler.get_scale() < 2**20
    """
    assert trace(project, env, code)["verdict"] == "nothing"


def test_a_result_that_is_off_the_cpus_is_named(project, env, tmp_path):
    """No such fault is known in this torch, so the environment is given one.

    It lies outside the project, where it would be the script's own arithmetic.
    """
    fault = """\
        import torch
        erf = torch.Tensor.erf
        torch.Tensor.erf = lambda x: erf(x) * (1.3 if x.is_cuda and x.dtype == torch.float32 else 1)
    """
    (site := tmp_path / "site").mkdir()
    (site / "sitecustomize.py").write_text(textwrap.dedent(fault))
    env = env | {"env": {"PYTHONPATH": str(site)}}
    if "interpreter" not in env and env.get("backend") != "local":
        env["mounts"] = [f"{site}:{site}"]
    code = """\
        import torch
        torch.manual_seed(0)
        print(torch.randn(64, 8).cuda().erf().abs().mean().item())
    """
    answer = trace(project, env, code)
    assert (answer["call"]["name"], answer["substitution"]) == ("erf", "changes")
    assert answer["reproducer"] and answer["workaround"]["description"] == "Compute in float64"


def test_an_overflow_under_autocast_gets_its_line_in_float32(project, env):
    code = """\
        import torch
        weight = torch.ones(8, 8, device="cuda", requires_grad=True)
        for size in (1.0, 100.0):
            with torch.autocast("cuda", dtype=torch.float16):
                h = torch.full((2, 8), size, device="cuda") @ weight
                energy = h * h
                loss = (energy / (energy + 1)).mean()
            loss.backward()
    """
    answer = trace(project, env, code)
    assert (answer["call"]["name"], answer["call"]["line"], answer["issue"]) == ("mul", 6, None)
    assert answer["workaround"]["lines"] == [
        'with torch.autocast("cuda", enabled=False):',
        "    energy = h.float() * h.float()",
    ]


def test_a_nan_in_a_compiled_model_gets_its_line(project, env):
    code = """\
        import torch
        class Root(torch.nn.Module):
            def forward(self, x):
                return torch.sqrt(x - 2)
        model = torch.compile(Root())
        model(torch.ones(8, device="cuda", requires_grad=True)).sum().backward()
    """
    answer = trace(project, env, code)
    assert (answer["call"]["name"], answer["call"]["line"]) == ("sqrt", 4)
    assert answer["is_scripts_own"] and answer["compiled"] is None
