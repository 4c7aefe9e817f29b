"""Says what each layer over a built environment asks for.

From the bottom up: what has been released since the build, what the user's project needs, and the
layers of a search. `dependencies.py` installs them all in one way.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from packaging.requirements import Requirement

from torch_matrix.build.pins import fitting_companions, still_needed, torch_requirements
from torch_matrix.build.recipe import last_request, prereleases_of
from torch_matrix.install.folders import Wanted
from torch_matrix.install.graph import PackageGraph, is_part_of_torch
from torch_matrix.install.target import Package, Target
from torch_matrix.model.build import COMPANIONS
from torch_matrix.model.environment import Layer
from torch_matrix.util.versions import package_name
from torch_matrix.uv import PackageRequest


def updates(target: Target, beneath: PackageGraph) -> Wanted:
    """Ask for the newest versions of what matrix installed, where the matrix leaves them open."""
    env = target.env
    built = last_request(env, target.settings)
    asked = [need for need in beneath.applying(built.requirements) if beneath.meets(need)]
    asked = [need for need in asked if need.name != "torch"]
    if not built.no_deps:
        asked += _needs_of_torch(beneath)
    for need in asked:
        need.url = None  # It stays at the commit that it was built from.
    requirements = [*map(str, asked), *(n for n, p in beneath.packages.items() if p.is_from_url)]

    names = beneath.reachable(requirements)
    if built.no_deps or env.template:  # A template may have chosen the versions of the others.
        names &= set(map(package_name, env.packages.requirements))
    names = {name for name in names if beneath.packages[name].is_ours or name in env.package_axes}
    names -= {name for name in beneath.reachable(["torch"]) if is_part_of_torch(name)}
    names -= {*COMPANIONS, *map(package_name, env.packages.locked)}
    names -= {need.name for need in asked if _is_exact(need)}

    held = [pin for pin in _torch_pins(target, beneath) if package_name(pin) not in names]
    if not built.no_deps:
        # The build of the user's image knew only the release of its torch, and not its variant.
        ours = [n for n in COMPANIONS if n in beneath.packages and beneath.packages[n].is_ours]
        fitting = _companions(target, env.packages.requirements)
        held = [fitting.get(n, pin) if (n := package_name(pin)) in ours else pin for pin in held]
    unmet = [
        n for n in beneath.applying(held) if n.name in beneath.packages and not beneath.meets(n)
    ]
    if not names and not unmet:
        requirements = []  # There is nothing to ask an index.
    request = PackageRequest(
        tuple(requirements),
        built.no_deps,
        (*held, *env.packages.constraints),
        prereleases_of(env),
        upgrade=tuple(sorted(names)),
    )
    return Wanted(env.name, request, beneath.packages)


def project_needs(
    target: Target,
    beneath: PackageGraph,
    what: str,
    requirements: Sequence[str],
    own: Mapping[str, Package],
) -> Wanted:
    """Ask for `requirements`, and keep all that the matrix says. `own` is the user's project."""
    env = target.env
    axes = [name for name in env.package_axes if name in beneath.packages]
    held = [f"{name}=={beneath.packages[name].version}" for name in axes]
    asked = beneath.applying(env.packages.requirements)
    held += [f"{need.name}{need.specifier}" for need in asked if need.specifier]
    if env.build and env.build.source == "wheel" and env.installs_torch:
        bounds = still_needed(env, torch_requirements(env)[1:])
        held += [text for text in bounds if package_name(text) == "numpy"]
    needs = [str(need) for p in own.values() for need in beneath.applying(p.requires)]
    held += _torch_pins(target, beneath, [*requirements, *needs])
    if not env.packages.frozen:  # What the project replaces must still suit these, pytest too.
        there = [need.name for need in asked if beneath.meets(need) and not need.url]
        requirements = [*requirements, *(name for name in there if not is_part_of_torch(name))]
    return _wanted(target, what, requirements, held, beneath.packages, own)


def build_tools(target: Target, name: str, requirements: Sequence[str]) -> Wanted:
    """Ask for what a build needs. Cells never see it, so only torch is held."""
    beneath = PackageGraph(target.facts.packages, target.facts.python)
    held = _torch_pins(target, beneath)
    return _wanted(target, f"the build of {name}", requirements, held, beneath.packages, {})


