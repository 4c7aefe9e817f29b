"""The files of a project that is to be built, and what they say about how to build it."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from packaging.version import InvalidVersion, Version

from torch_matrix.errors import BuildError, InputError
from torch_matrix.project.own_output import is_report
from torch_matrix.project.project import Project, repository_around
from torch_matrix.spec.document import toml_tables
from torch_matrix.util.cancel import Cancel
from torch_matrix.util.files import digest, file_stamp
from torch_matrix.util.programs import run_program

_COMPILED = (".c", ".cc", ".cpp", ".cxx", ".cu", ".pyx", ".rs", ".f90")
_HEADERS = (".h", ".hpp", ".cuh", ".pxd")
_BUILD_FILES = ("__init__.py", "setup.py", "setup.cfg", "pyproject.toml", "MANIFEST.in")


@dataclass(frozen=True)
class BuildSystem:
    """The `build-system` table of pyproject.toml. The defaults are pip's."""

    requires: tuple[str, ...] = ("setuptools>=40.8",)
    backend: str = "setuptools.build_meta:__legacy__"
    backend_path: tuple[str, ...] = ()


class Source:
    """A snapshot of the files that a build may read. Each is stamped once, when first asked for."""

    def __init__(self, name: str, root: Path, folder: Path, files: Mapping[str, Path]) -> None:
        """`files` has paths from `root`, which is `folder` or the repository around it."""
        self.name, self.root, self.folder, self.files = name, root, folder, files
        self._stamps: dict[str, str] = {}

    @classmethod
    def of_project(cls, folder: Path) -> "Source":
        """Return a folder of the user's, without what their own builds have left in it."""
        root = repository_around(folder) or folder
        project = Project(root, brought=[str(folder / name) for name in _BUILD_FILES])
        if str(folder) not in project.listing.folders:
            root, project = folder, Project(folder)
        left = [*folder.glob("build/lib*"), *folder.glob("build/temp.*")]
        left += [*folder.glob("build/bdist.*"), *folder.glob("_skbuild")]
        left += [path.parent for path in folder.glob("*/CMakeCache.txt")]
        starts = tuple(f"{path}/" for path in left)
        files = {
            name.removeprefix(f"{root}/"): path
            for name, path in project.listed_copy.files.items()
            if not name.startswith(starts) and ".egg-info/" not in name
        }
        return cls(folder.name, root, folder, files)

    def stamp(self, name: str) -> str:
        if name not in self._stamps:
            self._stamps[name] = file_stamp(self.files[name]) if name in self.files else "absent"
        return self._stamps[name]

    def digest_of(self, names: Iterable[str]) -> str:
        return digest({name: self.stamp(name) for name in names})

    def state(self, inputs: Iterable[str]) -> str:
        """Return a digest of the files that a build read, and of the names that it may look for."""
        inputs = list(inputs)
        kinds = set(map(_kind, inputs))
        names = [
            name
            for name, path in self.files.items()
            if name.endswith((*_COMPILED, *_HEADERS, *_BUILD_FILES))
            or (_kind(name) in kinds and not is_report(path))
        ]
        return digest(self.digest_of(inputs), sorted(names))

    def has(self, *suffixes: str) -> bool:
        return any(name.endswith(suffixes) for name in self.files)

    @property
    def may_compile(self) -> bool:
        return self.has(*_COMPILED)

    @cached_property
    def _pyproject(self) -> dict[str, Any]:
        try:
            return toml_tables(self.folder / "pyproject.toml")
        except InputError as error:
            raise BuildError(error.message) from None

    @property
    def build_system(self) -> BuildSystem:
        table, default = self._pyproject.get("build-system", {}), BuildSystem()
        return BuildSystem(
            tuple(table.get("requires", default.requires)),
            table.get("build-backend", default.backend),
            tuple(table.get("backend-path", ())),
        )

    @property
    def requires_python(self) -> str:
        return str(self._pyproject.get("project", {}).get("requires-python", ""))

    @cached_property
    def git_version(self) -> str:
        """Return the version that setuptools-scm would take from git, or "" outside git."""
        if not (self.root / ".git").exists():
            return ""
        command = ["git", "-C", str(self.root), "describe", "--tags", "--long", "--always"]
        try:
            described = run_program([*command, "--match", "*[0-9]*"], "", Cancel()).strip()
        except BuildError:
            return "0.1.dev0"
        return version_from(described)


def version_from(described: str) -> str:
    """Return `1.3.dev4+gabc` for `v1.2-4-gabc`, which `git describe --long` prints."""
    with suppress(ValueError, InvalidVersion):
        tag, distance, commit = described.rsplit("-", 2)
        tagged = Version(tag.rpartition("/")[2].lstrip("abcdefghijklmnopqrstuvwxyzV_-"))
        if distance == "0":
            return str(tagged)
        *first, last = tagged.release
        following = ".".join(map(str, [*first, last if tagged.is_prerelease else last + 1]))
        return f"{following}.dev{distance}+{commit}"
    return f"0.1.dev1+g{described[-7:]}"


def _kind(name: str) -> tuple[str, str]:
    return os.path.dirname(name), os.path.splitext(name)[1]
