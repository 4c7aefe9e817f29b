"""Incident E: an LSTM fails under autocast, and only in Docker, whose torch was 1.7.0a0.

Source:    https://github.com/NVIDIA/flowtron/issues/95
Signature: cuDNN error: CUDNN_STATUS_BAD_PARAM
Known:     before 1.7.0, autocast hands fp16 input to an LSTM whose weights stay fp32. Turning it
           off around the LSTM (lstm-outside) fails too; casting the input as well passes.
Guessed:   that the image's snapshot of torch is older than the fix; the sequence lengths.
"""

import json
import os
import re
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
MODE = PARAMS.get("mode", "autocast" if DEVICE == "cuda" else "fp32")
LENGTHS = [40, 31, 22, 13]


def autocast(enabled):
    if hasattr(torch, "autocast"):
        return torch.autocast("cuda", enabled=enabled)
    return torch.cuda.amp.autocast(enabled=enabled)


def skip(reason):
    print("::matrix::skip " + reason)
    sys.exit(0)


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv1d(512, 512, 5, padding=2)
        self.lstm = nn.LSTM(512, 256, batch_first=True, bidirectional=True)

    def forward(self, x):
        x = self.conv(x).transpose(1, 2)  # fp16 under autocast
        if MODE == "lstm-outside-cast":
            x = x.to(self.lstm.weight_ih_l0.dtype)
        with autocast(MODE == "autocast"):
            packed, _ = self.lstm(nn.utils.rnn.pack_padded_sequence(x, LENGTHS, batch_first=True))
        return packed.data


if not hasattr(torch.cuda, "amp") or not hasattr(torch.cuda.amp, "autocast"):
    skip("autocast came with torch 1.6")
if DEVICE == "cpu" and MODE != "fp32":
    skip("CUDA's autocast does nothing on a CPU")
torch.manual_seed(0)
try:
    with autocast(MODE != "fp32"):
        check_module(Encoder().to(DEVICE), torch.randn(len(LENGTHS), 512, LENGTHS[0]).to(DEVICE))
except (RuntimeError, ValueError) as error:
    # Later releases rightly turn down fp16 input for fp32 weights, before cuDNN is reached.
    if MODE == "lstm-outside" and re.search("dtype|have the type|types mismatch", str(error)):
        skip("this torch refuses fp16 input outside autocast: " + str(error).splitlines()[0])
    raise
