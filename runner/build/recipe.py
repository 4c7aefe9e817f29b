"""Decides what to install for an environment. Every backend follows the same recipe."""

from dataclasses import dataclass

from packaging.requirements import Requirement

from runner import catalog
from runner.model.environment import Environment
from runner.settings import Settings
from runner.util.redact import without_credentials
from runner.util.versions import numbers, package_name


@dataclass(frozen=True)
class Step:
    """Lists the requirements of one `uv pip install`."""

    requirements: tuple[str, ...]
    no_deps: bool = False


@dataclass(frozen=True)
class Recipe:
    """Lists what to install, in order."""

    python: str = ""
    conda_channels: tuple[str, ...] = ()
    #: Empty unless torch comes from conda.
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


def link_pages(env: Environment, torch_index: str) -> list[str]:
    if env.build is None or env.is_users_own:
        return list(env.links)
    names = [package_name(package) for package in env.packages]
    return [*catalog.link_pages(env.build, torch_index, names), *env.links]


def recipe_for(env: Environment, settings: Settings) -> Recipe:
    build = env.build
    links = tuple(map(without_credentials, link_pages(env, settings.torch_index)))
    if build is None or env.is_users_own:
        return Recipe(later=(Step(env.packages, env.frozen),) if env.packages else (), links=links)
    if build.source == "conda":
        # Only conda has a torchvision that was linked against this torch.
        paired = [name for name in env.packages if name in ("torchvision", "torchaudio")]
        rest = tuple(package for package in env.packages if package not in paired)
        return Recipe(
            env.python,
            tuple(catalog.conda_channels(build)),
            (*catalog.conda_specs(build, env.cudnn), *paired),
            later=(Step(rest, env.frozen),) if rest else (),
            links=links,
        )

    torch = tuple(catalog.pip_requirements(build))
    later = []
    if env.frozen and env.packages:
        later.append(Step(env.packages, no_deps=True))
    elif env.packages:
        # torch's bounds are repeated so that no package replaces it. The user's own versions win:
        # NumPy 2 under an old torch is a fault that people come to reproduce.
        pinned = {package_name(p) for p in env.packages if Requirement(p).specifier}
        bounds = [text for text in torch if package_name(text) not in pinned]
        packages = [catalog.companion_requirement(build, p) or p for p in env.packages]
        later.append(Step(tuple(dict.fromkeys([*bounds, *packages]))))
    if env.cudnn:
        version = env.cudnn if env.cudnn.count(".") == 3 else f"{env.cudnn}.*"
        later.append(Step((f"{build.cudnn_package}=={version}",), no_deps=True))
    return Recipe(
        env.python,
        ("conda-forge",),
        torch=torch,
        later=tuple(later),
        links=links,
        nvidia_packages=build.cuda != "cpu" and numbers(build.torch) >= (1, 13),
    )


def disk_needed(env: Environment) -> int:
    """Estimate the bytes that the wheels and the installed environment take together."""
    if env.build is None or env.is_users_own:
        return 0
    if env.cuda == "cpu":
        return 1 << 30
    if numbers(env.torch) >= (2,):
        return 8 << 30
    return 5 << 30 if numbers(env.torch) >= (1, 13) else 3 << 30
