"""weight_norm corrupts the heap on the CPU in torch 1.12.0, and not in 1.11.0 or 1.12.1.

Source:    https://github.com/pytorch/pytorch/issues/80569
Signature: SIGABRT
"""

import os

import torch

DEVICE = os.environ.get("MATRIX_DEVICE") or ("cuda" if torch.cuda.is_available() else "cpu")

torch.set_num_threads(1)
torch.manual_seed(0)
for _ in range(100):  # One pass does the damage, but malloc does not always notice it.
    layer = torch.nn.utils.weight_norm(torch.nn.Linear(8, 16).to(DEVICE), dim=1)
    layer(torch.randn(1, 8).to(DEVICE)).sum().backward()
