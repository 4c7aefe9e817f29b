"""Incident A: the backward pass of two Conv3d layers fails in fp16 under DDP.

Source:    https://github.com/open-mmlab/mmcv/issues/885
Signature: Unable to find a valid cuDNN algorithm to run convolution
Known:     torch 1.7.1+cu101 on two V100s; kernels (3,3,1) then (1,1,3); fp32 and one process pass.
Guessed:   all sizes, and the cause: too little memory for cuDNN's workspace.
"""

import json
import os
import sys
import tempfile

import torch
import torch.distributed as dist
import torch.multiprocessing
from torch import nn

try:
    from matrix_case import check_module
except ImportError:  # Run alone: no fp64 reference, but errors and NaN still show.

    def check_module(module, x):
        x = x.detach().requires_grad_()
        y = module(x)
        y.backward(torch.randn_like(y))
        assert torch.isfinite(x.grad.float()).all(), "the gradient of the input is not finite"


DEVICE = os.environ.get("MATRIX_DEVICE") or ("cuda" if torch.cuda.is_available() else "cpu")
PARAMS = json.loads(os.environ.get("MATRIX_PARAMS") or "{}")
DDP = PARAMS.get("ddp", True)
PRECISION = PARAMS.get("precision", "fp16" if DEVICE == "cuda" else "fp32")
TIGHT = PARAMS.get("memory", "free") == "tight"
MIB = 1 << 20


def fill_gpu(leave):
    """Takes all the GPU's memory but `leave` bytes for each process."""
    wait_for_all = dist.barrier if DDP else lambda: None
    torch.cuda.empty_cache()
    spare = torch.empty(leave, dtype=torch.uint8, device="cuda")
    wait_for_all()
    ballast, size = [], 4096 * MIB
    while size >= 32 * MIB:
        try:
            ballast.append(torch.empty(size, dtype=torch.uint8, device="cuda"))
        except RuntimeError:
            size //= 2
    wait_for_all()
    del spare
    torch.cuda.empty_cache()
    wait_for_all()
    return ballast


def train(rank, store):
    two_gpus = DEVICE == "cuda" and torch.cuda.device_count() > 1
    gpu = rank if two_gpus else 0
    if DEVICE == "cuda":
        torch.cuda.set_device(gpu)
    dtype = torch.float16 if PRECISION == "fp16" else torch.float32
    torch.manual_seed(rank)
    model = nn.Sequential(
        nn.Conv3d(32, 32, (3, 3, 1), padding=(1, 1, 0)),
        nn.Conv3d(32, 32, (1, 1, 3), padding=(0, 0, 1)),
    ).to(DEVICE, dtype)
    # This also loads cuDNN, so that tight memory starves its workspace and not its start.
    check_module(model, torch.randn(1, 32, 8, 8, 8).to(DEVICE, dtype))
    if DDP:
        backend = "nccl" if two_gpus else "gloo"
        dist.init_process_group(backend, init_method=store, rank=rank, world_size=2)
        model = nn.parallel.DistributedDataParallel(model, [gpu] if DEVICE == "cuda" else None)

    x = torch.randn(2, 32, 64, 64, 32).to(DEVICE, dtype)
    ballast = fill_gpu(leave=512 * MIB) if TIGHT else []
    (model(x).float().sum() / 1024).backward()  # Unscaled, the gradients would overflow fp16.
    for name, parameter in model.named_parameters():
        if not torch.isfinite(parameter.grad.cpu().float()).all():
            print(f"::matrix::wrong the gradient of {name} is not finite", flush=True)
            sys.exit(1)
    ballast.clear()
    if DDP:
        dist.barrier()
        dist.destroy_process_group()


if __name__ == "__main__":
    if DEVICE == "cpu" and (TIGHT or PRECISION == "fp16"):
        print("::matrix::skip fp16 and tight memory apply to a GPU only")
    elif TIGHT and torch.cuda.get_device_properties(0).is_integrated:
        print("::matrix::skip this GPU shares the host's memory, which must not be filled")
    elif DDP:
        for library in ("GLOO", "NCCL"):  # A container may have loopback and nothing else.
            os.environ.setdefault(library + "_SOCKET_IFNAME", "lo")
        with tempfile.TemporaryDirectory() as folder:
            torch.multiprocessing.spawn(train, ("file://" + folder + "/store",), nprocs=2)
    else:
        train(0, None)
