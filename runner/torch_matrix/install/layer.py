"""Installs a `Layer`: a few packages on top of a built environment, which stays as it is."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.metadata import distributions
from pathlib import Path

from packaging.utils import canonicalize_name

from torch_matrix.agent.layered import hidden_by
from torch_matrix.analysis.differences import comes_with_torch
from torch_matrix.install.dependencies import install_requirements
from torch_matrix.install.graph import PackageGraph
from torch_matrix.install.packages import Resolution, torch_pins
from torch_matrix.install.target import Facts, Package, Target
from torch_matrix.model.environment import Layer
from torch_matrix.util.versions import package_name


def visible_packages(facts: Facts, sites: Sequence[Path]) -> PackageGraph:
    """Return the packages of an environment with these folders on top, the first uppermost."""
    packages = dict(facts.packages)
    for site in reversed(sites):
        for name in hidden_by(str(site)):
            packages.pop(name, None)
        packages |= packages_in(site)
    return PackageGraph(packages, facts.python)


def packages_in(site: Path) -> dict[str, Package]:
    return {
        canonicalize_name(found.name): Package(
            found.version, found.requires or [], found.metadata.get_all("Provides-Extra", [])
        )
        for found in distributions(path=[str(site)])
    }


def install_layer(layer: Layer, target: Target, beneath: PackageGraph, project: str) -> Path:
    """Return the layer's folder. `project` names the user's own package, if it is installed."""
    what = ", ".join(layer.requirements[:3])
    if layer.is_exact:
        how = Resolution({}, ("--no-deps",), layer.removed)
        return install_requirements(target, what, layer.requirements, [], {}, how)

    own = {project: beneath.packages[project]} if project else {}
    requirements, held = list(layer.requirements), _torch_needs(target, beneath)
    if layer.before:
        extras = ",".join(target.env.install.extras) if target.env.install else ""
        requirements += [*target.env.packages.urls, *(f"{name}[{extras}]" for name in own)]
        present = {n: p for n, p in beneath.packages.items() if is_part_of_torch(n)}
        kept = beneath.reachable(present) | own.keys()
        removed = tuple(sorted(beneath.reachable(requirements) - kept))
        how = Resolution(present, ("--exclude-newer", layer.before), removed)
        held += target.env.packages.constraints
        return install_requirements(target, "the project", requirements, held, own, how)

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
    how = Resolution(beneath.packages)
    return install_requirements(target, what, requirements, held, own, how)


def is_part_of_torch(name: str) -> bool:
    return name == "torch" or comes_with_torch(name)


def _torch_needs(target: Target, beneath: PackageGraph) -> list[str]:
    """Return constraints that keep torch, and those of its requirements that are met."""
    needs = [need for need in beneath.needs("torch") if need.specifier and beneath.meets(need)]
    return [*torch_pins(target), *(f"{need.name}{need.specifier}" for need in needs)]
