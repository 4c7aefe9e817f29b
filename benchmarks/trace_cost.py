"""Measures what watching costs: time against the plain run, and memory against the steps.

    python benchmarks/trace_cost.py PYTHON [--gpu all] [--steps 20] [--model NAME]

PYTHON needs torch, torchvision and transformers. TorchLens is timed too, if it has that. The
models have their real shapes and random weights. Times are of the training loop.
"""

import argparse
import re
import tempfile
from pathlib import Path
from statistics import median

from torch_matrix.search.subjects import choose_cases, subjects_of
from torch_matrix.search.trace.opening import open_sides
from torch_matrix.search.twin import current_interpreter
from torch_matrix.workspace import Workspace

MODELS = {
    "ResNet-18": """
import torchvision
model = torchvision.models.resnet18().to(device)
x = torch.randn(32, 3, 224, 224, device=device)
def loss_of(run): return run(x).logsumexp(1).mean()
""",
    "distilgpt2": """
import transformers
config = transformers.GPT2Config(n_layer=6, use_cache=False)
model = transformers.GPT2LMHeadModel(config).to(device)
x = torch.randint(50257, (8, 128), device=device)
def loss_of(run): return torch.nn.functional.cross_entropy(run(x)[0].flatten(0, 1), x.flatten())
""",
}
SCRIPT = """
import os, time, torch
device = os.environ["MATRIX_DEVICE"]
torch.manual_seed(0)
{model}
optimizer = torch.optim.AdamW(model.parameters(), 1e-4)
torch.ones(1, device=device).item()
began = time.perf_counter()
for step in range(int(os.environ.get("STEPS", 1))):
    if "LENS" in os.environ:
        import torchlens
        (getattr(torchlens, "trace", None) or torchlens.log_forward_pass)(model, x)
    loss = loss_of(model)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    loss.item()
print("took", time.perf_counter() - began)
"""


def seconds(watched):
    found = re.search(r"took (\S+)", watched.outcome.log)
    return float(found[1]) if found else float("nan")


def measure(name, side, steps):
    def run(mode, steps=steps, **variables):
        return side.watch(mode, variables={"STEPS": str(steps), **variables})

    turns = [(run("seed"), run("record")) for _ in range(3)]
    plain, watched = (median(seconds(turn[n]) for turn in turns) for n in (0, 1))
    print(f"{name}, {steps} steps: {plain:.2f} s plain, {watched / plain:.2f} times watched")
    for run_steps, one in ((steps, turns[0][1]), (10 * steps, run("record", 10 * steps))):
        print(
            f"  {run_steps} steps: {seconds(one):.2f} s, {len(one.calls)} calls in "
            f"{one.recorded_bytes / 2**20:.0f} MiB; the script's peak is "
            f"{one.outcome.peak_memory >> 20} MiB ({turns[0][0].outcome.peak_memory >> 20} plain)"
        )
    lens = run("seed", LENS="1")
    print(f"  TorchLens: {seconds(lens) / plain:.1f} times {lens.outcome.message}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python")
    parser.add_argument("--gpu", default="none")
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--model", choices=MODELS)
    options = parser.parse_args()
    for name in [options.model] if options.model else MODELS:
        with tempfile.TemporaryDirectory() as folder:
            script = Path(folder, "train.py")
            script.write_text(SCRIPT.format(model=MODELS[name]))
            with Workspace(None, Path(folder, "reports")) as workspace:
                env = workspace.with_file_options(current_interpreter(options.python))
                cases = choose_cases(workspace, [str(script)])
                subjects = subjects_of(workspace, cases, {env.backend}, options.gpu)
                with open_sides(workspace, [env], subjects[-1:]) as (side,):
                    measure(name, side, options.steps)
