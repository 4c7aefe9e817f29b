"""Makes the environment for any choice of releases. Only another torch or Python needs a build."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from packaging.requirements import Requirement
from packaging.version import Version

from torch_matrix import catalog
from torch_matrix.build.forecast import target_python
from torch_matrix.build.index_pages import release_files
from torch_matrix.build.pins import added_pins
from torch_matrix.build.releases import installable, published
from torch_matrix.errors import BuildError
from torch_matrix.install.graph import is_part_of_torch
from torch_matrix.model.backend import backend_kind
from torch_matrix.model.build import COMPANIONS
from torch_matrix.model.environment import Environment, Layer
from torch_matrix.plan.expand import environment_for
from torch_matrix.plan.fit_packages import applies, without_packages
from torch_matrix.plan.open_axes import torch_releases
from torch_matrix.search.diff.package_probes import installed_in
from torch_matrix.spec.declared import Dependency
from torch_matrix.util.cancel import Cancel
from torch_matrix.util.files import digest
from torch_matrix.util.versions import minor, package_name, without_tags
from torch_matrix.uv import PackageRequest, Sources, Uv, conflict_in, is_index_trouble
from torch_matrix.workspace import Workspace

#: A file that cannot be imported must not keep the tests of the others from running.
_PYTEST_GOES_ON = "--continue-on-collection-errors"
_MOST_IN_A_NAME = 3


@dataclass(frozen=True)
class Choice:
    """Some packages at exact releases. Every other one gets the newest that fits."""

    held: frozenset[tuple[str, Version]] = frozenset()
    #: Those of matrix's own pins, such as `numpy<2`, that are in force where torch needs them.
    pins: frozenset[str] = frozenset()

    @property
    def releases(self) -> dict[str, Version]:
        return dict(sorted(self.held))

    def holding(self, releases: Mapping[str, Version]) -> "Choice":
        return replace(self, held=frozenset({**self.releases, **releases}.items()))

    def changed(self, changes: Collection[str]) -> "Choice":
        """Make each change: a package's name frees that package, and a pin is put in force."""
        held = frozenset(pair for pair in self.held if pair[0] not in changes)
        return Choice(held, self.pins | {change for change in changes if is_pin(change)})


def is_pin(change: str) -> bool:
    return "<" in change


def is_fixed_by_torch(name: str) -> bool:
    return is_part_of_torch(name) and name not in COMPANIONS


@dataclass(frozen=True)
class Fixed:
    """What the flags keep the same in every environment. All but the backend may be empty."""

    backend: str
    torch: str = ""
    python: str = ""
    cuda: str = ""


