"""Resolves a choice to a whole list of pins, and repairs what keeps it from resolving."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import timedelta

from packaging.requirements import Requirement
from packaging.version import Version

from torch_matrix.analysis.error_text import last_exception
from torch_matrix.build.pins import fitting_companions
from torch_matrix.catalog import pip_requirements
from torch_matrix.diagnosis.modules import is_known_package
from torch_matrix.errors import BuildError
from torch_matrix.install.failures import compiler_error
from torch_matrix.model.build import COMPANIONS, Build
from torch_matrix.search.init.choice import Choice, Want
from torch_matrix.search.init.releases import Releases
from torch_matrix.util.text import one_line
from torch_matrix.util.versions import package_name
from torch_matrix.uv import (
    Locked,
    PackageRequest,
    Python,
    Sources,
    Uv,
    conflict_in,
    failed_build_in,
    is_out_of_reach,
    too_new_in,
)

#: pip builds with today's, whatever the day.
_BUILD_TOOLS = ("setuptools", "wheel", "pip")
_NEEDS_TORCH = re.compile(r"No module named 'torch'|torch<0")
_MOST_REPAIRS = 100


@dataclass(frozen=True)
class Resolved:
    """A choice, as it was repaired until it resolved, and what it came to."""

    choice: Choice
    #: By package: `name==version`, or `name @ URL`.
    pins: dict[str, str]
    #: By package: the others that require it.
    dependents: dict[str, list[str]]

    def version(self, name: str) -> str:
        return self.pins.get(name, "").partition("==")[2]

    def chain(self, name: str) -> list[str]:
        """Return the packages through which one is required, ending with one that is wanted."""
        chain = [name]
        while not self.choice.want(chain[-1]):
            others = [one for one in self.dependents.get(chain[-1], ()) if one not in chain]
            if not others:
                break
            chain.append(others[0])
        return chain[1:]


@dataclass(frozen=True)
class Resolver:
    """Chooses packages for one build of torch on one Python."""

    uv: Uv
    python: Python
    sources: Sources
    releases: Releases
    build: Build
    #: The versions of what came with torch, which stay.
    held: Mapping[str, str]

    def resolve(self, choice: Choice) -> Resolved:
        """Raise a BuildError if no repair is left, or if the index is out of reach."""
        self.releases.fetch(want.name for want in choice.wants)
        for want in choice.wants:
            choice = with_installable(choice, want, self.releases)
        moved: set[str] = set()
        for _ in range(_MOST_REPAIRS):
            request = self._request(choice)
            try:
                locked = self.uv.lock(request, self.python, self.sources)
            except BuildError as error:
                choice = self._after(error, choice)
                continue
            with_wheels = self._with_wheels(choice, locked, moved)
            if with_wheels == choice:
                dependents = self.uv.dependents(request, self.python, self.sources)
                return Resolved(choice, {p.name: _pin(p, choice) for p in locked}, dependents)
            choice = with_wheels
        raise BuildError(f"the requirements do not resolve after {_MOST_REPAIRS} repairs")

    def _request(self, choice: Choice) -> PackageRequest:
        held = [f"{name}=={version}" for name, version in self.held.items()]
        held += fitting_companions(self.build, ()).values()
        pinned = [want.name for want in choice.wants if "==" in want.requirement]
        undated = {"torch", *COMPANIONS, *_BUILD_TOOLS, *self.held, *pinned, *choice.undated}
        return PackageRequest(
            (*pip_requirements(self.build), *(want.requirement for want in choice.wants)),
            constraints=tuple(held),
            before=f"{choice.day + timedelta(1)}T00:00:00Z" if choice.day else "",
            undated=tuple(sorted(undated)),
            unbuilt=choice.unbuilt,
        )

    def _with_wheels(self, choice: Choice, locked: list[Locked], moved: set[str]) -> Choice:
        """Move each dependency that would have to be compiled to a release with a wheel, once."""
        for package in locked:
            name = package.name
            if package.wheel or not package.version or name in moved or choice.want(name):
                continue
            moved.add(name)
            version = Version(package.version)
            other = self.releases.nearest(name, choice.python, version, needs_wheel=True)
            if other and not self.releases.usable(name, choice.python, f"=={version}"):
                why = f"Took {name} {other}, since {version} has no wheel for this Python."
                choice = choice.pinning(name, other, why)
        return choice

    def _after(self, error: BuildError, choice: Choice) -> Choice:
        """Return the choice that gets around one error of uv's."""
        if failed := failed_build_in(error):
            if _NEEDS_TORCH.search(error.log) and failed.pin not in choice.unbuilt:
                return replace(choice, unbuilt=(*choice.unbuilt, failed.pin))
            chain = list(map(package_name, failed.dependents))
            return after_failed_build(choice, failed.pin, chain[::-1], error, self.releases)
        for want in choice.wants:
            url = Requirement(want.requirement).url
            if url and url.removeprefix("git+").partition("@")[0] in "".join(error.log.split()):
                return _after_failed_fetch(choice, want)
        if is_out_of_reach(error) or not conflict_in(error):
            raise error
        return _after_conflict(error, choice)


