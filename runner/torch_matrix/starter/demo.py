"""The files that `init` writes into an empty folder."""

from collections.abc import Sequence

from torch_matrix.starter.versions import USUAL_OLDEST

_MATRIX = """\
# Every combination of these is an environment. `matrix plan` lists them, `matrix run` runs them.
matrix:
  torch: [{releases}]
  backend: [{backends}]          # or docker, or both to learn whether the container matters
  # cuda: [10.2, cpu]       # default: the build that `pip install torch` gives
  # python: [3.8]

gpus: [V100, RTX 3080]      # columns to predict where this machine has no such GPU
cases: [cases/*]            # scripts, or folders with a case.yaml

# packages: [torchvision]
# project: .                # makes your own code importable in every environment
# requirements: requirements.txt
"""

_CASE = """\
script: repro.py
params:                     # one cell for each combination
  dtype: [int64, float32]
timeout: 120
expect:                     # a known failure is not news; leave this out for your own case
  - signature: Integer division
    when: {torch: 1.6, params: {dtype: int64}}
"""

_SCRIPT = '''\
"""Put your reproducer here. Exit status 0 passes."""

import json
import os

import torch

device = os.environ.get("MATRIX_DEVICE", "cpu")
params = json.loads(os.environ.get("MATRIX_PARAMS", "{}"))
dtype = getattr(torch, params.get("dtype", "int64"))

five = torch.tensor([5], dtype=dtype, device=device)
two = torch.tensor([2], dtype=dtype, device=device)
print(five / two)
'''


def demo_files(has_old_wheels: bool, backends: Sequence[str]) -> dict[str, str]:
    releases = "1.6.0, 1.7.1" if has_old_wheels else f"{USUAL_OLDEST}, latest"
    return {
        "matrix.yaml": _MATRIX.format(releases=releases, backends=", ".join(backends)),
        "cases/example/case.yaml": _CASE,
        "cases/example/repro.py": _SCRIPT,
    }
