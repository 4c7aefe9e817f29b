"""Decides what to install for an environment. Every backend follows the same recipe."""

from collections.abc import Sequence
from dataclasses import dataclass

from packaging.requirements import Requirement

from torch_matrix import catalog
from torch_matrix.model.build import COMPANIONS, Build
from torch_matrix.model.environment import Environment
from torch_matrix.settings import Settings
from torch_matrix.util.redact import without_credentials
from torch_matrix.util.versions import numbers, package_name


@dataclass(frozen=True)
class Step:
    """Lists the requirements of one `uv pip install`."""

    requirements: tuple[str, ...]
    no_deps: bool = False
    constraints: tuple[str, ...] = ()
    #: A package of an image to install anew. Where the image lacks it, the step is left out.
    replaces: str = ""


@dataclass(frozen=True)
class Recipe:
    """Lists what to install, in order."""

    python: str = ""
    conda_channels: tuple[str, ...] = ()
    #: Empty unless torch comes from conda, or the environment from an environment.yml.
    conda_specs: tuple[str, ...] = ()
    #: Empty unless torch comes as a wheel.
    torch: tuple[str, ...] = ()
    #: What is installed after torch, so that changing it leaves torch's layer alone.
    later: tuple[Step, ...] = ()
    #: `--find-links` pages, without credentials.
    links: tuple[str, ...] = ()
    #: The wheel takes CUDA from nvidia-* packages, which releases can share.
    nvidia_packages: bool = False

    @property
    def steps(self) -> tuple[Step, ...]:
        return ((Step(self.torch),) if self.torch else ()) + self.later

    @property
    def needs_git(self) -> bool:
        texts = (text for step in self.later for text in (*step.requirements, *step.constraints))
        return any(text.startswith("git+") or " git+" in text for text in texts)


def link_pages(env: Environment, torch_index: str) -> list[str]:
    if env.build is None or not env.installs_torch:
        return list(env.packages.links)
    names = [
        package_name(package) for package in (*env.packages.requirements, *env.packages.locked)
    ]
    if env.dockerfile:
        names += COMPANIONS
    return [*catalog.link_pages(env.build, torch_index, names), *env.packages.links]


def recipe_for(env: Environment, settings: Settings) -> Recipe:
    build = env.build if env.installs_torch else None
    links = tuple(map(without_credentials, link_pages(env, settings.torch_index)))
    if env.is_users_own:
        if build is None:
            return Recipe(later=_package_steps(env, env.packages.requirements), links=links)
        return Recipe(later=_steps_over_image(env, build), links=links)
    channels, specs = (env.conda.channels, env.conda.specs) if env.conda else (("conda-forge",), ())
    if build is None or build.source == "conda":
        packages = env.packages.requirements
        if build and not env.conda:
            # Only conda has a torchvision that was linked against this torch.
            paired = [name for name in packages if name in COMPANIONS]
            packages = tuple(package for package in packages if package not in paired)
            channels = tuple(catalog.conda_channels(build))
            specs = (*catalog.conda_specs(build, env.cudnn), *paired)
        return Recipe(env.python, channels, specs, later=_package_steps(env, packages), links=links)

    torch = tuple(catalog.pip_requirements(build))
    if env.from_file:  # Whether it has NumPy, and which, is the file's to say.
        torch = tuple(text for text in torch if package_name(text) != "numpy")
    if env.conda:
        torch = torch[:1]
    fitted = [catalog.companion_requirement(build, p) or p for p in env.packages.requirements]
    later = list(
        _package_steps(env, env.packages.requirements if env.packages.frozen else fitted, torch)
    )
    if env.cudnn:
        version = env.cudnn if env.cudnn.count(".") == 3 else f"{env.cudnn}.*"
        later.append(Step((f"{build.cudnn_package}=={version}",), no_deps=True))
    return Recipe(
        env.python,
        channels,
        specs,
        torch=torch,
        later=tuple(later),
        links=links,
        nvidia_packages=build.cuda != "cpu" and numbers(build.torch) >= (1, 13),
    )


def _package_steps(
    env: Environment, packages: Sequence[str], torch: Sequence[str] = ()
) -> tuple[Step, ...]:
    """Return the steps that follow torch's own, whose requirements are `torch`.

    A lock's pins go in as they are. uv keeps what is installed where it can, so the step after
    them changes only what torch or `packages` needs in another version.
    """
    steps = [Step(env.packages.locked, no_deps=True)] if env.packages.locked else []
    wanted = (*packages, *env.packages.urls)
    if env.packages.frozen:
        return (*steps, Step(wanted, no_deps=True)) if wanted else tuple(steps)
    if wanted or (torch and (env.packages.locked or env.packages.constraints)):
        requirements = tuple(dict.fromkeys([*_bounds(env, torch), *wanted]))
        steps.append(Step(requirements, constraints=env.packages.constraints))
    return tuple(steps)


def _bounds(env: Environment, torch: Sequence[str]) -> list[str]:
    """Repeat torch's requirements, so that no package replaces it.

    The user's own versions win: NumPy 2 under an old torch is a fault that people come to
    reproduce.
    """

    def with_version(texts: Sequence[str]) -> set[str]:
        return {package_name(text) for text in texts if Requirement(text).specifier}

    pinned, constrained = (
        with_version((*env.packages.requirements, *env.packages.locked)),
        with_version(env.packages.constraints),
    )
    bounds = []
    for text in torch:
        name = package_name(text)
        if name not in pinned:
            bounds.append(name if name in constrained else text)
    return bounds


def _steps_over_image(env: Environment, build: Build) -> tuple[Step, ...]:
    """Replace the torch of a Dockerfile's image, and those of its companions that it has."""
    pin = catalog.pip_requirements(build)[0]
    # To uv, the image's 2.6.0+cpu is a 2.6.0, whichever CUDA was asked for.
    steps = [Step((pin,), replaces="torch")] if env.base.exact_cuda else []
    steps.append(Step((pin,)))
    for name in COMPANIONS:
        steps.append(Step((pin, catalog.companion_requirement(build, name) or name), replaces=name))
    packages = [catalog.companion_requirement(build, p) or p for p in env.packages.requirements]
    return (*steps, *_package_steps(env, packages, [pin]))


def disk_needed(env: Environment) -> int:
    """Estimate the bytes that the wheels and the installed environment take together."""
    if env.build is None or not env.installs_torch:
        return 0
    if env.cuda == "cpu":
        return 1 << 30
    if numbers(env.torch) >= (2,):
        return 8 << 30
    return 5 << 30 if numbers(env.torch) >= (1, 13) else 3 << 30
