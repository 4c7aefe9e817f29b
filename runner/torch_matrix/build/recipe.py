"""Decides what to install for an environment. Every backend follows the same recipe."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from torch_matrix import catalog
from torch_matrix.build.pins import fitting_companions, still_needed, torch_requirements
from torch_matrix.catalog.install import is_nightly
from torch_matrix.model.build import COMPANIONS, Build
from torch_matrix.model.environment import Environment
from torch_matrix.settings import Settings
from torch_matrix.util.redact import without_credentials
from torch_matrix.util.versions import numbers, package_name
from torch_matrix.uv import PackageRequest

NIGHTLY_PACKAGES = ("torch", *COMPANIONS)
_TORCH_PIN = re.compile(r"(torch|torchvision|torchaudio)==([\d.]+)(?:\+(\w+))?")


@dataclass(frozen=True)
class Step(PackageRequest):
    """One `uv pip install` of a build."""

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
    #: Further indexes, from requirements files.
    indexes: tuple[str, ...] = ()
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
    """Return the environment's `--find-links` pages, PyTorch's first."""
    build = env.build
    if build is None or not env.installs_torch:
        return list(env.packages.links)
    names = [package_name(text) for text in (*env.packages.requirements, *env.packages.locked)]
    names += [name for name in COMPANIONS if catalog.companion_requirement(build, name)]
    return [*catalog.link_pages(build, torch_index, names), *env.packages.links]


def recipe_for(env: Environment, settings: Settings) -> Recipe:
    recipe = Recipe(
        links=tuple(map(without_credentials, link_pages(env, settings.torch_index))),
        indexes=env.packages.indexes,
    )
    build = env.build if env.installs_torch else None
    if env.is_users_own and build is None:
        return replace(recipe, later=_package_steps(env, env.packages.requirements))
    if not env.is_users_own:
        channels, specs = (
            (env.conda.channels, env.conda.specs) if env.conda else (("conda-forge",), ())
        )
        recipe = replace(recipe, python=env.python, conda_channels=channels, conda_specs=specs)
    if build is None or build.source == "conda":
        return _with_conda_torch(recipe, env)
    if env.dockerfile:
        recipe = replace(recipe, later=_steps_over_image(env, build))
    else:
        recipe = _with_wheel(recipe, env, build)
    pages = (*env.packages.links, *env.packages.indexes, *settings.find_links)
    return _own_variant_only(
        recipe, build, any(re.match("https?://|.*html$", page) for page in pages)
    )


def last_request(env: Environment, settings: Settings) -> PackageRequest:
    """Return the step of the build that asks for all of the environment's packages."""
    recipe = recipe_for(env, settings)
    steps = [s for s in recipe.steps if not s.replaces and (env.packages.frozen or not s.no_deps)]
    if env.packages.frozen and recipe.torch and env.cudnn:
        steps.pop()  # The cuDNN that replaces torch's own.
    return steps[-1] if steps else PackageRequest(())


def prereleases_of(env: Environment) -> tuple[str, ...]:
    return NIGHTLY_PACKAGES if env.build and is_nightly(env.build) else ()


def _with_conda_torch(recipe: Recipe, env: Environment) -> Recipe:
    packages, build = env.packages.requirements, env.build
    if build and not env.conda:
        # Only conda has a torchvision that was linked against this torch.
        paired = [name for name in packages if name in COMPANIONS]
        packages = tuple(package for package in packages if package not in paired)
        channels = tuple(catalog.conda_channels(build))
        specs = (*catalog.conda_specs(build, env.cudnn), *paired)
        recipe = replace(recipe, conda_channels=channels, conda_specs=specs)
    held = [f"torch=={build.torch}.*"] if build else []
    return replace(recipe, later=_package_steps(env, packages, held=held))


def _with_wheel(recipe: Recipe, env: Environment, build: Build) -> Recipe:
    later = _steps_after_wheel(env, build)
    if env.cudnn:
        version = env.cudnn if env.cudnn.count(".") == 3 else f"{env.cudnn}.*"
        later += (Step((f"{build.cudnn_package}=={version}",), no_deps=True),)
    nvidia = build.cuda != "cpu" and numbers(build.torch) >= (1, 13)
    return replace(recipe, torch=torch_requirements(env), later=later, nvidia_packages=nvidia)


