"""TF32, on by default from Ampere, makes an fp32 convolution a thousand times less exact.

That is by design, so both settings should pass. The error is recorded.
"""

import json
import os

import torch

try:
    from matrix_case import check
except ImportError:  # Run alone: no reference, but NaN still shows.

    def check(name, tensor, reference=None):
        assert torch.isfinite(tensor.float()).all(), name + " is not finite"


DEVICE = os.environ.get("MATRIX_DEVICE") or ("cuda" if torch.cuda.is_available() else "cpu")
PARAMS = json.loads(os.environ.get("MATRIX_PARAMS") or "{}")

if hasattr(torch.backends.cudnn, "allow_tf32"):
    torch.backends.cudnn.allow_tf32 = PARAMS.get("tf32", True)
torch.manual_seed(0)
torch.set_grad_enabled(False)
conv, x = torch.nn.Conv2d(208, 512, 1), torch.randn(4, 208, 44, 44)
exact = torch.nn.functional.conv2d(x.double(), conv.weight.double(), conv.bias.double())
output = conv.to(DEVICE)(x.to(DEVICE))
error = (output.cpu().double() - exact).norm() / exact.norm()
print(f"::matrix::value relative_error={error.item():.2g}")
check("the output", output, exact)
