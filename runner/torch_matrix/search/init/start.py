"""Chooses what to try first, and says why."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from torch_matrix.catalog import Catalog
from torch_matrix.catalog.companions import torch_for
from torch_matrix.diagnosis.modules import packages_for, why_not_on_index
from torch_matrix.errors import InputError
from torch_matrix.install.graph import is_part_of_torch
from torch_matrix.model.build import COMPANIONS
from torch_matrix.plan.fit_packages import applies, pinned_version
from torch_matrix.project.imports import Need
from torch_matrix.search.init import torch_choice
from torch_matrix.search.init.choice import Choice, Want
from torch_matrix.search.init.lifetimes import bound_for
from torch_matrix.search.init.releases import Releases
from torch_matrix.search.init.repository import Repository


@dataclass(frozen=True)
class Given:
    """What the command line fixes. The search changes none of it."""

    torch: str = ""
    python: str = ""
    packages: Sequence[str] = ()
    #: What runs the command, such as pytest.
    tools: Sequence[str] = ()


@dataclass(frozen=True)
class Start:
    repository: Repository
    given: Given
    catalog: Catalog
    releases: Releases

    def first_choice(self) -> tuple[Choice, list[str]]:
        """Return the first choice, and sentences on what decided it."""
        repository = self.repository
        torch, why_torch = self._torch()
        choice = Choice(torch, "", wants=tuple(self._wants()))
        for want in choice.wants:
            if (where := why_not_on_index(want.name)) and "@" not in want.requirement:
                choice = choice if want.is_firm else choice.without(want.name, where)
        choice, reach = self.with_torch(choice, torch), repository.reach
        needs_cuda = reach.mentions(r"\.cuda\(") and not reach.mentions(r"cuda\.is_available")
        reasons = [f"Starting with torch {torch} ({why_torch}) on Python {choice.python}."]
        if choice.day:
            reasons.append(
                f"Open versions are those of {choice.day}: the code last changed on "
                f"{repository.day}."
            )
        return replace(choice, cuda_on_cpu=needs_cuda), reasons

    def with_torch(self, choice: Choice, torch: str, pythons: str = "") -> Choice:
        """Give a choice a torch, with the day and the Python that go with it."""
        repository = self.repository
        build = self.catalog.find_build(torch)
        if build is None:
            raise InputError(f"there is no wheel of torch {torch}", "Name another with --torch.")
        names = ["torch", *(want.name for want in choice.wants)]
        self.releases.fetch(names)
        has_times = any(one.day for name in names for one in self.releases.of(name, "3.8"))
        day = torch_choice.packages_day(torch, repository.day) if has_times else None
        stated = repository.stated_python()
        allowed = SpecifierSet(pythons or repository.declared.python)
        likeliest = choice.python or (stated.version if stated else "")
        found = torch_choice.pythons_for(build, day, allowed, likeliest)
        python = self.given.python or min(found, key=lambda p: self._without_wheels(choice, p))
        wants = tuple(want for want in choice.wants if applies(want.requirement, python, False))
        return replace(choice, torch=torch, python=python, day=day, wants=wants)

    def _without_wheels(self, choice: Choice, python: str) -> int:
        return sum(
            not self.releases.usable(
                want.name, python, str(Requirement(want.requirement).specifier)
            )
            for want in choice.wants
            if want.is_bounded and applies(want.requirement, python, False)
        )

    def _wants(self) -> list[Want]:
        """Return what is given, then what is declared, then what the imports add."""
        repository = self.repository
        wants = [Want(text, "--with", is_firm=True) for text in self.given.packages]
        fixed = {want.name for want in wants}
        for want in repository.wants:
            if want.name in COMPANIONS and want.name not in fixed:
                wants.append(want.with_versions(""))  # Its version is torch's to choose.
            elif want.name not in fixed and not is_part_of_torch(want.name):
                wants.append(want)
        more = [Want(tool, "it runs the command") for tool in self.given.tools]
        for one in repository.imports(Need.ALWAYS):
            has_it = {want.name for want in wants}.intersection(packages_for(one.name))
            found = repository.package_for(one.name, f"{one.place} imports {one.module}")
            if found and not has_it:
                more.append(found.with_versions("") if found.name in COMPANIONS else found)
        for want in more:
            if want.name not in ("torch", *(other.name for other in wants)):
                wants.append(want)
        return wants

    def _torch(self) -> tuple[str, str]:
        """Go by the flag, a declared pin, the README, and then the day of the code."""
        repository = self.repository
        if self.given.torch:
            return self.catalog.resolve_release(self.given.torch), "--torch"
        every = torch_choice.releases_of(self.catalog)
        allowed = self._with_imported_names(every)
        for want in sorted(repository.wants, key=lambda want: want.name != "torch"):
            version = pinned_version(want.requirement).partition("+")[0]
            if version and want.name != "torch":
                is_bound_to_one = want.name in (*COMPANIONS, "torchtext")
                version = torch_for(want.name, version, self.catalog) if is_bound_to_one else ""
            if version:
                why = f"{want.origin} asks for {want.requirement}"
                return torch_choice.nearest_torch(every, version), why
            if want.name == "torch":
                bounds = re.sub(r"\+[\w.]+", "", str(Requirement(want.requirement).specifier))
                fitting = list(SpecifierSet(bounds).filter(allowed))
                allowed = fitting or (allowed[:3] if "0.1" in SpecifierSet(bounds) else allowed)
        if stated := repository.documents.version_of("torch"):
            why = f"{stated.place} says {stated.version}"
            return torch_choice.nearest_torch(allowed, stated.version), why
        day = repository.day
        torch = torch_choice.torch_for_day(allowed, day)
        return torch, f"the nearest to the code's last change, {day}" if day else "the newest"

    def _with_imported_names(self, releases: list[str]) -> list[str]:
        """Keep the releases that have what the code imports, so that no other is downloaded."""
        for one in self.repository.imports(Need.ALWAYS):
            if bounds := bound_for(one.name, self.catalog).get("torch"):
                releases = list(SpecifierSet(bounds).filter(releases)) or releases
        return releases
