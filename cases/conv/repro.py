"""One convolution, forward and backward. It fails only where the environment is at fault.

"cuDNN version incompatibility": another cuDNN comes first in LD_LIBRARY_PATH.
"no kernel image is available": the build has no code for this GPU. CUDA_FORCE_PTX_JIT=1 has the
same effect on any GPU when the build has no PTX.
"""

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

if DEVICE == "cuda":
    # torch checks the cuDNN that it loaded here, and for an RNN, but not for a convolution.
    print("cuDNN", torch.backends.cudnn.version())

torch.manual_seed(0)
x = torch.randn(4, 16, 32, 32, device=DEVICE)  # One of torch's own kernels, before any of cuDNN's.
check_module(torch.nn.Conv2d(16, 32, 3, padding=1).to(DEVICE), x)