def for_search(layer: Layer, target: Target, beneath: PackageGraph, project: str) -> Wanted:
    """Ask for a search's layer. `project` names the user's own package, if it is installed."""
    what = ", ".join(layer.requirements[:3])
    if layer.is_exact:
        return Wanted(what, PackageRequest(layer.requirements, no_deps=True), {}, layer.removed)

    env = target.env
    own = {project: beneath.packages[project]} if project else {}
    requirements = list(layer.requirements)
    held = _torch_pins(target, beneath)
    held += [f"{need.name}{need.specifier}" for need in _needs_of_torch(beneath) if need.specifier]
    if layer.is_whole:
        extras = ",".join(env.install.extras) if env.install else ""
        requirements += [*env.packages.urls, *(f"{name}[{extras}]" for name in own)]
        # A torchvision or torchaudio that is asked for exactly replaces the one that fits torch.
        exact = [need for need in beneath.applying(layer.requirements) if _is_exact(need)]
        replaced = {need.name for need in exact if not beneath.meets(need)} & set(COMPANIONS)
        held = [text for text in held if package_name(text) not in replaced]
        present = {
            n: p for n, p in beneath.packages.items() if is_part_of_torch(n) and n not in replaced
        }
        kept = beneath.reachable(present) | own.keys()
        held += env.packages.constraints
        wanted = _wanted(target, "the project", requirements, held, present, own)
        return replace(
            wanted,
            request=replace(wanted.request, before=layer.before),
            removed=tuple(sorted(beneath.reachable(requirements) - kept)),
        )

    # The version that is asked for wins over the bounds of torch and of the user's project.
    names = set(map(package_name, requirements))
    held = [text for text in held if package_name(text) not in names]
    own = {
        name: replace(
            package, requires=[t for t in package.requires if package_name(t) not in names]
        )
        for name, package in own.items()
    }
    # uv keeps what is installed where it can, and so moves only the dependents that must move.
    dependents = {other for name in names for other in beneath.dependents(name)}
    requirements += sorted(name for name in dependents if not is_part_of_torch(name))
    return _wanted(target, what, requirements, held, beneath.packages, own)


def may_have_updates(built: PackageRequest) -> bool:
    """Return whether a build's request leaves any version open."""
    if built.no_deps:
        return any("==" not in text or "*" in text for text in built.requirements)
    return bool(built.requirements)


def _is_exact(need: Requirement) -> bool:
    return bool(re.fullmatch(r"==[^*,]+", str(need.specifier)))


def _wanted(
    target: Target,
    what: str,
    requirements: Sequence[str],
    held: Sequence[str],
    present: Mapping[str, Package],
    own: Mapping[str, Package],
) -> Wanted:
    constraints = (*held, *(f"{name}=={package.version}" for name, package in own.items()))
    request = PackageRequest(
        tuple(requirements), constraints=constraints, prereleases=prereleases_of(target.env)
    )
    return Wanted(what, request, {**present, **own})


def _torch_pins(target: Target, beneath: PackageGraph, asked: Iterable[str] = ()) -> list[str]:
    """Return constraints that keep torch and what came with it, and fit the companions to it."""
    packages = beneath.packages
    names = [n for n in packages if is_part_of_torch(n) and packages[n].has_valid_version]
    pins = [f"{name}=={packages[name].version}" for name in names]
    if "torch" not in packages:
        pins.append("torch<0")
    return pins + [pin for n, pin in _companions(target, asked).items() if n not in packages]


def _companions(target: Target, asked: Iterable[str]) -> dict[str, str]:
    return fitting_companions(target.wheel_build, asked) if target.wheel_build else {}


def _needs_of_torch(beneath: PackageGraph) -> list[Requirement]:
    """Return what torch and its parts require of other packages, as far as it is met."""
    needs = (
        need for name in beneath.packages if is_part_of_torch(name) for need in beneath.needs(name)
    )
    return [
        Requirement(f"{need.name}{need.specifier}")
        for need in needs
        if beneath.meets(need) and not is_part_of_torch(need.name)
    ]
