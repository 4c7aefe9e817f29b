"""A health check of the layers that cuDNN serves, forward and backward. All should pass."""

import json
import os
import sys

import torch
from torch import nn

try:
    from matrix_case import check_module
except ImportError:  # Run alone: no fp64 reference, but errors and NaN still show.

    def check_module(module, x):
        x = x.detach().requires_grad_()
        y = module(x)
        y.backward(torch.randn_like(y))
        assert torch.isfinite(x.grad.float()).all(), "the gradient of the input is not finite"


DEVICE = os.environ.get("MATRIX_DEVICE") or ("cuda" if torch.cuda.is_available() else "cpu")
PARAMS = json.loads(os.environ.get("MATRIX_PARAMS") or "{}")


class Rnn(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm = nn.LSTM(64, 64, num_layers=2, bidirectional=True)

    def forward(self, x):
        return self.lstm(x)[0]


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention = nn.MultiheadAttention(128, num_heads=2)

    def forward(self, x):
        return self.attention(x, x, x, need_weights=False)[0]


LAYERS = {
    "conv": (lambda: nn.Conv2d(32, 64, 3, padding=1), (4, 32, 28, 28)),
    "rnn": (Rnn, (32, 8, 64)),
    "batchnorm": (lambda: nn.BatchNorm2d(32), (8, 32, 14, 14)),
    "attention": (Attention, (128, 4, 128)),
}

dtype = torch.float16 if PARAMS.get("precision") == "fp16" else torch.float32
if DEVICE == "cpu" and dtype == torch.float16:
    print("::matrix::skip fp16 applies to a GPU only")
    sys.exit(0)
torch.manual_seed(0)
for name in [PARAMS["layer"]] if "layer" in PARAMS else LAYERS:
    make, shape = LAYERS[name]
    # cuDNN takes a batch norm of fp16 input only if its weights stay fp32.
    layer = make().to(DEVICE, torch.float32 if name == "batchnorm" else dtype)
    check_module(layer, torch.randn(shape).to(DEVICE, dtype))
