"""100 small cells in one built environment: matrix beside the loops that people use today.

    python benchmarks/loop.py --torch 2.16.0                  # builds what it needs
    python benchmarks/loop.py --image IMG --gpu               # a machine with no network

Each way runs the same script over the same torch, and is timed from start to exit once its
environment exists. The ways take turns, and their median counts. The slow peers run in the first
round only, unless --peer-cells shortens them. tox and nox are fetched with uv.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from torch_matrix import catalog
from torch_matrix.backends.docker import gpus
from torch_matrix.backends.docker.backend import DockerBackend
from torch_matrix.backends.docker.engine import Engine
from torch_matrix.backends.hardware import local_gpus
from torch_matrix.backends.launch import Launch
from torch_matrix.backends.local import LocalBackend
from torch_matrix.model.environment import Environment, Image
from torch_matrix.plan.expand import environment_for
from torch_matrix.settings import load_settings
from torch_matrix.util.cancel import Cancel

CELL = """\
import os
import torch

device = os.environ.get("MATRIX_DEVICE", "cpu")
layer = torch.nn.Conv2d(8, 8, 3).to(device)
layer(torch.randn(2, 8, 32, 32, device=device)).sum().backward()
assert torch.isfinite(layer.weight.grad).all()
"""
BARE_LOOP = """\
import os, sys
import torch

cells, at_once = int(sys.argv[1]), int(sys.argv[2])
for number in range(cells + at_once):
    if number >= at_once:
        assert os.wait()[1] == 0
    if number < cells and os.fork() == 0:
        exec(sys.argv[3])
        os._exit(0)
"""
# One virtualenv for all cells, which is the quickest that either tool can be set up.
TOX = """\
[tox]
no_package = true
env_list = cells
[testenv]
base_python = {base}
deps = {deps}
commands =
{commands}
"""
NOX = """\
import nox

@nox.session(python={base!r}, venv_backend="uv", reuse_venv=True)
def cells(session):
    session.install(*{deps!r})
    for _ in range(int(session.posargs[0])):
        session.run("python", "case/repro.py")
"""


def call(*command, **variables):
    inherited = {name: v for name, v in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    done = subprocess.run(command, env=inherited | variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout}{done.stderr}")


def matrix(entry, *flags):
    def run(cells):
        Path("case/case.yaml").write_text(json.dumps({"params": {"n": list(range(cells))}}))
        Path("matrix.yaml").write_text(json.dumps({"include": entry, "cases": "case"}))
        call(sys.executable, "-m", "torch_matrix", "run", "--rerun", *flags)

    return run


def docker_run(image, on_gpu, *arguments):
    """What `docker run --rm` does, through the API: it spares the peer the client's start-up."""
    engine, devices = Engine(), local_gpus()[:1] if on_gpu else []
    backend = DockerBackend(engine, load_settings())
    attachment = list(gpus.attachments(engine, devices, load_settings().gpu_attachment))[-1]
    config = backend.describe(
        Launch(Environment("peer", "docker", Image(image)), (), devices),
        attachment,
    )
    config |= {"Entrypoint": ["python3", "-c", *arguments], "Volumes": {}, "WorkingDir": "/"}

    def run(times):
        for _ in range(times):
            container = engine.api.create_container_from_config(config)
            engine.api.start(container)
            status = engine.api.wait(container)["StatusCode"]
            engine.api.remove_container(container)
            assert status == 0

    return run


def bare_loop(image, on_gpu, at_once=1):
    """The least that forking can cost on this machine, so that runs on two machines compare."""
    return lambda cells: docker_run(image, on_gpu, BARE_LOOP, str(cells), str(at_once), CELL)(1)


def tool_peers(python, deps):
    from uv import find_uv_bin

    uv, base = [find_uv_bin(), "tool", "run"], os.path.realpath(python)
    shared = {"UV_CACHE_DIR": str(load_settings().cache("uv"))}

    def tox(cells):
        commands = "    python case/repro.py\n" * cells
        Path("tox.ini").write_text(TOX.format(base=base, deps="\n  ".join(deps), commands=commands))
        call(*uv, "--with", "tox-uv", "tox", "run", "-e", "cells", **shared)

    def nox(cells):
        Path("noxfile.py").write_text(NOX.format(base=base, deps=deps))
        call(*uv, "--with", "uv", "nox", "--", str(cells), **shared)

    return {"tox with tox-uv": tox, "nox": nox}


def built(backend, name, torch):
    env = environment_for(torch, name, catalog.load())
    if not backend.is_built(env):
        backend.build(env, lambda _: None, Cancel())
    return env


def timed(way, cells):
    began = time.perf_counter()
    way(cells)
    return time.perf_counter() - began


def take_turns(ways, peers, options):
    """The seconds of each way in each round. A machine's speed wanders, so none runs apart."""
    times = {name: [] for name in ways | peers}
    for number in range(options.rounds):
        for name, way in (ways | peers if number == 0 or options.peer_cells else ways).items():
            cells = options.peer_cells if name in peers and options.peer_cells else options.cells
            seconds = timed(way, cells)
            print(f"{name}: {cells} cells in {seconds:.1f} s", file=sys.stderr, flush=True)
            times[name].append(seconds * options.cells / cells)
    return times


def show(times):
    for name, seconds in times.items():
        spread = f" ({min(seconds):.1f} to {max(seconds):.1f})" if len(seconds) > 1 else ""
        print(f"{name:<34}{statistics.median(seconds):8.1f} s{spread}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--torch", default="2.16.0")
    parser.add_argument("--python", help="an interpreter with torch, in place of building one")
    parser.add_argument("--image", help="an image with torch, in place of building one")
    parser.add_argument("--gpu", action="store_true")
    parser.add_argument("--cells", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--peer-cells", type=int, help="time the slow peers on fewer, and scale")
    options = parser.parse_args()

    settings, peers = load_settings(), {}
    python, image = options.python, options.image
    if not python and not options.gpu:
        local = LocalBackend(settings)
        env = built(local, "local", options.torch)
        python = str(local.python(env))
        peers = tool_peers(python, catalog.pip_requirements(env.build))
    if not image:
        docker = DockerBackend(Engine(), settings)
        image = docker.images.tag(built(docker, "docker", options.torch))
    peers["docker run for each cell"] = docker_run(image, options.gpu, CELL)

    if options.gpu:
        ways = {
            "matrix, docker": matrix({"image": image}, "--gpu=0"),
            "matrix, docker, --share-gpu 8": matrix({"image": image}, "--gpu=0", "--share-gpu=8"),
            "bare fork loop, docker": bare_loop(image, True),
            "bare fork loop, docker, 8 at once": bare_loop(image, True, 8),
        }
    else:
        ways = {
            "matrix, local": matrix({"interpreter": python}, "--gpu=none"),
            "matrix, local, --jobs 1": matrix({"interpreter": python}, "--gpu=none", "--jobs=1"),
            "matrix, docker": matrix({"image": image}, "--gpu=none"),
            "bare fork loop, local": lambda n: call(python, "-c", BARE_LOOP, str(n), "1", CELL),
            "bare fork loop, docker": bare_loop(image, False),
        }

    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        Path("case").mkdir()
        Path("case/repro.py").write_text(CELL)
        for way in (ways | peers).values():
            way(1)  # Makes its environment, and warms the disk cache.
        show(take_turns(ways, peers, options))


if __name__ == "__main__":
    main()
