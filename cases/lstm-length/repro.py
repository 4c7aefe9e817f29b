"""cuDNN's LSTM takes 65,535 steps and no more. The message wrongly blames contiguity.

Source:    https://github.com/pytorch/pytorch/issues/133751
Signature: cuDNN error: CUDNN_STATUS_NOT_SUPPORTED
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

torch.manual_seed(0)
torch.set_num_threads(1)  # The steps are too small to share out.
torch.set_grad_enabled(DEVICE == "cuda")  # A CPU would build a graph node for every step.
lstm = torch.nn.LSTM(4, 24, 3).to(DEVICE)
output, _ = lstm(torch.randn(PARAMS.get("length", 65536), 2, 4).to(DEVICE))
check("the output", output)
