"""Builds the environments that many tests share, both backends at once, which saves CI minutes."""

from concurrent.futures import ThreadPoolExecutor

from tests.support.fixtures import CURRENT_TORCH, built, built_python, site_settings
from torch_matrix.backends.docker.backend import DockerBackend
from torch_matrix.backends.docker.engine import Engine
from torch_matrix.backends.local import LocalBackend

RELEASES = ("1.7.1", "1.6.0", "1.5.1")


def build_all(name, backend):
    for release in RELEASES:
        built(backend, name, release)
    if name == "local":
        for release in (*RELEASES, CURRENT_TORCH):
            built_python(backend, release)


if __name__ == "__main__":
    settings = site_settings()
    backends = {"local": LocalBackend(settings), "docker": DockerBackend(Engine(), settings)}
    with ThreadPoolExecutor() as pool:
        list(pool.map(build_all, backends, backends.values()))
