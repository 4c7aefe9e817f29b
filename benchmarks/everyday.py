"""Three everyday jobs in built environments, each beside what people do without matrix.

    python benchmarks/everyday.py --python PYTHON [--gpu] [files] [failure] [table]

PYTHON has torch and pytest. Where a job needs four environments, they are that Python with four
values of one variable, so each imports torch for itself. The ways take turns, and medians count.
"""

import argparse
import json
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TESTS = """\
import os

import numpy as np
import pytest
import torch

DEVICE = os.environ.get("MATRIX_DEVICE", "cpu")


@pytest.mark.parametrize("size", [1, 2, 4, 8, 16])
def test_linear(size):
    layer, x = torch.nn.Linear(size, {number} + 1).to(DEVICE), torch.randn(3, size, device=DEVICE)
    expected = x @ layer.weight.t() + layer.bias
    np.testing.assert_allclose(layer(x).tolist(), expected.tolist(), atol=1e-2)
"""
#: Computes for so many seconds after the import, and then fails in one environment.
CELL = """\
import os
import time

import torch

end = time.monotonic() + {seconds}
x = torch.randn(64, 64, device=os.environ.get("MATRIX_DEVICE", "cpu"))
while time.monotonic() < end:
    x.tanh().sum().item()
assert os.environ["SIDE"] != {failing!r}, {error!r}
"""
SIDES = "abcd"
VARIABLES = {name: v for name, v in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}


def matrix(options, status):
    """Run matrix. Return the seconds until it has shown the table, the last cell, and ended."""
    command = [options.matrix, "run", f"--gpu={0 if options.gpu else 'none'}"]
    began, seconds, lines = time.perf_counter(), {}, []
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, env=VARIABLES, text=True, **pipes) as process:
        for line in process.stdout:
            lines.append(line)
            if re.match(r"\[\d+/\d+\]", line):
                seconds["matrix, to the last cell"] = time.perf_counter() - began
            if line.startswith("Environment"):
                seconds.setdefault("matrix, to the table", time.perf_counter() - began)
                if options.until_table:
                    process.send_signal(signal.SIGINT)
                    process.communicate()
                    return seconds
    output = "".join(lines)
    if process.returncode != status or "Not confirmed" in output or "flaky" in output:
        sys.exit(f"matrix did not end as it should:\n{output}")
    return seconds | {"matrix, to the end": time.perf_counter() - began}


def loop(options, commands, failures):
    """Run commands one after another, as a shell loop does. Each is (arguments, side)."""
    began, device = time.perf_counter(), "cuda" if options.gpu else "cpu"
    ends = [
        subprocess.run(
            [options.python, *arguments],
            env=VARIABLES | {"SIDE": side, "MATRIX_DEVICE": device},
            capture_output=True,
        )
        for arguments, side in commands
    ]
    if sum(bool(end.returncode) for end in ends) != failures:
        sys.exit(f"the loop did not end as it should:\n{ends[-1]}")
    return {"the loop": time.perf_counter() - began}


def write(options, sides, files):
    Path("cases").mkdir()
    for name, text in files.items():
        Path("cases", name).write_text(text)
    include = [{"name": s, "interpreter": options.python, "env": {"SIDE": s}} for s in sides]
    Path("matrix.yaml").write_text(json.dumps({"include": include, "cases": "cases"}))
    return [(f"cases/{name}", side) for side in sides for name in files]


def files(options):
    """A folder of 8 small test files, against pytest for each."""
    cells = write(options, "a", {f"test_{n}.py": TESTS.format(number=n) for n in range(8)})
    commands = [(["-m", "pytest", "-q", path], side) for path, side in cells]
    return lambda: matrix(options, 0), lambda: loop(options, commands, 0)


def failure(options):
    """Four cells of 2 s of which one fails, against a shell loop."""
    cells = write(options, SIDES, {"train.py": CELL.format(seconds=2, failing="d", error="off")})
    commands = [([path], side) for path, side in cells]
    return lambda: matrix(options, 1), lambda: loop(options, commands, 1)


def table(options):
    """36 cells with three findings."""
    errors = [("b", "too low"), ("c", "wrong shape"), ("d", "not sorted"), *[("", "")] * 6]
    scripts = {
        f"case_{n}.py": CELL.format(seconds=options.seconds, failing=side, error=error)
        for n, (side, error) in enumerate(errors)
    }
    commands = [([path], side) for path, side in write(options, SIDES, scripts)]
    return lambda: matrix(options, 1), lambda: loop(options, commands, 3)


JOBS = {job.__name__: job for job in (files, failure, table)}


def measure(job, options):
    ways, times = job(options)[: 1 if options.no_peer else 2], {}
    for number in range(options.rounds):
        for way in reversed(ways) if number % 2 else ways:
            before = sum(os.times()[2:4])
            for name, seconds in way().items():
                times.setdefault(name, []).append(seconds)
            cpu = sum(os.times()[2:4]) - before
            print(f"{name}: {seconds:.1f} s, {cpu:.1f} CPU seconds", flush=True)
    print(f"{job.__doc__} Medians of {options.rounds}, load {os.getloadavg()[0]:.1f}")
    peer = statistics.median(times.get("the loop", [0]))
    for name, seconds in times.items():
        median = statistics.median(seconds)
        ratio = f", {median / peer:.2f} of the loop" if peer else ""
        print(f"  {name:<26}{median:6.1f} s ({min(seconds):.1f} to {max(seconds):.1f}){ratio}")
    sys.stdout.flush()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=", ".join(JOBS))
    parser.add_argument("--python", required=True, type=os.path.abspath)
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1.4, help="of each of the 36 cells")
    parser.add_argument("--matrix", default=str(Path(sys.executable).with_name("matrix")))
    parser.add_argument("--until-table", action="store_true", help="interrupt the repeats")
    parser.add_argument("--no-peer", action="store_true")
    options = parser.parse_args()
    subprocess.run([options.python, "-c", "import pytest, torch"], env=VARIABLES, check=True)
    for name in options.jobs or JOBS:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            measure(JOBS[name], options)


if __name__ == "__main__":
    main()
