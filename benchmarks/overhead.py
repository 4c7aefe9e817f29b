"""The runner's own cost: start-up, a run with nothing changed, and time and memory as cells grow.

    python benchmarks/overhead.py --torch 1.7.1

The cells do nothing but import torch, so that what is measured is the runner and its agent.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from torch_matrix import catalog
from torch_matrix.backends.docker.engine import Engine
from torch_matrix.backends.local import LocalBackend
from torch_matrix.plan.expand import environment_for
from torch_matrix.settings import load_settings


def matrix(*arguments, watch=False):
    """Seconds, and with `watch` the runner's peak resident memory in MB."""
    variables = {name: v for name, v in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    began, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as output:
        command = [sys.executable, "-m", "torch_matrix", *arguments]
        process = subprocess.Popen(command, stdout=output, stderr=output, env=variables)
        while watch and process.poll() is None:
            with suppress(OSError, IndexError):
                status = Path(f"/proc/{process.pid}/status").read_text()
                peak = int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6
            time.sleep(0.05)
        if process.wait():
            output.seek(0)
            sys.exit(output.read()[-2000:])
    return time.perf_counter() - began, peak


def median(*arguments):
    matrix(*arguments)
    return statistics.median(matrix(*arguments)[0] for _ in range(9))


def prepare(torch, backend, cells):
    Path("case").mkdir(exist_ok=True)
    Path("case/repro.py").write_text("import torch\n")
    Path("case/case.yaml").write_text(json.dumps({"params": {"n": list(range(cells))}}))
    spec = {"matrix": {"torch": torch, "backend": backend}, "cases": "case"}
    Path("matrix.yaml").write_text(json.dumps(spec))
    return "run", "--gpu", "none", "--out", f"{backend}-{cells}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--torch", default="1.7.1")
    torch = parser.parse_args().torch
    print(f"matrix --help: {median('--help'):.2f} s")
    print(f"matrix check: {median('check', '--torch', '1.7.1', '--gpu', 'V100'):.2f} s")
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        matrix(*prepare(torch, "local", 1))
        env = environment_for(torch, "local", catalog.load())
        python = str(LocalBackend(load_settings()).python(env))
        print(f"matrix check --python: {median('check', '--python', python, '--gpu=V100'):.2f} s")
        for cells in (1000, 10_000):
            seconds, peak = matrix(*prepare(torch, "local", cells), watch=True)
            print(f"{cells:,} cells: {seconds:.1f} s, runner's peak {peak:.0f} MB", flush=True)
        run = (*prepare(torch, "local", 1000), "--reuse")
        matrix(*run)
        print(f"nothing changed, 1,000 cells, local, with --reuse: {median(*run):.2f} s")

        run = prepare(torch, "docker", 1000)
        matrix(*run)
        since = int(time.time()) + 1
        time.sleep(1)
        seconds = median(*run)
        events = Engine().api.events(since, int(time.time()) + 1, {"event": "create"}, decode=True)
        print(f"the same, docker: {seconds:.2f} s, {len(list(events))} containers made")


if __name__ == "__main__":
    main()
