"""Fixtures for real parts. Each skips, with the reason, where its part cannot be had.

Environments and images are kept between test runs; `MATRIX_CACHE_DIR=... matrix clean` frees them.
"""

import json
import os
import platform
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import pytest
from docker.errors import NotFound

from tests.support.index import Index
from tests.support.measuring import make_measurable
from tests.support.project import Project
from torch_matrix import catalog
from torch_matrix.backends.docker.backend import DockerBackend
from torch_matrix.backends.docker.engine import Engine
from torch_matrix.backends.local import LocalBackend
from torch_matrix.errors import MatrixError
from torch_matrix.plan.expand import environment_for
from torch_matrix.settings import load_settings
from torch_matrix.util.cancel import Cancel

CACHE = Path(os.environ.get("MATRIX_CACHE_DIR") or Path.home() / ".cache/matrix-tests")
CURRENT_TORCH = "2.16.0"
SITE = {"MATRIX_CACHE_DIR": str(CACHE), "COLUMNS": "80"}


def site_settings():
    return load_settings({**os.environ, **SITE})


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "project", dict(SITE))


@pytest.fixture
def plain():
    """An environment that needs no build: the tests' own Python, which has no torch."""
    return {"name": "plain", "interpreter": sys.executable}


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    command = ["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", disk]
    if os.geteuid() or subprocess.run(command, check=False).returncode:
        pytest.skip("needs the right to mount a small file system")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.fixture(scope="session")
def old_wheels():
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        pytest.skip("old torch wheels exist only for Linux on x86-64")


@pytest.fixture(scope="session")
def engine(old_wheels):
    """A Docker engine that has the base image."""
    found, base = Engine(), site_settings().base_image
    try:
        if not found.image(base):
            with found.talking(f"pull {base} (set MATRIX_BASE_IMAGE)"):
                found.api.pull(base)
    except MatrixError as error:
        pytest.skip(f"needs a Docker engine with a base image: {error.message:.200}")
    return found


def built(backend, name, torch):
    env = environment_for(torch, name, catalog.load())
    if not backend.is_built(env):
        backend.build(env, lambda _: None, Cancel())
    return env


def built_python(backend, torch):
    python = backend.python(built(backend, "local", torch))
    make_measurable(python)
    return python


@pytest.fixture(scope="session")
def torch_python(old_wheels):
    """torch_python("1.7.1") is an interpreter with that wheel, as the local backend builds it."""
    backend = LocalBackend(site_settings())
    return cache(lambda torch: str(built_python(backend, torch)))


@pytest.fixture(scope="session")
def torch_image(engine):
    """torch_image("1.7.1") is the tag of an image with that wheel."""
    backend = DockerBackend(engine, site_settings())
    return cache(lambda torch: backend.images.tag(built(backend, "docker", torch)))


@pytest.fixture
def stand_in_index(project, engine):
    """Gives the project an empty torch 1.7.1, whose images build quickly. They are removed."""
    index = Index()
    index.add_torch("1.7.1", "10.2")
    project.variables |= {"UV_DEFAULT_INDEX": index.url, "MATRIX_BUILD_NETWORK": "host"}
    yield index
    index.server.shutdown()
    for image in engine.api.images("torch-matrix"):
        with suppress(NotFound):  # Another test has just removed it.
            if index.url in json.dumps(engine.api.history(image["Id"])):
                engine.api.remove_image(image["Id"], force=True)


@pytest.fixture(
    params=[pytest.param(name, marks=pytest.mark.real) for name in ("local", "docker")],
    scope="session",
)
def torch_env(request):
    """A matrix.yaml entry for torch 1.7.1, built already, on each backend in turn."""
    request.getfixturevalue("torch_image" if request.param == "docker" else "torch_python")("1.7.1")
    return {"torch": "1.7.1", "backend": request.param}
