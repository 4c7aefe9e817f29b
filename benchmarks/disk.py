"""Disk for a local environment against pip's, and for images against plain Dockerfiles.

    python benchmarks/disk.py local 1.7.1
    python benchmarks/disk.py images 2.1.1 2.1.2

`local` builds in an empty cache, and counts all of it. pip gets the same Python and requirements,
and keeps no cache. If matrix had to fetch that Python, it counts for both.

`images` takes releases with the same NVIDIA packages. The plain Dockerfile starts from the same
Python image and installs torch in one step. Sizes are what the engine reports for the layers above
that image, each distinct layer counted once.
"""

import argparse
import io
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from torch_matrix import catalog
from torch_matrix.backends.docker.backend import DockerBackend
from torch_matrix.backends.docker.engine import Engine
from torch_matrix.backends.local import LocalBackend
from torch_matrix.build.recipe import recipe_for
from torch_matrix.plan.expand import environment_for
from torch_matrix.settings import load_settings
from torch_matrix.util.cancel import Cancel

PLAIN = """\
FROM {base}
RUN SSL_CERT_FILE=/opt/tools/bin/ca.pem uv pip install --no-cache {requirements} \\
 && python -c 'import torch'
"""


def layers(api, image, base):
    """Size by id, for the steps of an image that its base does not have."""
    beneath = {step["Id"] for step in api.history(base)}
    return {step["Id"]: step["Size"] for step in api.history(image) if step["Id"] not in beneath}


def disk_used(*folders):
    """Bytes, with each hard link counted once."""
    lines = subprocess.check_output(["du", "-skc", *folders], text=True).splitlines()
    return int(lines[-1].split()[0]) * 1024


def local(releases):
    for release in releases:
        with tempfile.TemporaryDirectory() as folder:
            cache, venv = Path(folder, "cache"), Path(folder, "venv")
            settings = replace(load_settings(), cache_dir=cache)
            backend, env = LocalBackend(settings), environment_for(release, "local", catalog.load())
            backend.build(env, lambda _: None, Cancel())
            ours = disk_used(cache)
            subprocess.run([backend.python(env).resolve(), "-m", "venv", venv], check=True)
            install = [venv / "bin/python", "-m", "pip", "install", "--quiet", "--no-cache-dir"]
            subprocess.run([*install, *recipe_for(env, settings).torch], check=True)
            pips = disk_used(venv, *cache.glob("pythons"))
        sizes = f"matrix {ours / 1e9:.2f} GB, pip {pips / 1e9:.2f} GB"
        print(f"torch {release}: {sizes}, {ours / pips:.2f} times")


def images(releases):
    settings, engine = load_settings(), Engine()
    backend, ours, plain = DockerBackend(engine, settings), {}, 0
    for release in releases:
        env = environment_for(release, "docker", catalog.load())
        if not backend.is_built(env):
            backend.build(env, lambda _: None, Cancel())
        base = backend.images.python_of(env, Cancel())
        ours |= layers(engine.api, backend.images.tag(env), base)
        requirements = " ".join(f"'{text}'" for text in catalog.pip_requirements(env.build))
        text = PLAIN.format(base=base, requirements=requirements)
        options = {"tag": "matrix-benchmark-plain", "network_mode": settings.build_network or None}
        for event in engine.api.build(
            fileobj=io.BytesIO(text.encode()), rm=True, decode=True, **options
        ):
            if "error" in event:
                sys.exit(event["error"])
        plain += sum(layers(engine.api, options["tag"], base).values())
        engine.api.remove_image(options["tag"])
    print(f"matrix: {sum(ours.values()) / 1e9:.2f} GB\nplain Dockerfiles: {plain / 1e9:.2f} GB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("what", choices=["local", "images"])
    parser.add_argument("releases", nargs="+")
    arguments = parser.parse_args()
    {"local": local, "images": images}[arguments.what](arguments.releases)
