"""Incident D: anomaly detection finds NaN in the backward pass of a Res2Net block.

Source:    a user's report; no upstream thread is known.
Signature: Function 'CudnnConvolutionBackward' returned nan values in its 0th output
Known:     conda's torch 1.3.1 for CUDA 10.0; conv3 of layer2, output (N,512,44,44); a CPU is fine.
Guessed:   the widths, from Res2Net-50 26w4s. The cause is a GPU after 7.5, or plain overflow.
"""

import json
import os
import sys

import torch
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


def conv_bn(channels_in, channels_out, kernel):
    conv = nn.Conv2d(channels_in, channels_out, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(channels_out))


class Block(nn.Module):
    def __init__(self, channels=512, width=52, scales=4):
        super().__init__()
        self.conv1 = conv_bn(channels, width * scales, 1)
        self.convs = nn.ModuleList(conv_bn(width, width, 3) for _ in range(scales - 1))
        self.conv3 = conv_bn(width * scales, channels, 1)

    def forward(self, x):
        parts = list(self.conv1(x).relu().chunk(len(self.convs) + 1, dim=1))
        for i, conv in enumerate(self.convs):
            parts[i] = conv(parts[i] + parts[i - 1] if i else parts[i]).relu()
        return (self.conv3(torch.cat(parts, dim=1)) + x).relu()


torch.backends.cudnn.enabled = PARAMS.get("cudnn", True)
if DEVICE == "cpu" and not torch.backends.cudnn.enabled:
    print("::matrix::skip turning cuDNN off changes nothing on a CPU")
    sys.exit(0)
torch.manual_seed(0)
torch.autograd.set_detect_anomaly(True)
check_module(Block().to(DEVICE), torch.randn(2, 512, 44, 44).to(DEVICE))
