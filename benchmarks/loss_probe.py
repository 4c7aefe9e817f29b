"""Measures what watching the loss costs a training on a GPU.

Run it as a cell, so that the probe is in place:
    matrix run --gpu 0 -f FILE -- python benchmarks/loss_probe.py

Blocks of steps with and without the probe take turns in one process. It prints the median ratio.
"""

import inspect
import statistics
import time

import torch
from torch import nn

MODELS = {
    "mlp, 3 layers of 256": (
        lambda: nn.Sequential(*[m for _ in range(3) for m in (nn.Linear(256, 256), nn.ReLU())]),
        (64, 256),
    ),
    "cnn, 8 layers of 64": (
        lambda: nn.Sequential(
            *[m for _ in range(8) for m in (nn.Conv2d(64, 64, 3), nn.BatchNorm2d(64), nn.ReLU())]
        ),
        (64, 64, 32, 32),
    ),
    "transformer, 6 layers of 512": (
        lambda: nn.TransformerEncoder(nn.TransformerEncoderLayer(512, 8, batch_first=True), 6),
        (16, 128, 512),
    ),
}
TURNS, STEPS = 61, 16


def seconds_for_steps(model, optimizer, batch):
    torch.cuda.synchronize()
    began = time.perf_counter()
    for _ in range(STEPS):
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()
    torch.cuda.synchronize()
    return time.perf_counter() - began


def main():
    plain = inspect.getclosurevars(inspect.unwrap(torch.autograd._make_grads)).nonlocals["plain"]
    for name, (make, shape) in MODELS.items():
        model, batch = make().cuda(), torch.randn(shape, device="cuda")
        optimizer = torch.optim.AdamW(model.parameters(), 1e-5)
        seconds_for_steps(model, optimizer, batch)
        watched, times = torch.autograd._make_grads, []
        for turn in range(TURNS):
            pair = {}
            for function in (plain, watched) if turn % 2 else (watched, plain):
                torch.autograd._make_grads = function
                pair[function] = seconds_for_steps(model, optimizer, batch)
            times.append((pair[watched] / pair[plain], pair[plain]))
        torch.autograd._make_grads = watched
        ratio, step = map(statistics.median, zip(*times, strict=True))
        print(f"{name}: {step / STEPS * 1000:.2f} ms a step, {ratio - 1:+.1%} when watched")


if __name__ == "__main__":
    main()
