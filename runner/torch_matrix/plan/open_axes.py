"""Says what `lowest` and ranges such as `>=2.4` stand for on an axis."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from torch_matrix import catalog as rules
from torch_matrix.catalog import Catalog
from torch_matrix.errors import InputError
from torch_matrix.model.environment import Environment
from torch_matrix.plan.fit_packages import applies
from torch_matrix.plan.from_file import allows_python
from torch_matrix.spec.declared import Declared, read_project
from torch_matrix.spec.matrix_file import Spec
from torch_matrix.util.versions import (
    has_lower_bound,
    is_range,
    minor,
    numbers,
    package_name,
    without_tags,
)

#: Returns the releases of a package that an environment can install, the oldest first.
FindReleases = Callable[[str, Environment], list[Version]]


class _NoReleaseError(InputError):
    """The indexes answered, and have no release that suits."""


@dataclass
class OpenAxes:
    """Chooses releases for one matrix. The project and the index are read only if need be."""

    spec: Spec
    catalog: Catalog
    find_releases: FindReleases = lambda name, env: []
    notes: dict[str, None] = field(default_factory=dict)

    @cached_property
    def declared(self) -> Declared:
        """What the project declares: the one that is installed, or else the matrix file's own."""
        spec = self.spec
        install = (spec.main_entry.install or spec.file.install).partition("[")[0]
        folder = spec.path(install or spec.file.project)
        found = read_project(folder, lookups=spec.lookups, with_tests=False)
        if found.errors:
            raise found.errors[0]
        return found

    def spread(self, name: str, values: list[str], env: Environment | None = None) -> list[str]:
        """Put the series within each range in its place. A package's come from `env`'s indexes."""
        spread = []
        for value in values:
            within = series_within(value, self._releases(name, env)) if is_range(value) else [value]
            if not within:
                raise InputError(f"no release of {name} is known to be in the range {value}")
            spread += within
        return list(dict.fromkeys(spread))

    def _releases(self, name: str, env: Environment | None) -> list[Version]:
        if env:
            return self.find_releases(name, env)
        listed = torch_releases if name == "torch" else known_pythons
        return list(map(Version, listed(self.catalog)))

    def torch_and_python(self, torch: str, python: str, cuda: str = "") -> tuple[str, str]:
        """Replace `lowest` in either, and `latest` as a Python. Each takes what suits the other."""
        asked, plus, tag = torch.partition("+")
        cuda = rules.parse_cuda(tag) if tag else cuda
        if asked == "lowest":
            asked = self._lowest_torch(python if numbers(python) else "", cuda)
            python = python or self.python_for(asked, cuda)
        if python == "lowest" and not has_lower_bound(self.declared.python):
            self._note_no_bound("Python")
        if python in ("lowest", "latest"):
            built = self._pythons_of(asked, cuda, self._pythons()) if asked else []
            python = (built or self._pythons())[0 if python == "lowest" else -1]
        return asked + plus + tag, python

    def python_for(self, torch: str, cuda: str) -> str:
        """Return a Python that the project allows, or "" if the torch's default one will do."""
        build = self.catalog.find_build(torch, cuda)
        pythons = self._pythons_of(torch, cuda, self._pythons())
        return (
            pythons[0] if build and pythons and rules.default_python(build) not in pythons else ""
        )

    def with_lowest_packages(self, env: Environment) -> Environment:
        """Pin each package whose axis says `lowest`."""
        for name in [name for name, value in env.package_axes.items() if value == "lowest"]:
            try:
                pin = f"{name}=={self.lowest_release(name, env)}"
            except _NoReleaseError as error:
                return replace(env, missing=env.missing or error.message)
            others = [text for text in env.packages.requirements if package_name(text) != name]
            env = env.with_packages(requirements=(*others, pin))
        return env

    def lowest_release(self, name: str, env: Environment) -> Version:
        allowed = self._allowed(name, env.python)
        if not has_lower_bound(str(allowed)):
            self._note_no_bound(name)
        found = [release for release in self.find_releases(name, env) if release in allowed]
        if not found:
            where = f" for Python {env.python}" if env.python else ""
            raise _NoReleaseError(f"no index has a release of {name}{allowed}{where}")
        return found[0]

    def _lowest_torch(self, python: str, cuda: str) -> str:
        allowed = {p: self._allowed("torch", p) for p in ([python] if python else self._pythons())}
        if not any(has_lower_bound(str(specifier)) for specifier in allowed.values()):
            self._note_no_bound("torch")
        releases = [
            release
            for release in torch_releases(self.catalog)
            if any(release in specifier for specifier in allowed.values())
        ]
        if not releases:
            wanted = next(iter(allowed.values()))
            raise InputError(f"`lowest`: no torch in the catalogue meets torch{wanted}")
        for release in releases:
            if any(release in allowed[p] for p in self._pythons_of(release, cuda, allowed)):
                if release != releases[0]:
                    note = f"`lowest` is torch {release} where no earlier one has a build for the "
                    self.notes[note + "environment's Python and CUDA."] = None
                return release
        return releases[0]  # Its environment says which build is missing.

    def _pythons_of(self, torch: str, cuda: str, among: Iterable[str]) -> list[str]:
        """Return the Pythons for which a torch is built, and on which the project allows it."""
        build = self.catalog.find_build(torch, cuda)
        built = [python for python in among if build and minor(python) in build.pythons]
        allowing = [p for p in built if build and build.torch in self._allowed("torch", p)]
        return allowing or built

    def _pythons(self) -> list[str]:
        wanted = self.declared.python
        if allowed := [p for p in known_pythons(self.catalog) if allows_python(wanted, p)]:
            return allowed
        raise InputError(f"no torch is built for the Python that the project needs: {wanted}")

    def _allowed(self, name: str, python: str) -> SpecifierSet:
        """Return the versions of a package that the project allows, on this Python if given."""
        texts = [
            dependency.requirement
            for dependency in self.declared.dependencies
            if dependency.name == name and applies(dependency.requirement, python, False)
        ]
        return without_tags(",".join(str(Requirement(text).specifier) for text in texts))

    def _note_no_bound(self, name: str) -> None:
        note = f"The project declares no lower bound for {name}, so `lowest` is the oldest release."
        self.notes[note] = None


def is_whole_range(values: list[str]) -> bool:
    """Return whether a package's axis is one range with a lower bound. Any other is one release."""
    return len(values) == 1 and is_range(values[0]) and bool(re.search(">|~=", values[0]))


def torch_releases(catalog: Catalog) -> list[str]:
    """Return the releases that `pip install torch` chooses from, the oldest first."""
    return [r for r in catalog.releases() if any(build.default for build in catalog.builds(r))]


def known_pythons(catalog: Catalog) -> list[str]:
    """Return the Pythons that matrix can run and some torch is built for, the oldest first."""
    pythons = {python for build in catalog.all_builds for python in build.pythons}
    return sorted((p for p in pythons if numbers(p) >= (3, 6) and p[-1] != "t"), key=numbers)


def series_within(wanted: str, releases: Iterable[Version]) -> list[str]:
    """Return each series that a range reaches: as `2.4`, or as a release where it cuts one off."""
    allowed, newest, chosen = SpecifierSet(wanted), {}, {}
    for release in sorted(releases):
        series = f"{release.major}.{release.minor}"
        newest[series] = release
        if release in allowed:
            chosen[series] = release
    return [
        series if release == newest[series] else _as_one_release(release)
        for series, release in chosen.items()
    ]


def _as_one_release(release: Version) -> str:
    """Spell a release so that an axis does not take it for a series."""
    return f"{release}.0" if str(release).count(".") == 1 else str(release)
