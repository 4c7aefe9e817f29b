"""Computes the digests that name built environments and tie stored results to them."""

from dataclasses import asdict
from pathlib import Path

from torch_matrix.build.context import context_digest
from torch_matrix.build.recipe import recipe_for
from torch_matrix.model.environment import Environment
from torch_matrix.settings import Settings
from torch_matrix.util.files import digest, file_digest

#: The fields that say where an environment stands in the matrix, and nothing of what it is.
_PLACE = ("name", "identity", "from_file", "gpus")


def local_fingerprint(env: Environment, settings: Settings) -> str:
    """Return the digest in the name of a virtualenv or conda prefix."""
    return digest(asdict(recipe_for(env, settings)), settings.indexes)


def image_fingerprint(env: Environment, settings: Settings, dockerfile: str, base_id: str) -> str:
    """Return the digest in the tag of a Docker image."""
    return digest(dockerfile, context_digest(env, dockerfile), base_id, settings.indexes)


def apptainer_fingerprint(env: Environment, settings: Settings) -> str:
    """Return the first digest in the name of an Apptainer file.

    It leaves out the site's mirrors, so that the file can be copied to another site.
    """
    recipe = asdict(recipe_for(env, Settings(settings.cache_dir)))
    template = file_digest(env.template) if env.template else None
    dockerfile = env.dockerfile.digest if env.dockerfile else None
    return digest(recipe, env.image, dockerfile, template, env.packages.apt)


def environment_fingerprint(env: Environment, settings: Settings, dockerfile: str) -> str:
    """Return the `env_digest` of stored results: the whole environment, wherever it is kept."""
    whole = asdict(env, dict_factory=_without_folders)
    described = {name: value for name, value in whole.items() if name not in _PLACE}
    recipe = None if env.missing else asdict(recipe_for(env, settings))
    template = (dockerfile, context_digest(env, dockerfile)) if env.template else None
    return digest(described, recipe, template, [mount.source for mount in env.mounts])


def _without_folders(fields: list[tuple[str, object]]) -> dict[str, object]:
    """Keep only the last part of a path: the shards of one run have checkouts of their own."""
    return {name: value.name if isinstance(value, Path) else value for name, value in fields}
