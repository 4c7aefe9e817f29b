"""Finds the release of a package that does not have an error."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from torch_matrix.catalog import Catalog
from torch_matrix.diagnosis.modules import packages_for
from torch_matrix.install.graph import is_part_of_torch
from torch_matrix.search.init.lifetimes import bound_for, requirement_against
from torch_matrix.search.init.releases import Releases
from torch_matrix.search.upgrade.errors import Error
from torch_matrix.util.versions import package_name


class Dependencies:
    """The packages of the new side, and their other releases."""

    def __init__(
        self, versions: Mapping[str, str], python: str, releases: Releases, catalog: Catalog
    ) -> None:
        self.versions, self._python = versions, python
        self._releases, self._catalog = releases, catalog

    def package_of(self, module: str) -> str:
        """Return the installed package that has a module, unless it moves only with torch."""
        names = [*packages_for(module), module.lower().replace("_", "-")]
        name = next((name for name in names if name in self.versions), "")
        return "" if is_part_of_torch(name) else name

    def cure(self, error: Error, cures: Callable[[str], bool]) -> str:
        """Return a pin with which the error is gone, or "". `cures` runs the command with one."""
        if name := self.package_of(error.library):
            later = [f"{name}=={version}" for version in self._later_series(name)]
            if pin := first_that(cures, later):
                return pin
        return next(filter(cures, self._known_cures(error)), "")

    def _later_series(self, name: str) -> list[Version]:
        """Return the last release of each series after the installed one."""
        have = Version(self.versions[name])
        if not self._releases.matching(name, self._python, SpecifierSet(f"=={have.public}")):
            return []  # A package of that name on the index may be anybody's.
        found = self._releases.usable(name, self._python)
        found = [release for release in found if release.has_wheel] or found
        return list({r.version.release[:2]: r.version for r in found if r.version > have}.values())

    def _known_cures(self, error: Error) -> list[str]:
        """Return the last releases that the tables know to have the name, or to lack the error."""
        bounds = bound_for(error.missing, self._catalog)
        if needs := requirement_against(error.text):
            bounds[package_name(needs)] = str(Requirement(needs).specifier)
        return [
            f"{name}=={release.version}"
            for name, allowed in bounds.items()
            if name != "python" and not is_part_of_torch(name)
            for release in self._releases.usable(name, self._python, allowed)[-1:]
            if str(release.version) != self.versions.get(name)
        ]


def first_that(cures: Callable[[str], bool], pins: Sequence[str]) -> str:
    """Return the first pin that cures, or "". The steps double, since the newest may not fit."""
    bad = -1
    for at in sorted({min(2**power - 1, len(pins) - 1) for power in range(12)} - {-1}):
        if cures(pins[at]):
            return pins[bisect_left(pins, True, bad + 1, at, key=cures)]
        bad = at
    return ""
