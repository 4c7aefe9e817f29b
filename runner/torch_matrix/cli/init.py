"""`matrix init`."""

import os
import platform
import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from torch_matrix.cli import options as shared
from torch_matrix.errors import InputError

_MATRIX = """\
# Every combination of these is an environment. `matrix plan` lists them, `matrix run` runs them.
matrix:
  torch: [{releases}]
  backend: [local]          # or docker, or both to learn whether the container matters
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


def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to write.")] = Path(),
    verbose: shared.Verbose = False,
) -> None:
    """Write a matrix.yaml that fits the project in a folder, or else a demo."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file", "Name a folder.")
    files = _files_for(folder)
    for name in (*files, "matrix.yml"):
        if (folder / name).exists():
            raise InputError(f"{folder / name} exists already", "Name another folder.")
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")
        print(f"Wrote {folder / name}")
    print("Next: matrix run" + (f" -f {folder / 'matrix.yaml'}" if folder != Path() else ""))


def _files_for(folder: Path) -> dict[str, str]:
    from torch_matrix.spec.starter import EXAMPLE_CASES, USUAL_OLDEST, starter_for

    # Old wheels exist only for Linux on x86-64, where they are also the smallest.
    old = sys.platform == "linux" and platform.machine() == "x86_64"
    has_docker = bool(shutil.which("docker") or os.environ.get("DOCKER_HOST"))
    example = {"cases/example/case.yaml": _CASE, "cases/example/repro.py": _SCRIPT}
    starter = starter_for(folder, old, has_docker)
    if starter is None:
        releases = "1.6.0, 1.7.1" if old else f"{USUAL_OLDEST}, latest"
        return {"matrix.yaml": _MATRIX.format(releases=releases), **example}
    text, case = starter
    return {"matrix.yaml": text, **(example if case == EXAMPLE_CASES else {})}
