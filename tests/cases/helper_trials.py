"""Runs under a real torch: tries matrix_case on sound and faulty tensors, and prints JSON."""

import io
import json
from unittest import mock

import torch
from matrix_case import check, check_module, record
from torch import nn

torch.manual_seed(0)
EXACT = torch.randn(1000, dtype=torch.float64)
NAN, INF = float("nan"), float("inf")


def off_by(error):
    return EXACT * (1 + error * torch.randn_like(EXACT))


class Faulty(nn.Linear):
    """Sound in fp64. In fp32 the output is right and the gradients go through `fault`."""

    def __init__(self, fault):
        super().__init__(16, 16)
        self.fault = fault

    def forward(self, x):
        y = super().forward(x)
        if x.dtype == torch.float32:
            y.register_hook(self.fault)
        return y


class Coarse(nn.Conv2d):
    """Rounds fp32 operands to ten bits, as TF32 does."""

    def forward(self, x):
        def rounded(t):
            return t + (t.half().float() - t).detach() if t.dtype == torch.float32 else t

        return nn.functional.conv2d(rounded(x), rounded(self.weight), self.bias)


def coarse_network():
    layers = [(Coarse(32, 32, 3), nn.BatchNorm2d(32), nn.ReLU()) for _ in range(3)]
    return nn.Sequential(*sum(layers, ())), torch.randn(4, 32, 24, 24)


def packed():
    return nn.utils.rnn.pack_padded_sequence(torch.randn(5, 2, 4), [5, 3])


TRIALS = {
    "fp32 rounding": lambda: check("y", EXACT.float(), EXACT),
    "tf32 rounding": lambda: check("y", off_by(2.9e-4).float(), EXACT),
    "fp16 rounding": lambda: check("y", off_by(2e-3).half(), EXACT),
    "the same error in fp32": lambda: check("y", off_by(2e-3).float(), EXACT),
    "own tolerance": lambda: check("y", off_by(2e-3).float(), EXACT, tolerance=0.1),
    "nan": lambda: check("y", torch.tensor([1.0, NAN])),
    "overflow": lambda: check("y", torch.tensor([INF]), [1.0]),
    "mask": lambda: check("y", torch.tensor([-INF, 1.0]), [-INF, 1.0]),
    "nan reference": lambda: check("y", torch.ones(2), [NAN, 1.0]),
    "integers": lambda: check("y", torch.tensor([1000001]), [1000000]),
    "shape": lambda: check("y", torch.ones(2, 1), torch.ones(2)),
    "empty": lambda: check("y", torch.ones(0), torch.ones(0)),
    "no gradient": lambda: check("y", None),
    "packed lstm": lambda: check_module(nn.LSTM(4, 4), packed()),
    "indices": lambda: check_module(nn.Embedding(9, 4), torch.tensor([1, 8])),
    "relus under tf32": lambda: check_module(*coarse_network()),
    "relus under tf32, strictly": lambda: check_module(*coarse_network(), tolerance=5e-3),
    "skewed gradient": lambda: check_module(Faulty(lambda g: g * 1.01), torch.randn(8, 16)),
    "nan gradient": lambda: check_module(Faulty(lambda g: g * NAN), torch.randn(8, 16)),
    "record": lambda: record("loss", torch.tensor(0.5)),
}

results = {}
for name, trial in TRIALS.items():
    output, status = io.StringIO(), 0
    with mock.patch("sys.__stdout__", output):
        try:
            trial()
        except SystemExit as end:
            status = end.code
    results[name] = [status, output.getvalue().strip()]
print(json.dumps(results))
