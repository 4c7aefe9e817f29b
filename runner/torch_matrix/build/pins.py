"""Decides which pins matrix adds to what the user asks for, and says why."""

from collections.abc import Iterable

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from torch_matrix import catalog
from torch_matrix.model.build import COMPANIONS, Build
from torch_matrix.model.environment import Environment
from torch_matrix.util.versions import numbers, package_name

#: For each bound: the last release within it, the oldest Python on which a later one can be
#: installed, and what torch needs it for.
_BOUNDS = {
    "numpy<2": ("1.26.4", (3, 9), "was built for NumPy 1"),
    "setuptools<70": ("69.5.1", (3, 8), "needs the pkg_resources of an older setuptools"),
    "mkl<2024.1": ("2024.0.0", (3,), "needs a symbol that later releases of MKL lack"),
}


def torch_requirements(env: Environment) -> tuple[str, ...]:
    """Return the pin of a wheel of torch, then what it needs and does not declare."""
    assert env.build is not None
    torch, *needs = catalog.pip_requirements(env.build)
    if env.conda or env.dockerfile:
        return (torch,)
    if env.from_file:  # Whether it has NumPy, and which, is the file's to say.
        needs = [text for text in needs if package_name(text) != "numpy"]
    return (torch, *needs)


def still_needed(env: Environment, ours: Iterable[str]) -> list[str]:
    """Return those of our requirements that the user's own versions leave room for.

    Theirs win: NumPy 2 under an old torch is a fault that people come to reproduce.
    """
    packages = env.packages
    kept = []
    for text in ours:
        name = package_name(text)
        asked = _specifier(name, (*packages.requirements, *packages.locked))
        allowed = asked & _specifier(name, packages.constraints)
        is_open = text in _BOUNDS and _BOUNDS[text][0] in allowed and "9999" in allowed
        if name in packages.axes:
            continue
        if is_open or not allowed:
            kept.append(text)
        elif not asked:
            kept.append(name)
    return kept


def fitting_companions(build: Build, asked: Iterable[str]) -> dict[str, str]:
    """Return the torchvision and the torchaudio for a build, unless `asked` rules them out.

    They are constraints, so they hold for whichever package brings these in. A resolver alone
    takes PyPI's torchvision for a CPU build of torch, where it cannot load:
    https://github.com/pytorch/vision/issues/9085
    """
    asked, pins = list(asked), {}
    for name in COMPANIONS:
        pin, wanted = catalog.companion_requirement(build, name) or "", _specifier(name, asked)
        version = pin.partition("==")[2]
        is_url = any(package_name(text) == name and Requirement(text).url for text in asked)
        if version and version in wanted and not is_url:
            pins[name] = pin
    return pins


def added_pins(env: Environment) -> dict[str, str]:
    """Return each bound that keeps a package older than the user's own install would have it."""
    build = env.build
    if build is None or env.missing or not env.installs_torch:
        return {}
    ours = list(env.packages.added)
    if build.source == "wheel":
        ours += torch_requirements(env)
    elif not env.conda:
        ours += catalog.conda_specs(build)
    ours = [text for text in ours if text in _BOUNDS]
    theirs = tuple(text for text in env.packages.constraints if text not in env.packages.added)
    return {
        text: f"torch {build.torch} {_BOUNDS[text][2]}"
        for text in still_needed(env.with_packages(constraints=theirs), ours)
        if text in _BOUNDS and (not env.python or numbers(env.python) >= _BOUNDS[text][1])
    }


def _specifier(name: str, texts: Iterable[str]) -> SpecifierSet:
    """Return all that these requirements say about the version of one package."""
    found = (Requirement(text).specifier for text in texts if package_name(text) == name)
    return SpecifierSet(",".join(map(str, found)))
