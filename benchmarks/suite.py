"""A real test suite over four environments: matrix beside `tox -p` with tox-uv.

    python benchmarks/suite.py PROJECT -- pytest tests

Both build the project and test it on two releases of torch with two of NumPy, in virtualenvs on the
same Python. Each has a cache of its own, which is empty for "from cold". Then they take turns.
"""

import argparse
import os
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from uv import find_uv_bin

TOX = """\
[tox]
env_list = {names}
[testenv]
base_python = {python}
package = wheel
wheel_build_env = .pkg
pass_env = *
deps =
    pytest
{deps}
commands = {command}
"""


def write_tox_file(project, options):
    pins = {
        f"t{i}n{j}": [f"torch=={torch}", f"numpy=={numpy}"]
        for i, torch in enumerate(options.torch.split(","))
        for j, numpy in enumerate(options.numpy.split(","))
    }
    deps = "\n".join(f"    {name}: {pin}" for name in pins for pin in pins[name])
    command = shlex.join(options.command)
    text = TOX.format(names=",".join(pins), python=options.python, deps=deps, command=command)
    (project / "tox.ini").write_text(text)


def timer(command, project, **variables):
    """Return a function that runs the command with further flags, and gives its seconds."""
    inherited = {name: v for name, v in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}

    def run(*flags):
        began = time.perf_counter()
        done = subprocess.run(
            command(flags), cwd=project, env=inherited | variables, capture_output=True, text=True
        )
        if done.returncode:
            sys.exit(f"the suite must pass:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
        return time.perf_counter() - began

    return run


def tox_timer(folder, options):
    project = shutil.copytree(options.project, folder / "for-tox")
    write_tox_file(project, options)
    uv, tools = find_uv_bin(), folder / "tools"
    subprocess.run([uv, "venv", "-q", tools], check=True)
    subprocess.run([uv, "pip", "install", "-q", "--python", tools, "tox", "tox-uv"], check=True)
    tox = [tools / "bin/tox", "run-parallel"]
    return timer(lambda flags: [*tox, *flags], project, UV_CACHE_DIR=str(folder / "tox-cache"))


def matrix_timer(folder, options):
    project = shutil.copytree(options.project, folder / "for-matrix")
    matrix = [sys.executable, "-m", "torch_matrix", "run", "--backend=local", "--gpu=none"]
    matrix += [f"--torch={options.torch}", f"--vary=numpy={options.numpy}"]
    matrix += [f"--python={options.python}"]
    return timer(
        lambda flags: [*matrix, *flags, "--", *options.command],
        project,
        MATRIX_CACHE_DIR=str(folder / "matrix-cache"),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("project", type=Path)
    parser.add_argument("command", nargs="+")
    parser.add_argument("--torch", default="2.5.1,2.6.0")
    parser.add_argument("--numpy", default="1.26.4,2.1.3")
    parser.add_argument("--python", default="3.11")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        tox, matrix = tox_timer(Path(folder), options), matrix_timer(Path(folder), options)
        print(f"from cold: matrix {matrix():.1f} s, tox {tox():.1f} s", flush=True)
        rounds = [(matrix("--rerun"), tox(), matrix("--reuse")) for _ in range(options.rounds)]
    built, by_tox, unchanged = (statistics.median(times) for times in zip(*rounds, strict=True))
    print(f"built: matrix {built:.1f} s, tox {by_tox:.1f} s")
    print(f"nothing changed: matrix --reuse {unchanged:.1f} s, tox {by_tox:.1f} s")


if __name__ == "__main__":
    main()
