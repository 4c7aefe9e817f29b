"""Follows what installed packages require of each other."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from importlib.metadata import distributions
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from torch_matrix.agent.layered import hidden_by
from torch_matrix.analysis.differences import comes_with_torch
from torch_matrix.install.target import Facts, Package
from torch_matrix.util.versions import minor


class PackageGraph:
    """The packages of one environment, by their canonical names."""

    def __init__(self, packages: Mapping[str, Package], python: str) -> None:
        self.packages, self.python = packages, python.rstrip("+")
        self._needs: dict[tuple[str, str], list[Requirement]] = {}

    def needs(self, name: str, extra: str = "") -> list[Requirement]:
        """Return what a package requires on this Python; nothing if it is not installed."""
        if (name, extra) not in self._needs:
            texts = self.packages[name].requires if name in self.packages else []
            self._needs[name, extra] = self.applying(texts, extra)
        return self._needs[name, extra]

    def applying(self, texts: Iterable[str], extra: str = "") -> list[Requirement]:
        """Parse the requirements whose markers hold on this Python."""
        system = {"python_version": minor(self.python), "python_full_version": self.python}
        found = []
        for text in texts:
            try:
                requirement = Requirement(text)
            except InvalidRequirement:
                continue
            requirement.name = canonicalize_name(requirement.name)
            if not requirement.marker or requirement.marker.evaluate(system | {"extra": extra}):
                found.append(requirement)
        return found

    def dependents(self, name: str) -> list[str]:
        """Return the packages that require this one."""
        return [own for own in self.packages if any(n.name == name for n in self.needs(own))]

    def reachable(self, requirements: Iterable[str]) -> set[str]:
        """Return the installed packages that these requirements bring, directly or not."""
        waiting, seen = self.applying(requirements), set()
        while waiting:
            requirement = waiting.pop()
            for extra in ("", *requirement.extras):
                if (requirement.name, extra) not in seen:
                    seen.add((requirement.name, extra))
                    waiting += self.needs(requirement.name, extra)
        return {name for name, _ in seen if name in self.packages}

    def meets(self, requirement: Requirement) -> bool:
        if requirement.name not in self.packages:
            return False
        try:
            version = Version(self.packages[requirement.name].version)
        except InvalidVersion:
            return True
        return requirement.specifier.contains(version, prereleases=True)


def is_part_of_torch(name: str) -> bool:
    return name == "torch" or comes_with_torch(name)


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


def moving_together(names: Collection[str], start: PackageGraph, goal: PackageGraph) -> set[str]:
    """Return these packages, and those that must also be as in `goal` for all to fit together.

    A requirement that its own environment does not meet binds nothing.
    """
    moved = set(names)
    while True:
        more = {
            need.name
            for name in moved
            for need in goal.needs(name)
            if goal.meets(need) and not start.meets(need)
        }
        more |= {
            name
            for name in start.packages.keys() - moved
            for need in start.needs(name)
            if need.name in moved and start.meets(need) and not goal.meets(need)
        }
        if more <= moved:
            return moved
        moved |= more
