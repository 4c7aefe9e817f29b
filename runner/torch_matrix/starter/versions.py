"""Chooses the oldest and the newest torch that a project allows, and a Python for each."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from packaging.requirements import Requirement

from torch_matrix.catalog import Catalog, default_python, parse_cuda
from torch_matrix.model.build import COMPANIONS
from torch_matrix.plan.fit_packages import applies, asked_of_index, pinned_version
from torch_matrix.plan.from_file import allows_python, meets, pythons_of
from torch_matrix.spec.declared import Declared, Dependency, Lookups
from torch_matrix.util.versions import minor, numbers, package_name

#: The older release where a project names none. It is the oldest with wheels for every platform.
USUAL_OLDEST = "2.2.2"
#: Packages whose old releases install on any Python, and then fail on a new one: from which Python
#: on, which release is needed. https://github.com/pytest-dev/pytest/issues/8539
_NEEDED_SINCE = {"pytest": {(3, 10): "6.2.5", (3, 12): "7.3.2"}}


@dataclass(frozen=True)
class Choice:
    """A torch with its Python."""

    torch: str
    #: "" leaves it to the matrix.
    python: str = ""
    #: The requirements that have no wheel for this Python, or are too old for it.
    lacking: tuple[str, ...] = ()


def _is_too_old(requirement: str, python: str) -> bool:
    """Return whether a requirement allows only releases from before this Python's time."""
    wanted = Requirement(requirement).specifier
    for since, release in _NEEDED_SINCE.get(package_name(requirement), {}).items():
        # The release itself, or any later one that the requirement names or leaves open.
        later = [release, "999", *(one.version.replace("*", "99") for one in wanted)]
        later = [version for version in later if numbers(version) >= numbers(release)]
        if numbers(python) >= since and not any(wanted.filter(later)):
            return True
    return False