def with_installable(choice: Choice, want: Want, releases: Releases) -> Choice:
    """Move a requirement to the nearest release that this Python can install, if need be."""
    parsed, name, python = Requirement(want.requirement), want.name, choice.python
    if parsed.url or name in COMPANIONS:
        return choice
    if not releases.of(name, python):
        return choice.without(name, "no index has it")
    matching = releases.matching(name, python, parsed.specifier)
    in_time = [release for release in matching if release.is_out_by(choice.day)]
    usable = [release for release in matching if release.is_usable]
    if usable_in_time := [release for release in usable if release in in_time]:
        if usable_in_time[-1] == in_time[-1]:
            return choice
        pinned = want.with_versions(str(parsed.specifier & f"<={usable_in_time[-1].version}"))
    elif usable and usable[0].day:
        pinned = want.with_versions(f"=={usable[0].version}")
    elif usable:
        return replace(choice, undated=choice.undated | {name})
    else:
        return choice if want.is_firm else _with_nearest(choice, want, releases)
    return replace(choice, wants=tuple(pinned if one == want else one for one in choice.wants))


def _with_nearest(choice: Choice, want: Want, releases: Releases) -> Choice:
    specifier, name = Requirement(want.requirement).specifier, want.name
    asked = re.search(r"\d+(\.\d+)*", str(specifier))
    version = releases.nearest(name, choice.python, Version(asked[0] if asked else "0"))
    if version is None:
        return choice.without(name, f"it has no release for Python {choice.python}")
    lacks = "has no wheel for this Python"
    if not releases.matching(name, choice.python, specifier):
        lacks = "is not on the index"
    why = f"Took {name} {version}, since {want.requirement} ({want.origin}) {lacks}."
    return choice.pinning(name, version, why)


def after_failed_build(
    choice: Choice, pin: str, chain: list[str], error: BuildError, releases: Releases
) -> Choice:
    """Take a release with a wheel, or else do without. `chain` has what required the package."""
    name, version = package_name(pin), pin.partition("==")[2]
    cause = compiler_error(error.log) or last_exception(re.sub(r"(?m)^ {6,9}", "", error.log))
    trouble = "does not build" + (f" ({one_line(cause, 120)})" if cause else "")
    is_unfetched = "Git operation failed" in error.log or (is_out_of_reach(error) and not cause)
    if is_unfetched and version:
        raise error
    if is_unfetched and (want := choice.want(name)):
        return _after_failed_fetch(choice, want)
    if is_unfetched:
        trouble = "could not be fetched"
    top = next(filter(None, map(choice.want, [name, *chain])), None)
    if top is None:
        raise error
    through = f"{', which is required by '.join(chain)} " if top.name != name else ""
    other = None
    if version:
        other = releases.nearest(name, choice.python, Version(version), needs_wheel=True)
    if other and not any(why.startswith(f"Took {name} {other},") for why in choice.repairs):
        why = f"Took {name} {other}, since {version} {trouble}."
        whose = f"{through}({top.origin})" if through else top.origin
        return choice.pinning(name, other, f"{why} It is required by {whose}." if whose else why)
    if top.name == name:
        return choice.without(name, f"it {trouble}")
    between = "".join(f"{one}, which requires " for one in chain[: chain.index(top.name)][::-1])
    return choice.without(top.name, f"it requires {between}{pin}, which {trouble}")


def _after_failed_fetch(choice: Choice, want: Want) -> Choice:
    """Take from the index what a URL no longer gives, if the table knows that package."""
    trouble = f"{Requirement(want.requirement).url} could not be fetched"
    if want.is_firm or not is_known_package(want.name):
        return choice.without(want.name, trouble)
    why = f"Took {want.name} from the index, since {trouble} ({want.origin})."
    return choice.wanting(want.with_versions(""), why)


def _after_conflict(error: BuildError, choice: Choice) -> Choice:
    """Let a package be newer than the day; else loosen a requirement; else do without one."""
    if too_new := set(map(package_name, too_new_in(error))) - choice.undated:
        return replace(choice, undated=choice.undated | too_new)
    reason = conflict_in(error)
    words = re.findall(r"[a-z0-9][\w.-]*\w", reason)
    named = [want for word in dict.fromkeys(words) if (want := choice.want(word))]
    said = one_line(reason.removeprefix("Because ").partition(", we can conclude")[0], 200)
    # The last that uv names is the one that others bound. To free it moves the least.
    for want in reversed(named):
        if want.is_bounded and not want.is_firm:
            whose = f" ({want.origin})" if want.origin else ""
            why = f"Loosened {want.requirement}{whose}, since {said}."
            return choice.wanting(want.with_versions(""), why)
    if choice.day and (dated := _names_in(reason) - choice.undated):
        return replace(choice, undated=choice.undated | dated)
    # No package is given up for the sake of a repair, which may be only a guess.
    if named and not any(want.is_firm for want in named):
        return choice.without(named[0].name, said)
    raise BuildError(f"the requirements conflict: {said}", log=error.log)


def _names_in(reason: str) -> set[str]:
    return set(re.findall(r"([a-z0-9][\w.-]*)[<>=]", reason))


def _pin(package: Locked, choice: Choice) -> str:
    if package.repository:
        url, commit = package.repository
        within = f"#subdirectory={package.subdirectory}" if package.subdirectory else ""
        return f"{package.name} @ git+{url}@{commit}{within}"
    want = choice.want(package.name)
    given = Requirement(want.requirement).url if want else None
    return f"{package.name} @ {given}" if given else f"{package.name}=={package.version}"
