"""Cells that use every core: the default beside `--jobs 1`.

    python benchmarks/threads.py --python PYTHON      # an interpreter that has torch and pytest

Many small parallel operations are the worst case for cells that run side by side, since each one
waits for all of its threads. The two ways take turns, and their medians are compared.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from textwrap import indent

CELL = """\
import torch

model = torch.nn.GRU(8, 32, num_layers=2)
head = torch.nn.Linear(256, 256)
for _ in range(15):
    model(torch.randn(200, 4, 8))[0].mean().backward()
    head(torch.randn(512, 256)).relu().mean().backward()
"""


def seconds_of_run(folder, *flags):
    command = [
        sys.executable,
        "-m",
        "torch_matrix",
        "run",
        "-f",
        folder,
        "--gpu=none",
        "--rerun",
        *flags,
    ]
    began = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - began


def write_scripts(folder, options):
    case = Path(folder, "cases/threaded")
    case.mkdir(parents=True)
    (case / "repro.py").write_text(CELL)
    (case / "case.yaml").write_text(json.dumps({"params": {"n": list(range(options.cells))}}))
    return {"include": {"interpreter": options.python}}


def write_suites(folder, options):
    """The same work as a suite in four environments, which by default start side by side."""
    test = f"@pytest.mark.parametrize('n', range({options.cells // 4}))\ndef test_threads(n):\n"
    Path(folder, "test_threads.py").write_text(f"import pytest\n{test}{indent(CELL, '    ')}")
    entries = [{"name": n, "interpreter": options.python, "env": {"COPY": n}} for n in "abcd"]
    return {"include": entries, "cases": {"run": "pytest"}}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--python", required=True)
    parser.add_argument("--cells", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    for name, write in {"scripts": write_scripts, "suites": write_suites}.items():
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "matrix.yaml").write_text(json.dumps(write(folder, options)))
            seconds_of_run(folder)  # Warms the disk cache.
            times = {(): [], ("--jobs=1",): []}
            for number in range(options.rounds):
                for flags in reversed(times) if number % 2 else times:
                    times[flags].append(seconds_of_run(folder, *flags))
        default, one = map(statistics.median, times.values())
        print(f"{name}: default {default:.1f} s, --jobs 1 {one:.1f} s, ratio {default / one:.2f}")


if __name__ == "__main__":
    main()