class Chooser:
    """Fits torch and Python to what one project declares."""

    def __init__(
        self,
        project: Declared,
        catalog: Catalog,
        lookups: Lookups,
        pythons: Sequence[str] = (),
        cuda: str = "",
    ) -> None:
        """`pythons` and `cuda` are those that the user asked for, if any."""
        self._project, self._catalog, self._lookups = project, catalog, lookups
        self._given, self._cuda = list(map(minor, pythons)), parse_cuda(cuda) if cuda else ""
        self._needs = [*project.dependencies, *project.test_dependencies]

    def oldest_and_newest(self) -> list[Choice]:
        """Return one or two. They share their Python where they can, so that only torch differs."""
        usable = [release for release in self._catalog.releases() if self._is_usable(release)]
        allowed = self._allowed(usable)
        if not allowed:  # The plan or the build says why, in the project's own terms.
            return [Choice(self._pin() or "latest")]
        oldest = self._first_that_fits(self._from_the_oldest(allowed))
        if len(allowed) == 1:  # A list's pin gives way to another torch, and a package's does not.
            binding = [one.requirement for one in self._binding()]
            allowed = [release for release in usable if self._meets(release, binding)]
        later = [release for release in allowed if numbers(release) > numbers(oldest.torch)]
        newest = next(filter(self._can_loosen, map(self._best, reversed(later))), None)
        if newest and newest.lacking:
            newest = self._with_newer_pytest(newest)
        choices = self._sharing_a_python(oldest, newest) if newest else [oldest]
        last = self._catalog.releases()[-1]
        return [replace(c, torch="latest") if c.torch == last else c for c in choices]

    def for_release(self, torch: str) -> Choice:
        """Return a Python for a torch that the user named, if its usual one does not suit."""
        if not re.fullmatch(r"latest|[\d.]+(\+\w+)?", torch) or self._given:
            return Choice(torch)
        build = self._catalog.find_build(torch, self._cuda)
        if build is None or not self._pythons(torch):
            return Choice(torch)
        pythons = sorted(self._pythons(torch), key=lambda python: python != default_python(build))
        best = self._best(torch, pythons)
        return Choice(torch, "" if best.python == default_python(build) else best.python)

    def _is_usable(self, release: str) -> bool:
        build = self._catalog.find_build(release, self._cuda)
        return bool(build and (build.default or self._cuda) and self._pythons(release))

    def _pythons(self, release: str) -> list[str]:
        """Return the Pythons that both a release and the project support, the best first."""
        build, project = self._catalog.find_build(release, self._cuda), self._project
        pythons = (
            [p for p in pythons_of(build) if allows_python(project.python, p)] if build else []
        )
        pythons.sort(key=lambda python: python != project.chosen_python)
        return [python for python in pythons if python in self._given or not self._given]

    def _allowed(self, usable: list[str]) -> list[str]:
        """Return the releases that the project allows; of those, tox's if it names several."""
        pin = self._pin()
        if pin and numbers(pin) < numbers(self._catalog.releases()[0]):
            return [pin] if self._pythons(pin) else []
        asked = [one.requirement for one in self._needs]
        allowed = [release for release in usable if self._meets(release, asked)]
        if not allowed:  # As with a torchvision that was made for another torch than the pinned.
            torch = [text for text in asked if package_name(text) == "torch"][:1]
            allowed = [release for release in usable if torch and self._meets(release, torch)]
        if options := self._torch_in_extras():
            allowed = [r for r in allowed if any(self._meets(r, [text]) for text in options)]
        tested = {
            next((release for release in reversed(allowed) if self._meets(release, [text])), "")
            for text in self._project.tested_torches
        } - {""}
        return sorted(tested, key=numbers) if len(tested) > 1 else allowed

    def _meets(self, release: str, requirements: Iterable[str]) -> bool:
        """Return whether a release is what the requirements ask for, on any of its Pythons."""
        build = self._catalog.find_build(release, self._cuda)
        # Without a build's tag, as in `==2.1.2+cu118`.
        texts = [re.sub(r"(?<=\d)\+[\w.]+", "", text) for text in self._on_torch(requirements)]
        return build is not None and any(
            meets(build, [text for text in texts if applies(text, python, is_container=False)])
            for python in self._pythons(release)
        )

    def _on_torch(self, requirements: Iterable[str]) -> list[str]:
        names = ("torch", *COMPANIONS)
        return [t for t in requirements if package_name(t) in names and " @ " not in t]

    def _pin(self) -> str:
        pins = [pinned_version(one.requirement) for one in self._needs if one.name == "torch"]
        match = re.match(r"\d+\.\d+(\.\d+)?", next(filter(None, pins), ""))
        return match[0] if match else ""

    def _torch_in_extras(self) -> list[str]:
        """Return the choices of a package that leaves torch to extras, as `cpu` and `cu126`."""
        if any(one.name == "torch" for one in self._needs):
            return []
        listed = [one for extra in self._project.extras.values() for one in extra]
        return [one.requirement for one in listed if one.name == "torch"]

    def _from_the_oldest(self, allowed: list[str]) -> list[str]:
        """Return the releases to try for the older end. Without a lower bound, the usual first."""
        asked = [*(one.requirement for one in self._needs), *self._torch_in_extras()]
        has_floor = any("0.0.1" not in Requirement(t).specifier for t in self._on_torch(asked))
        if has_floor or self._project.tested_torches[1:]:
            return allowed
        older = [release for release in allowed if numbers(release) < numbers(USUAL_OLDEST)]
        return [*allowed[len(older) :], *reversed(older)]

    def _first_that_fits(self, releases: list[str]) -> Choice:
        """Return the first for which all has wheels and resolves; else the one that lacks least."""
        choices, refused = [], set()
        for release in releases:
            choices.append(choice := self._best(release))
            if choice.lacking or minor(release) in refused:
                continue
            if not self._lookups.rules_out_torch(
                self._asked(choice.python), release, choice.python
            ):
                return choice
            refused.add(minor(release))
        return min(choices, key=lambda choice: len(choice.lacking))

    def _best(self, release: str, pythons: Sequence[str] = ()) -> Choice:
        """Return a release with the first Python that lacks no wheel, or else the fewest."""
        choices = []
        for python in pythons or self._pythons(release):
            choices.append(self._with_python(release, python))
            if not choices[-1].lacking:
                break
        return min(choices, key=lambda choice: len(choice.lacking))

    def _with_python(self, release: str, python: str) -> Choice:
        asked = self._asked(python)
        lacking = self._lookups.without_wheels(asked, python)
        lacking += [text for text in asked if _is_too_old(text, python) and text not in lacking]
        return Choice(release, python, tuple(lacking))

    def _asked(self, python: str) -> list[str]:
        return asked_of_index([one.requirement for one in self._needs], python)

    def _binding(self) -> list[Dependency]:
        """Return what installing the package requires, which no key of a matrix can loosen."""
        project = self._project
        extras = [one for name in project.chosen_extras for one in project.extras[name]]
        own = [one for one in project.dependencies if one.file not in project.requirements]
        return [*own, *extras] if project.is_package else []

    def _can_loosen(self, choice: Choice) -> bool:
        binding = asked_of_index([one.requirement for one in self._binding()], choice.python)
        return set(binding).isdisjoint(choice.lacking)

    def _with_newer_pytest(self, choice: Choice) -> Choice:
        """Let pytest's pins give way too. Newer packages bring plugins that an old one fails on."""
        asked = [text for text in self._asked(choice.python) if text.startswith("pytest")]
        capped = [text for text in asked if "999" not in Requirement(text).specifier]
        newer = replace(choice, lacking=tuple(dict.fromkeys([*choice.lacking, *capped])))
        return newer if self._can_loosen(newer) else choice

    def _sharing_a_python(self, oldest: Choice, newest: Choice) -> list[Choice]:
        shared = set(self._pythons(oldest.torch)) & set(self._pythons(newest.torch))
        for python in sorted(shared, key=lambda p: (p != self._project.chosen_python, numbers(p))):
            if not self._with_python(oldest.torch, python).lacking:
                return [Choice(oldest.torch, python), Choice(newest.torch, python)]
        return [oldest, newest]
