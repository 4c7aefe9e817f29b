"""Incident C: the backward pass of a 1x1 convolution fails when its input is permuted.

Source:    https://github.com/pytorch/pytorch/issues/32395
Signature: cuDNN error: CUDNN_STATUS_NOT_SUPPORTED
Known:     these shapes fail on torch 1.4.0 with a GTX 1070; contiguous input or kernel 3 passes.
Guessed:   the cause: input and weight are described to cuDNN in layouts that disagree.
"""

import json
import os

import torch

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

torch.manual_seed(0)
x = torch.randn(2, 512, 512, 3).to(DEVICE).permute(0, 3, 1, 2)
if PARAMS.get("contiguous", False):
    x = x.contiguous()
conv = torch.nn.Conv2d(3, 3, PARAMS.get("kernel", 1)).to(DEVICE)
conv(x).sum().backward()
check_module(conv, x)
