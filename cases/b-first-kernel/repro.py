"""Incident B: an hour to reach the GPU, and then the first backward pass fails.

Source:    https://github.com/pytorch/pytorch/issues/45021 has the same stall.
Signature: a stall, then: Unable to find a valid cuDNN algorithm to run convolution
Known:     torch 1.8.2 on an RTX 3080 Laptop GPU. No CUDA 10 build has machine code for it.
Guessed:   that the build was conda's for CUDA 10.2, which has PTX; the convolution's shape.
"""

import os
import time

import torch

DEVICE = os.environ.get("MATRIX_DEVICE") or ("cuda" if torch.cuda.is_available() else "cpu")


def stage(text):
    hint = " (a stall here is the driver compiling PTX)" if DEVICE == "cuda" else ""
    print("::matrix::stage " + text + hint, flush=True)


torch.manual_seed(0)
stage("the first transfer and kernel")
start = time.monotonic()
x = torch.randn(2, 64, 56, 56).to(DEVICE)
(x + 1).sum().item()
print(f"::matrix::value first_kernel_seconds={time.monotonic() - start:.3f}")

stage("the first convolution")
conv = torch.nn.Conv2d(64, 64, 3, padding=1).to(DEVICE)
conv(x.requires_grad_()).sum().backward()
for name, tensor in (("the input", x), ("the weight", conv.weight)):
    if not torch.isfinite(tensor.grad.cpu()).all():
        print(f"::matrix::wrong the gradient of {name} is not finite")
        raise SystemExit(1)
