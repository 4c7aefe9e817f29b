"""torch.load refuses a pickled module from 2.6, where `weights_only` became the default.

Signature: Weights only load failed
"""

import io
import os

import torch

DEVICE = os.environ.get("MATRIX_DEVICE") or ("cuda" if torch.cuda.is_available() else "cpu")

saved = torch.nn.Linear(4, 4).to(DEVICE)
file = io.BytesIO()
torch.save(saved, file)
file.seek(0)
assert torch.equal(torch.load(file).weight, saved.weight)
