"""Finds the release of a package that does not have a break."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from torch_matrix.catalog import Catalog
from torch_matrix.diagnosis.modules import packages_for
from torch_matrix.errors import BuildError, MatrixError
from torch_matrix.install.graph import is_part_of_torch
from torch_matrix.search.init.lifetimes import bound_for, requirement_against
from torch_matrix.search.init.releases import Releases
from torch_matrix.search.upgrade.bench import Bench, Plan, Trial
from torch_matrix.search.upgrade.errors import Error
from torch_matrix.util.text import one_line
from torch_matrix.util.versions import package_name
from torch_matrix.uv import is_out_of_reach


@dataclass(frozen=True)
class Cure:
    """A pin, and the run that has shown it to help."""

    pin: str
    trial: Trial


class Dependencies:
    """The packages of the new side, and their other releases."""

    def __init__(
        self,
        old: Mapping[str, str],
        versions: Mapping[str, str],
        python: str,
        releases: Releases,
        catalog: Catalog,
    ) -> None:
        """`old` has the versions of the old side."""
        self._old, self.versions, self._python = old, versions, python
        self._releases, self._catalog = releases, catalog
        self.notes: list[str] = []

    def package_of(self, module: str) -> str:
        """Return the installed package that has a module, unless it moves only with torch."""
        names = [*packages_for(module), module.lower().replace("_", "-")]
        name = next((name for name in names if name in self.versions), "")
        return "" if is_part_of_torch(name) else name

    def has_moved(self, name: str, plan: Plan) -> bool:
        return self._version(name, plan) != self._old.get(name)

    def _version(self, name: str, plan: Plan) -> str:
        pinned = dict(pin.split("==") for pin in plan.requirements)
        return pinned.get(name) or self.versions[name]

    def cure(
        self,
        bench: Bench,
        plan: Plan,
        module: str,
        is_cured: Callable[[Trial], bool],
        error: Error | None = None,
    ) -> Cure | None:
        """Try the later releases of a module's package, and then those known to cure `error`."""
        curing: dict[str, Trial] = {}

        def cures(pin: str) -> bool:
            bench.workspace.progress.note(f"Trying {pin}.")
            others = [one for one in plan.requirements if package_name(one) != package_name(pin)]
            try:
                trial = bench.run(replace(plan, requirements=[*others, pin]))
            except BuildError as failure:
                if is_out_of_reach(failure):
                    raise
                return False
            if is_cured(trial):
                curing[pin] = trial
            return pin in curing

        try:
            name = self.package_of(module)
            later = self._later_series(name, plan) if name else []
            pin = first_that(cures, [f"{name}=={version}" for version in later])
            if error and not pin:
                pin = next(filter(cures, self._known_cures(error)), "")
        except MatrixError as failure:  # As with no network. The other breaks are still wanted.
            self.notes.append(f"Other releases could not be tried: {one_line(failure.message)}")
            return None
        return Cure(pin, curing[pin]) if pin else None

    def _later_series(self, name: str, plan: Plan) -> list[Version]:
        """Return the last release of each series after the one that a plan runs with."""
        have = Version(self._version(name, plan))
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
