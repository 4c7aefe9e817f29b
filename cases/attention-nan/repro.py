"""cuDNN's attention gives q a gradient of NaN, with no error, on an H100 with torch 2.11.

Source:    https://github.com/pytorch/pytorch/issues/196678
Signature: the gradient of q is not finite
It takes an explicit mask, a length of 64 modulo 128, and a row of scores below about -89.
"""

import json
import os
import sys

import torch

try:
    from matrix_case import check
except ImportError:  # Run alone: no reference, but NaN still shows.

    def check(name, tensor, reference=None):
        assert torch.isfinite(tensor.float()).all(), name + " is not finite"


DEVICE = os.environ.get("MATRIX_DEVICE") or ("cuda" if torch.cuda.is_available() else "cpu")
PARAMS = json.loads(os.environ.get("MATRIX_PARAMS") or "{}")
KERNEL = PARAMS.get("kernel", "cudnn" if DEVICE == "cuda" else "math")
LENGTH = PARAMS.get("length", 704)


def skip(reason):
    print("::matrix::skip " + reason)
    sys.exit(0)


try:
    from torch.nn.attention import SDPBackend, sdpa_kernel
except ImportError:
    skip("choosing an attention kernel came with torch 2.3")
if DEVICE == "cpu" and KERNEL == "cudnn":
    skip("cuDNN needs a GPU")
if DEVICE == "cuda" and torch.cuda.get_device_capability()[0] < 8:
    skip("bf16 needs a GPU from 8.0")

torch.manual_seed(0)
q, k, v = (torch.randn(1, 1, LENGTH, 64) * scale for scale in (0.1, 0.1, 1))
q[..., 0], k[..., 0] = 1, -960  # Every score is now near -120.
q, k, v = (x.to(DEVICE, torch.bfloat16).requires_grad_() for x in (q, k, v))
mask = torch.ones(LENGTH, LENGTH, dtype=torch.bool).tril().to(DEVICE)
try:
    with sdpa_kernel(SDPBackend.CUDNN_ATTENTION if KERNEL == "cudnn" else SDPBackend.MATH):
        output = torch.nn.functional.scaled_dot_product_attention(q, k, v, attn_mask=mask)
except RuntimeError as error:
    if "No available kernel" in str(error):
        skip("this build has no cuDNN attention for a mask on this GPU")
    raise
output.sum().backward()
check("the output", output)
for name, x in zip("qkv", (q, k, v)):
    check("the gradient of " + name, x.grad)