class Environments:
    """The project's environments on one Python."""

    def __init__(
        self, workspace: Workspace, dependencies: Sequence[Dependency], fixed: Fixed, python: str
    ) -> None:
        self._workspace, self.fixed, self.python = workspace, fixed, python
        self._base, self._resolve = cache(self._make_base), cache(self._ask_resolver)
        self._environment, self._trouble = cache(self._make_environment), cache(self._install)
        #: What the project asks for on this Python, by name. torch is always among it.
        self.declared = {"torch": Requirement("torch")}
        for dependency in filter(self.applies, dependencies):
            asked = Requirement(dependency.requirement)
            joined = self.declared.setdefault(dependency.name, Requirement(dependency.name))
            joined.specifier &= without_tags(str(asked.specifier))
            joined.extras, joined.url = joined.extras | asked.extras, asked.url
        self._any = self._base(fixed.torch or "latest")
        self._files = cache(lambda name: release_files(name, self._any, workspace.settings))

    def applies(self, dependency: Dependency) -> bool:
        is_container = backend_kind(self.fixed.backend).is_container
        return applies(dependency.requirement, self.python, is_container)

    def require(self, name: str, lowest: Version) -> None:
        """Go on as if the project declared this bound."""
        self.declared[name].specifier &= f">={lowest}"
        self._resolve.cache_clear()

    def published(self, name: str) -> list[Version]:
        """Return the releases that the project allows, whether they can be installed or not."""
        if name == "torch":
            releases = list(map(Version, torch_releases(self._workspace.catalog)))
        else:
            releases = published(self._files(name))
        return list(self.declared[name].specifier.filter(releases))

    def installable(self, name: str) -> list[Version]:
        """Return the allowed releases that there is a wheel of, the oldest first."""
        if name == "torch" and self.fixed.torch:
            return [] if self._any.missing else [Version(self._any.torch)]
        assert self._any.build is not None
        usable = installable(self._files(name), self.python, self._any.build.machine)
        found = [release for release in self.published(name) if release in usable]
        return [r for r in found if self._has_build(str(r))] if name == "torch" else found

    def conflict(self, choice: Choice, with_any_torch: bool = False) -> str:
        """Return why no installer could install the project so, or "". Nothing is downloaded.

        The packages of the tests are left out, since the project's users do not install them.
        """
        return self._resolve(choice.held, with_any_torch)[1]

    def newest(self, name: str, choice: Choice) -> Version | None:
        """Return the release that the resolver gives a package; None if it could not answer."""
        found = self._resolve(choice.held, False)[0].get(name)
        return Version(Version(found).public) if found else None

    def pins_for(self, choice: Choice) -> dict[str, str]:
        """Return the pins that matrix would add for a choice's torch, each with its reason."""
        return added_pins(self._base(self._torch(choice)))

    def environment(self, choice: Choice) -> Environment:
        """Return the same object for choices that come to the same, so that none runs twice."""
        held = frozenset(pair for pair in choice.held if pair[0] != "torch")
        pins = choice.pins.intersection(self.pins_for(choice))
        return self._environment(self._torch(choice), Choice(held, pins), self.conflict(choice))

    def trouble(self, choice: Choice) -> str:
        """Install a choice, and return why that failed, or ""."""
        env = self.environment(choice)
        return env.missing or self._trouble(env)

    def installed(self, choice: Choice) -> dict[str, str]:
        packages = installed_in(self._workspace, self.environment(choice)).packages
        return {name: package.version for name, package in packages.items()}

    def _install(self, env: Environment) -> str:
        try:
            installed_in(self._workspace, env)
        except BuildError as error:
            return error.message
        return ""

    def _has_build(self, torch: str) -> bool:
        build = self._workspace.catalog.find_build(torch, self.fixed.cuda)
        return build is not None and minor(self.python) in build.pythons

    def _torch(self, choice: Choice) -> str:
        if self.fixed.torch:
            return self.fixed.torch
        chosen = choice.releases.get("torch") or self.newest("torch", choice)
        return str(chosen or self.installable("torch")[-1])

    def _requirements(self, releases: Mapping[str, Version]) -> dict[str, str]:
        texts = {}
        for name, asked in self.declared.items():
            extras = f"[{','.join(sorted(asked.extras))}]" if asked.extras else ""
            texts[name] = f"{name}{extras}=={releases[name]}" if name in releases else str(asked)
        return texts

    def _ask_resolver(
        self, held: frozenset[tuple[str, Version]], with_any_torch: bool
    ) -> tuple[dict[str, str], str]:
        texts = self._requirements(dict(held))
        if not with_any_torch and "torch" not in dict(held):
            torches = self.installable("torch")
            texts["torch"] = f"torch>={torches[0]},<={torches[-1]}"
        asked = tuple(text for text in texts.values() if " @ " not in text)
        excluded = () if self.fixed.torch else (f"torch{self.declared['torch'].specifier}",)
        sources = Sources(self._any.packages.links, self._any.packages.indexes)
        uv = Uv(self._workspace.settings, Cancel())
        try:
            request = PackageRequest(asked, constraints=excluded)
            return uv.versions(request, target_python(self._any), sources), ""
        except BuildError as error:  # Any other trouble shows again when they are installed.
            reason = "" if is_index_trouble(error) else conflict_in(error)
            return {}, reason.replace(f"{self.python}.99", self.python)

    def _make_base(self, torch: str) -> Environment:
        """Return torch with the project and the packages of its tests."""
        workspace, fixed = self._workspace, self.fixed
        env = environment_for(
            torch, fixed.backend, workspace.catalog, cuda=fixed.cuda, python=self.python
        )
        env = without_packages(workspace.with_file_options(env), self.declared)
        # Where the project asks for NumPy 2, matrix's own `numpy<2` has to give way.
        own = [str(self.declared[name]) for name in _needs_of(env) if name in self.declared]
        inherited = {} if env.kind.is_container else os.environ
        options = {**inherited, **env.variables}.get("PYTEST_ADDOPTS") or ""
        variables = env.variables | {"PYTEST_ADDOPTS": f"{options} {_PYTEST_GOES_ON}".strip()}
        env = env.with_packages(requirements=(*env.packages.requirements, *own))
        return replace(env, variables=variables)

    def _make_environment(self, torch: str, choice: Choice, conflict: str) -> Environment:
        base = self._base(torch)
        wanted = [
            *(text for text in base.packages.requirements if text not in self.declared),
            *self._requirements(choice.releases).values(),
            *_needs_of(base),
            *sorted(choice.pins),
        ]
        requirements = tuple(text for text in wanted if not is_fixed_by_torch(package_name(text)))
        words = [f"{name}{release}" for name, release in choice.releases.items()]
        if len(words) > _MOST_IN_A_NAME:
            words = [f"{len(words)}-held", digest(words)[:6]]
        words += sorted(pin.replace("<", "-lt") for pin in choice.pins)
        name = "-".join([f"torch{base.torch}-py{self.python}", *(words or ["newest"])])
        env = base.with_layer(name, Layer(requirements, is_whole=True))
        return replace(env, missing=env.missing or conflict)


def _needs_of(env: Environment) -> list[str]:
    """Return the names of the packages that matrix installs along with an environment's torch."""
    assert env.build is not None
    return [package_name(text) for text in catalog.pip_requirements(env.build)[1:]]