def _steps_over_image(env: Environment, build: Build) -> tuple[Step, ...]:
    """Replace the torch of a Dockerfile's image, and those of its companions that it has."""
    (pin,) = torch_requirements(env)
    # To uv, the image's 2.6.0+cpu is a 2.6.0, whichever CUDA was asked for.
    steps = [Step((pin,), replaces="torch")] if env.base.exact_cuda else []
    steps.append(Step((pin,)))
    for name in COMPANIONS:
        wanted = pin, catalog.companion_requirement(build, name) or name
        steps.append(Step(wanted, prereleases=prereleases_of(env), replaces=name))
    return (*steps, *_steps_after_wheel(env, build))


def _steps_after_wheel(env: Environment, build: Build) -> tuple[Step, ...]:
    """Repeat torch's requirements beside the packages, so that none of these replaces it."""
    packages = env.packages.requirements
    if not env.packages.frozen:
        packages = tuple(catalog.companion_requirement(build, p) or p for p in packages)
    asked = (*packages, *env.packages.locked, *env.packages.constraints)
    held = [pin for pin in fitting_companions(build, asked).values() if pin not in packages]
    return _package_steps(env, packages, still_needed(env, torch_requirements(env)), held)


def _package_steps(
    env: Environment, packages: Sequence[str], torch: Sequence[str] = (), held: Sequence[str] = ()
) -> tuple[Step, ...]:
    """Return the steps that follow torch's own, whose requirements are `torch`.

    A lock's pins go in as they are. uv keeps what is installed where it can, so the step after
    them changes only what torch or `packages` needs in another version.
    """
    locked, constraints = env.packages.locked, env.packages.constraints
    steps = [Step(locked, no_deps=True)] if locked else []
    wanted = (*packages, *env.packages.urls)
    if env.packages.frozen:
        steps += [Step(wanted, no_deps=True)] if wanted else []
    elif wanted or (torch and (locked or constraints)):
        requirements = tuple(dict.fromkeys([*torch, *wanted]))
        steps.append(Step(requirements, False, (*constraints, *held), prereleases_of(env)))
    return tuple(steps)


def _own_variant_only(recipe: Recipe, build: Build, has_pages: bool) -> Recipe:
    """Spell the pins of torch and its companions so that they match no other variant.

    `==2.2.2` also matches the `2.2.2+rocm5.7` on a page of the user's, and ranks it higher:
    https://github.com/pytorch/pytorch/issues/52571
    """

    def exact(text: str) -> str:
        pin = _TORCH_PIN.fullmatch(text)
        if pin is None or (pin[3] and not (build.default and pin[3] == build.variant)):
            return text
        if pin[1] != "torch" and not build.default and pin[2] == getattr(build, pin[1]):
            return catalog.companion_requirement(build, pin[1]) or text
        is_whole = pin[2].count(".") == 2  # `===` compares text, so 0.17 is no 0.17.0.
        return f"{pin[1]}{'===' if has_pages and is_whole and build.default else '=='}{pin[2]}"

    def each(texts: Iterable[str]) -> tuple[str, ...]:
        return tuple(map(exact, texts))

    later = (
        replace(step, requirements=each(step.requirements), constraints=each(step.constraints))
        for step in recipe.later
    )
    return replace(recipe, torch=each(recipe.torch), later=tuple(later))


def disk_needed(env: Environment) -> int:
    """Estimate the bytes of an environment, without asking any index. An image's wheels stay."""
    if env.build is None or not env.installs_torch:
        return 0
    if env.cuda == "cpu":
        gigabytes = 0.8
    elif numbers(env.torch) >= (2,):
        gigabytes = 5.2
    else:
        gigabytes = 3.3 if numbers(env.torch) >= (1, 13) else 2
    return int(gigabytes * (1.5 if env.kind.is_container else 1) * (1 << 30))
