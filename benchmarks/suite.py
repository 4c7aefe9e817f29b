"""A real test suite over four environments: matrix beside `tox -p` with tox-uv.

    python benchmarks/suite.py PROJECT -- pytest tests

Both build the project and test it on each release of torch with each of NumPy, in virtualenvs on
the same Python. Each has a cache and a temporary folder of its own. They take turns.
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


def copy_project(folder, options):
    if not folder.exists():
        shutil.copytree(options.project, folder / "project", symlinks=True)
        (folder / "tmp").mkdir()
    return folder / "project"


def timer(command, folder, **variables):
    """Return a function that runs the command, and gives its seconds and its CPU seconds."""
    inherited = {name: v for name, v in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    variables = inherited | variables | {"TMPDIR": str(folder / "tmp")}

    def run():
        began, before = time.perf_counter(), os.times()
        done = subprocess.run(
            command, cwd=folder / "project", env=variables, capture_output=True, text=True
        )
        if done.returncode:
            sys.exit(f"the suite must pass:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
        return time.perf_counter() - began, sum(os.times()[2:4]) - sum(before[2:4])

    return run


def tox_timer(folder, options):
    write_tox_file(copy_project(folder, options), options)
    uv, tools = find_uv_bin(), folder / "tools"
    if not tools.exists():
        subprocess.run([uv, "venv", "-q", tools], check=True)
        install = [uv, "pip", "install", "-q", "--compile-bytecode", "--python", tools]
        subprocess.run([*install, "tox", "tox-uv"], check=True)
    return timer([tools / "bin/tox", "run-parallel"], folder, UV_CACHE_DIR=str(folder / "cache"))


def matrix_timer(folder, options):
    copy_project(folder, options)
    matrix = [sys.executable, "-m", "torch_matrix", "run", "--backend=local", "--gpu=none"]
    matrix += [f"--torch={options.torch}", f"--vary=numpy={options.numpy}"]
    matrix += [f"--python={options.python}", "--", *options.command]
    return timer(matrix, folder, MATRIX_CACHE_DIR=str(folder / "cache"))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("project", type=Path)
    parser.add_argument("command", nargs="+")
    parser.add_argument("--torch", default="2.5.1,2.6.0")
    parser.add_argument("--numpy", default="1.26.4,2.1.3")
    parser.add_argument("--python", default="3.11")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cold", action="store_true", help="empty both caches before each turn")
    parser.add_argument("--keep", type=Path, help="a folder that keeps both between two calls")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.keep or Path(scratch)).absolute()
        ways = {"matrix": matrix_timer, "tox": tox_timer}
        times = {name: [] for name in ways}
        for number in range(options.rounds):
            for name in reversed(ways) if number % 2 else ways:
                is_new = not (folder / name).exists()
                run = ways[name](folder / name, options)
                if is_new and not options.cold:
                    run()
                seconds, cpu = run()
                print(f"{name}: {seconds:.1f} s, {cpu:.1f} CPU seconds", flush=True)
                times[name].append(seconds)
                if options.cold:
                    shutil.rmtree(folder / name)
    matrix, tox = map(statistics.median, times.values())
    state = "from cold" if options.cold else "built"
    print(f"{state}: matrix {matrix:.1f} s, tox {tox:.1f} s, ratio {matrix / tox:.2f}")


if __name__ == "__main__":
    main()
