"""floor_divide(-7, 2) should be -4, as in Python. Before torch 1.13 it is -3."""

import os
import sys

import torch

DEVICE = os.environ.get("MATRIX_DEVICE") or ("cuda" if torch.cuda.is_available() else "cpu")

if not hasattr(torch, "floor_divide"):
    print("::matrix::skip floor_divide came with torch 1.5")
    sys.exit(0)
dividend, divisor = torch.tensor([-7], device=DEVICE), torch.tensor([2], device=DEVICE)
quotient = torch.floor_divide(dividend, divisor).item()
if quotient != -7 // 2:
    print(f"::matrix::wrong floor_divide(-7, 2) is {quotient}, not {-7 // 2}")
    sys.exit(1)
