"""Surveys the Python of an image, in a container with no network and no mounts."""

import json
from contextlib import closing

from torch_matrix.agent.binaries.survey import START, Survey, from_json
from torch_matrix.backends.docker.backend import DockerBackend
from torch_matrix.backends.docker.engine import Engine
from torch_matrix.backends.launch import Launch
from torch_matrix.catalog.surveys import remembered
from torch_matrix.errors import InputError
from torch_matrix.model.environment import Environment, Image
from torch_matrix.settings import load_settings
from torch_matrix.util.cancel import Cancel


def survey_image(image: str, python: str = "") -> Survey:
    """Survey an image, which is pulled if need be. `python` is an interpreter within it."""
    backend = DockerBackend(Engine(), load_settings())
    env = Environment(name=image, backend="docker", base=Image(name=image, interpreter=python))
    if not backend.is_built(env):
        backend.build(env, lambda _: None, Cancel())
    return remembered(f"{image} {python}", backend.identity(env), lambda: _survey(backend, env))


def _survey(backend: DockerBackend, env: Environment) -> Survey:
    with closing(backend.start(Launch(env, module="binaries.survey"))) as container:
        for line in container.lines():
            if line.startswith(START.encode()):
                return from_json(json.loads(line[len(START) :]))
        raise InputError(
            f"Python did not start in {env.image}: {container.errors().strip()[-300:]}",
            "It needs `sh` and Python 3.6 or later. Name its interpreter with --python.",
        )
