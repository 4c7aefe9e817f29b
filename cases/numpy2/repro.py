"""torch before 2.3 is compiled against NumPy 1, and cannot hand a tensor to NumPy 2.

Source:    https://github.com/pytorch/pytorch/issues/132179
Signature: Numpy is not available
"""

import os

import torch

DEVICE = os.environ.get("MATRIX_DEVICE") or ("cuda" if torch.cuda.is_available() else "cpu")

assert torch.arange(3, device=DEVICE).cpu().numpy().tolist() == [0, 1, 2]
