"""Reads a project's folder: its package, its lists, its tests' needs and its own environments."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from packaging.utils import canonicalize_name

from torch_matrix.errors import CancelledError, InputError, MatrixError
from torch_matrix.spec.declared.dockerfile import read_dockerfile
from torch_matrix.spec.declared.files import TEST_NAMES, find_files
from torch_matrix.spec.declared.formats import (
    chosen_python,
    naming_mistakes,
    read_environment_file,
    read_packages,
    split_extras,
)
from torch_matrix.spec.declared.lookups import Lookups
from torch_matrix.spec.declared.pixi import pixi_choices, pixi_tables
from torch_matrix.spec.declared.places import line_of_python, place_of
from torch_matrix.spec.declared.pyproject import extras_in, groups_in, is_dynamic, lists_needs
from torch_matrix.spec.declared.pytest_plugins import plugins_for, pytest_settings
from torch_matrix.spec.declared.records import Declared, Dependency, Metadata, OwnEnvironment
from torch_matrix.spec.declared.requirements import Requirements
from torch_matrix.spec.declared.setup_files import setup_cfg_metadata
from torch_matrix.spec.declared.tox import Tox, tox_settings
from torch_matrix.spec.document import LARGEST_LOCK, read_text, table_at, toml_tables
from torch_matrix.util.text import one_line
from torch_matrix.util.versions import package_name

#: These also hold linters and the like, so they serve only tests that have no list of their own.
_DEV_NAMES = ("dev", "develop", "development", "devel", "ci")
_RUNTIME_NAMES = ("", "base", "main", "runtime", "common", "core", "prod")
_TORCH_EXTRAS = ("torch", "pytorch")
_LOCKS = ("uv.lock", "pylock.toml", "poetry.lock", "Pipfile.lock")
_NOT_NEEDED = "the project and its tests have other lists"
#: Files that say what to install in ways that are not read.
_UNREAD = {
    "noxfile.py": "only nox can run it",
    "pixi.lock": "pixi's manifest is solved anew",
    "pdm.lock": "`pdm export -f pylock` writes a lock that is read",
    "conda-lock.yml": "its sources are solved anew",
}


def read_project(
    folder: Path,
    command: Sequence[str] = (),
    lookups: Lookups | None = None,
    with_tests: bool = True,
) -> Declared:
    """Return what the project in a folder needs in order to run `command`.

    Only `lookups` runs any of the project's code, and nothing is written into the folder.
    """
    reader = _Reader(Path(os.path.abspath(folder)), lookups or Lookups())
    reader.read_package()
    reader.read_runtime_list()
    if with_tests:
        reader.read_test_needs(command)
    reader.read_environments()
    reader.list_unread()
    return reader.found


class _Reader:
    """Fills in a `Declared`, one step after the other."""

    def __init__(self, folder: Path, lookups: Lookups) -> None:
        self.folder, self.lookups = folder, lookups
        self.found = Declared(folder, chosen_python=chosen_python(folder))
        self.files = find_files(folder)
        self.tables = toml_tables(folder / "pyproject.toml")
        #: The file that states the package's dependencies, and what setuptools adds to them.
        self.package_file = ""
        self.metadata = Metadata()
        #: The extras and groups that were chosen for the tests.
        self.test_names: list[str] = []

    def read_package(self) -> None:
        found = self.found
        found.is_package = self._is_package()
        extras: list[str] = []
        if found.is_package and is_dynamic(self.tables, self.folder) and self._ask_backend():
            self.package_file = "setup.py" if self._has("setup.py") else "pyproject.toml"
            extras = list(self.metadata.extras)
        elif lists_needs(self.tables):
            self.package_file, extras = "pyproject.toml", sorted(extras_in(self.tables))
        elif (cfg := setup_cfg_metadata(self.folder / "setup.cfg")).dependencies or cfg.extras:
            self.package_file, self.metadata, extras = "setup.cfg", cfg, list(cfg.extras)
        else:
            return
        named = table_at(self.tables, "project") or table_at(self.tables, "tool", "poetry")
        found.name = self.metadata.name or str(named.get("name", ""))
        found.dependencies = self._read(self.package_file)
        for name in extras:
            with suppress(InputError):  # The build will say so, if the extra is ever installed.
                found.extras[name] = self._beyond_runtime(
                    self._list(f"{self.package_file}[{name}]")
                )
        if "torch" not in {one.name for one in found.dependencies}:
            for name in _TORCH_EXTRAS:
                if name in found.extras:
                    found.dependencies += found.extras[name]
                    self._choose_extra(name)

    def read_runtime_list(self) -> None:
        """Find what the project needs to run, where installing it does not bring that."""
        found = self.found
        # A setup.py that imports the package needs its dependencies before it can name them.
        if found.dependencies and (not found.is_package or self.metadata.imports):
            found.requirements.append(self.package_file)
        has_list = any(one.name != "torch" for one in found.dependencies)
        if has_list or (found.dependencies and found.is_package):
            return
        if name := self._runtime_list():
            found.dependencies += self._read(name)
            found.requirements.append(name)

    def read_test_needs(self, command: Sequence[str]) -> None:
        """Take every list that is named for tests. Without one, take the next best."""
        found, words = self.found, " ".join(command).split()
        runs_tests = bool({"pytest", "py.test", "unittest"}.intersection(words))
        tox_file, tox = self._tox()
        found.tested_torches = tox.torches
        for name in TEST_NAMES:
            self._add_named(name)
        has_list = bool(self.test_names)
        for name in tox.extras:
            self._add_named(name)
        if not runs_tests:
            return
        if tox.deps and tox_file == "pyproject.toml" and not has_list:
            self._add_packages([text for text in tox.deps if text[:1].isalnum()], tox_file)
        elif tox.deps and not has_list:
            self._add_list(tox_file)
        self._add_packages(self.metadata.tests_require, self.package_file)
        only_runners = all(one.name.startswith("pytest") for one in found.test_dependencies)
        if not has_list and only_runners:
            has_list = any(self._add_named(name) for name in _DEV_NAMES)
            if not has_list and (name := self._runtime_list()) and name not in found.requirements:
                self._add_list(name)
        settings_file = pytest_settings(self.folder)[0]
        self._add_packages(plugins_for(self.folder, command), settings_file or "the command")

    def read_environments(self) -> None:
        found, folder = self.found, self.folder
        for name in self.files.dockerfiles[:1]:
            self._add_environment("dockerfile", name)
        pixi = [n for n in ("pixi.toml", "pyproject.toml") if pixi_tables(folder / n)]
        for name in pixi[:1]:
            choices = pixi_choices(pixi_tables(folder / name))
            chosen = [one for one in TEST_NAMES if one in choices][:1]
            self._add_environment("conda", _with_extras(name, chosen))
        for name in [] if pixi else self.files.conda[:1]:
            self._add_environment("conda", name)
        for name in filter(self._has, _LOCKS):
            # With the extras and groups of the tests, so that their packages are the locked ones.
            chosen = [] if name == "pylock.toml" else self._locked_names(name)
            self._add_environment("lock", _with_extras(name, chosen))
        if found.chosen_python and self._has(".python-version"):
            self._mark_read(".python-version")

    def list_unread(self) -> None:
        files, found = self.files, self.found
        others = dict.fromkeys([*files.lists.values(), "Pipfile"], _NOT_NEEDED)
        others["setup.py"] = "only a build needs it"
        others |= dict.fromkeys(["tox.ini", "tox.toml"], "it adds nothing for this command")
        others |= dict.fromkeys(
            [*files.conda, *files.dockerfiles], "name it under `from` to use it"
        )
        for name, why in (others | _UNREAD).items():
            if self._has(name) and name not in found.read:
                found.unread.setdefault(name, why)

    def _has(self, name: str) -> bool:
        return (self.folder / name).is_file()

    def _is_package(self) -> bool:
        tool = table_at(self.tables, "tool")
        if False in (
            table_at(tool, "uv").get("package"),
            table_at(tool, "poetry").get("package-mode"),
        ):
            return False
        if "build-system" in self.tables or self._has("setup.py"):
            return True
        # uv installs no project without a build system, so such a one may never have been built.
        lock = read_text(self.folder / "uv.lock", LARGEST_LOCK) if self._has("uv.lock") else ""
        return "project" in self.tables and 'virtual = "."' not in lock

    def _ask_backend(self) -> bool:
        try:
            self.metadata = self.lookups.metadata(self.folder)
        except CancelledError:
            raise
        except MatrixError as error:
            name = "setup.py" if self._has("setup.py") else "pyproject.toml"
            self.found.unread[name] = one_line(error.message, 300)
            return False
        cfg = self.folder / "setup.cfg"
        if cfg.is_file() and "[options" in cfg.read_text("utf-8", "replace"):
            self._mark_read("setup.cfg")
        return True

    def _runtime_list(self) -> str:
        names = [self.files.lists[name] for name in _RUNTIME_NAMES if name in self.files.lists]
        return next(filter(self._has, [*names, "Pipfile"]), "")

    def _tox(self) -> tuple[str, Tox]:
        for name in ("tox.ini", "pyproject.toml", "tox.toml"):
            with naming_mistakes(self.folder / name):
                settings = tox_settings(self.folder / name)
            if settings.extras or settings.torches:
                self._mark_read(name)
            if settings != Tox():
                return name, settings
        return "", Tox()

    def _add_named(self, name: str) -> bool:
        """Add the extra, the group and the file of this name. Return whether there is any."""
        found, lists = self.found, []
        if name in (*self.test_names, *found.chosen_extras):
            return True
        if name in found.extras:
            found.test_dependencies += found.extras[name]
            self._choose_extra(name)
        elif name in groups_in(self.tables):
            lists.append(f"pyproject.toml[{name}]")
        if name in self.files.lists:
            lists.append(self.files.lists[name])
        if name == "dev" and toml_tables(self.folder / "Pipfile").get("dev-packages"):
            lists.append("Pipfile[dev]")
        for text in lists:
            self._add_list(text)
        if is_known := bool(lists) or name in found.extras:
            self.test_names.append(name)
        return is_known

    def _choose_extra(self, name: str) -> None:
        if self.found.is_package:
            self.found.chosen_extras.append(name)
        else:
            self.found.requirements.append(f"{self.package_file}[{name}]")

    def _add_list(self, text: str) -> None:
        listed = self._beyond_runtime(self._read(text))
        self.found.test_dependencies += listed
        self.found.requirements.append(text)

    def _add_packages(self, texts: Sequence[str], file: str) -> None:
        """Add requirements that no key can name by their file, unless the project has them."""
        found, checked = self.found, Requirements()
        for text in texts:
            checked.add(text, file)
        for text in checked.packages:
            known = {one.name for one in (*found.dependencies, *found.test_dependencies)}
            if package_name(text) not in {*known, "torch"}:
                found.packages.append(text)
                found.test_dependencies.append(Dependency(text, file))
                self._mark_read(file)

    def _beyond_runtime(self, listed: list[Dependency]) -> list[Dependency]:
        runtime = {one.requirement for one in self.found.dependencies}
        return [one for one in listed if one.requirement not in runtime]

    def _read(self, text: str) -> list[Dependency]:
        """Return the dependencies in a list that is needed, and keep what is wrong with it."""
        name = split_extras(text)[0]
        try:
            listed = self._list(text, is_used=True)
        except InputError as error:
            self.found.errors.append(error)
            self.found.unread[name] = one_line(error.message, 300)
            return []
        return listed

    def _list(self, text: str, is_used: bool = False) -> list[Dependency]:
        name, extras = split_extras(text)
        path, listed, found = self.folder / name, Requirements(), self.found
        read_packages(path, extras, listed, self.lookups)
        # A setup.py often takes its list from one of these.
        others = [self.folder / other for other in ("setup.cfg", *self.files.lists.values())]
        paths = [path, *others] if name == "setup.py" else [path]
        dependencies = []
        for requirement in dict.fromkeys(listed.packages):
            file, line = listed.lines.get(requirement) or place_of(requirement, paths)
            dependencies.append(Dependency(requirement, os.path.relpath(file, self.folder), line))
        if is_used:
            included = [os.path.relpath(file, self.folder) for file in listed.files]
            for file_name in (name, *included, *(one.file for one in dependencies)):
                self._mark_read(file_name)
            for extra in map(canonicalize_name, listed.own_extras):
                if extra in found.extras and extra not in found.chosen_extras:
                    found.test_dependencies += found.extras[extra]
                    self._choose_extra(extra)
            found.chosen_python = found.chosen_python or listed.chosen_python
            if listed.python and not found.python:
                file = next(filter(line_of_python, paths), path)
                found.python, found.python_file = listed.python, file.name
                found.python_line = line_of_python(file)
        return dependencies

    def _mark_read(self, name: str) -> None:
        if name not in self.found.read and name not in self.found.unread and self._has(name):
            self.found.read.append(name)

    def _locked_names(self, lock: str) -> list[str]:
        if lock == "Pipfile.lock":
            return ["dev"] if "Pipfile[dev]" in self.found.requirements else []
        known = extras_in(self.tables) | groups_in(self.tables, of_locks=True)
        names = dict.fromkeys([*self.found.chosen_extras, *self.test_names])
        return [name for name in names if name in known]

    def _add_environment(self, kind: str, text: str) -> None:
        """Add a file that describes an environment with torch, or say why it is of no use."""
        name, extras = split_extras(text)
        try:
            listed = read_environment_file(self.folder / name, extras, self.lookups).requirements
        except InputError as error:
            self.found.unread[name] = one_line(error.message, 300)
            return
        if kind == "lock" and "torch" not in map(package_name, listed.locked + listed.constraints):
            self.found.unread[name] = "it has no torch"
            return
        self._mark_read(name)
        own = self._dockerfile(name) if kind == "dockerfile" else OwnEnvironment(kind, text)
        self.found.environments.append(own)

    def _dockerfile(self, name: str) -> OwnEnvironment:
        path = self.folder / name
        dockerfile = read_dockerfile(path)
        context = dockerfile.context_within(path, self.folder)
        given = "" if context == path.parent else os.path.relpath(context, self.folder)
        return OwnEnvironment("dockerfile", name, given, dockerfile.better_target())


def _with_extras(name: str, extras: Sequence[str]) -> str:
    return f"{name}[{','.join(extras)}]" if extras else name
