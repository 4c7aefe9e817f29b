"""Computes the digests that name built environments and tie stored results to them.

A changed digest makes every user rebuild gigabytes, so each input is spelt out here and no record
is hashed whole. Let a new field in only where it differs from its default.
"""

from torch_matrix.build.context import context_digest
from torch_matrix.build.recipe import Recipe, recipe_for
from torch_matrix.model.environment import Environment, Mount
from torch_matrix.settings import Settings
from torch_matrix.util.files import digest, file_digest


def local_fingerprint(env: Environment, settings: Settings) -> str:
    """Return the digest in the name of a virtualenv or conda prefix."""
    recipe = recipe_for(env, settings)
    fields = {
        "python": recipe.python,
        "conda_channels": recipe.conda_channels,
        "conda_specs": recipe.conda_specs,
        "torch": recipe.torch,
        "later": [{"requirements": s.requirements, "no_deps": s.no_deps} for s in recipe.later],
        "links": recipe.links,
        "nvidia_packages": recipe.nvidia_packages,
    }
    return digest(fields, settings.indexes, *_later_inputs(env, settings))


def image_fingerprint(env: Environment, dockerfile: str, base_image_id: str) -> str:
    """Return the digest in the tag of a Docker image."""
    return digest(dockerfile, context_digest(env, dockerfile), base_image_id)


def apptainer_fingerprint(env: Environment, settings: Settings) -> str:
    """Return the first digest in the name of an Apptainer file.

    It leaves out the site's mirrors, so that the file can be copied to another site.
    """
    recipe = _recipe_text(recipe_for(env, settings), env.packages.links)
    template = file_digest(env.template) if env.template else None
    return digest(recipe, env.image, template, *env.packages.apt, *_later_inputs(env, settings))


def environment_fingerprint(env: Environment, settings: Settings, dockerfile: str) -> str:
    """Return the `env_digest` of stored results: what is installed, and how it is run."""
    installed = None
    if not env.missing:
        recipe = recipe_for(env, settings)
        installed = _recipe_text(recipe, recipe.links)
    template = (dockerfile, context_digest(env, dockerfile)) if env.template else None
    mounts = [_mount_text(mount) for mount in env.mounts]
    described = env.backend, env.settings(), env.variables, mounts, env.missing
    return digest(*described, installed, template, *_later_inputs(env, settings))


def _later_inputs(env: Environment, settings: Settings) -> list[object]:
    """Return the inputs that release 0.1 did not have, if the environment has any."""
    steps = () if env.missing else recipe_for(env, settings).later
    inputs = {
        "constraints": [step.constraints for step in steps if step.constraints],
        "replaces": [step.replaces for step in steps if step.replaces],
        "indexes": env.packages.indexes,
        "dockerfile": env.dockerfile.digest if env.dockerfile else "",
    }
    return [(name, value) for name, value in inputs.items() if value]


def _recipe_text(recipe: Recipe, links: tuple[str, ...]) -> str:
    """Spell a recipe as existing digests have it, which is why it looks like a repr."""
    steps = [f"Step(requirements={s.requirements!r}, no_deps={s.no_deps})" for s in recipe.later]
    later = f"({steps[0]},)" if len(steps) == 1 else f"({', '.join(steps)})"
    return (
        f"Recipe(python={recipe.python!r}, conda_channels={recipe.conda_channels!r}, "
        f"conda_specs={recipe.conda_specs!r}, torch={recipe.torch!r}, later={later}, "
        f"links={links!r}, nvidia_packages={recipe.nvidia_packages})"
    )


def _mount_text(mount: Mount) -> str:
    return (
        f"Mount(source=PosixPath({str(mount.source)!r}), target={mount.target!r}, "
        f"writable={mount.writable})"
    )
