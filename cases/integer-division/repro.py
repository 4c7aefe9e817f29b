"""5 / 2 on integer tensors: 2 up to torch 1.5, a RuntimeError on 1.6, and 2.5 from 1.7."""

import os

import torch

DEVICE = os.environ.get("MATRIX_DEVICE") or ("cuda" if torch.cuda.is_available() else "cpu")

quotient = torch.tensor([5], device=DEVICE) / torch.tensor([2], device=DEVICE)
print(f"::matrix::value quotient={quotient.item()}")
