"""All that the search knows of a repository before it runs anything."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet

from torch_matrix.diagnosis.modules import (
    is_known_package,
    packages_for,
    proper_name,
    why_not_on_index,
)
from torch_matrix.errors import InputError
from torch_matrix.project.imports import STANDARD_MODULES, Import, Need, reach_of
from torch_matrix.search.init.choice import Want
from torch_matrix.search.init.clues import Documents, Stated, last_change
from torch_matrix.spec.declared import Declared
from torch_matrix.spec.declared.formats import EnvironmentFile, read_environment_file, split_extras
from torch_matrix.spec.declared.requirements import Requirements, read_lines
from torch_matrix.util.versions import minor


class Repository:
    def __init__(self, declared: Declared, command: Sequence[str]) -> None:
        self.declared, self.folder = declared, declared.folder
        self.reach = reach_of(command, self.folder)
        self.documents = Documents(self.folder)
        self.day = last_change(self.folder, self.reach.sources)

    @cached_property
    def _own_environments(self) -> dict[str, EnvironmentFile]:
        """Return its conda file and its locks, by name."""
        files = [
            split_extras(own.file) for own in self.declared.environments if own.kind != "dockerfile"
        ]
        return {name: read_environment_file(self.folder / name, extras) for name, extras in files}

    @cached_property
    def wants(self) -> list[Want]:
        """Return what it declares, once for each package. The strictest requirement wins."""
        found: dict[tuple[str, str], Want] = {}
        for listed in self._every_want():
            parsed = Requirement(listed.requirement)
            parsed.name = proper_name(listed.name)
            if parsed.name != listed.name and parsed.name != "torch":
                parsed.specifier = SpecifierSet()  # As in `sklearn==0.0`.
            key = parsed.name, str(parsed.marker)
            is_package = parsed.name not in (*STANDARD_MODULES, "python")
            want = Want(str(parsed), listed.origin)
            if is_package and (key not in found or _strictness(want) > _strictness(found[key])):
                found[key] = want
        return list(found.values())

    def _every_want(self) -> Iterator[Want]:
        files = self._own_environments
        for name, file in files.items():
            yield from (Want(text, name) for text in file.requirements.locked)
        for one in (*self.declared.dependencies, *self.declared.test_dependencies):
            yield Want(one.requirement, one.place)
        yield from self._unread_requirements()
        for name, file in files.items():
            yield from (Want(text, name) for text in file.requirements.packages)
            for spec in file.conda.specs if file.conda else ():
                # conda's names are not the index's, unless the table knows them.
                if is_known_package(proper_name(spec.name.replace("_", "-"))):
                    yield Want(spec.name + _as_specifier(spec.version), name)

    def _unread_requirements(self) -> Iterator[Want]:
        """Yield the good lines of a requirements.txt that has bad ones, or lies beside a setup.py.

        A paper's scripts often need more than its package does.
        """
        path = self.folder / "requirements.txt"
        if path.name not in self.declared.unread:
            return
        for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
            listed = Requirements()
            with suppress(InputError):
                read_lines([line], path, listed)
            yield from (Want(text, f"{path.name}:{number}") for text in listed.packages)

    def summary(self) -> list[str]:
        """Say which files were read and which were not."""
        declared, name = self.declared, "requirements.txt"
        if name not in declared.unread:
            return declared.summary()
        unread = {file: why for file, why in declared.unread.items() if file != name}
        lines = replace(declared, read=[*declared.read, name], unread=unread).summary()
        return [*lines, *(f"Passed over: {error.message}" for error in declared.errors)]

    def stated_python(self) -> Stated | None:
        """Return the Python that its authors used."""
        if self.declared.chosen_python:
            return Stated(minor(self.declared.chosen_python), "the project's files")
        for name, file in self._own_environments.items():
            spec = file.conda.find("python") if file.conda else None
            if found := re.match(r"(?:==)?(3\.\d+)", spec.version if spec else ""):
                return Stated(found[1], name)
        stated = self.documents.version_of("python")
        return stated and Stated(minor(stated.version), stated.place)

    def imports(self, need: Need) -> list[Import]:
        return [one for one in self.reach.imports if one.need == need]

    def place_of(self, module: str) -> str:
        """Return the line that most surely imports a module, or ""."""
        return next((one.place for one in self.reach.imports if one.module == module), "")

    def package_for(self, name: str, origin: str) -> Want | None:
        """Return the package for a dotted name: by the table, or as the README installs it."""
        module = name.partition(".")[0]
        known = packages_for(name)
        for want in self.documents.packages():
            is_named_so = want.name == module.lower().replace("_", "-")
            if want.name in known or (is_named_so and not known and not why_not_on_index(module)):
                return Want(want.requirement, f"{origin}; {want.origin}")
        if known and (stated := self.documents.pin_of(known[0])):
            return Want(f"{known[0]}=={stated.version}", f"{origin}; {stated.place}")
        return Want(known[0], origin) if known else None

    def has_module(self, module: str) -> bool:
        """Return whether a top-level module is in its folder, or in `src`."""
        places = [root / module for root in (self.folder, self.folder / "src")]
        return bool(module) and any(
            path.with_suffix(".py").is_file() or any(path.rglob("*.py")) for path in places
        )

    def empty_submodule(self, module: str) -> Path | None:
        """Return the folder of that name if it is a git submodule that was not checked out."""
        with suppress(OSError):
            text = (self.folder / ".gitmodules").read_text("utf-8", "replace")
            for path in map(Path, re.findall(r"(?m)^\s*path\s*=\s*(.*\S)", text)):
                if path.name == module and not any((self.folder / path).glob("*")):
                    return path
        return None


def _strictness(want: Want) -> tuple[bool, bool]:
    return "==" in want.requirement or "@" in want.requirement, want.is_bounded


def _as_specifier(version: str) -> str:
    """Spell a version of conda's for pip. One that pip has no words for allows any."""
    text = f"=={version}" if version[:1].isdigit() else version
    try:
        return str(SpecifierSet(text))
    except InvalidSpecifier:
        return ""
