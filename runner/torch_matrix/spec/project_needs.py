"""Finds what a project that has no matrix file needs installed."""

import configparser
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch_matrix.spec.document import read_text, table_at, toml_tables
from torch_matrix.spec.pyproject import extras_in, groups_in

_TEST_NAMES = ("test", "tests", "testing", "unittest", "unit-tests", "pytest")
_DEV_NAMES = ("dev", "develop", "development", "ci")
_RUNTIME_NAMES = ("", "base", "main", "runtime", "common", "core", "prod")
_SAYS_REQUIREMENTS = frozenset({"requirements", "requirement", "requires", "reqs"})


@dataclass(frozen=True)
class ProjectNeeds:
    """What a project needs, as values for the keys of a matrix file."""

    #: For `install`; "" if the project is no package.
    install: str = ""
    #: For `requirements`: what a project that is no package needs to run, and what tests add.
    to_run: str = ""
    to_test: str = ""

    def as_keys(self) -> dict[str, Any]:
        files = [name for name in (self.to_run, self.to_test) if name]
        keys = {"install": self.install, "requirements": files}
        return {key: value for key, value in keys.items() if value}


def project_needs(folder: Path, runs_tests: bool) -> ProjectNeeds:
    """Look for the project's package or requirements, and for what its tests need besides.

    Lists named `dev` also hold linters and the like, so they serve only tests that have no other.
    """
    tables = toml_tables(folder / "pyproject.toml")
    is_package = _is_package(folder, tables)
    files = _requirements_files(folder)
    install = "." if is_package else ""
    to_run = "" if is_package else _runtime_list(tables, files)
    extras = extras_in(tables) | set(_setup_cfg_extras(folder))
    for name in (*_TEST_NAMES, *_DEV_NAMES) if runs_tests else _TEST_NAMES:
        if name in extras and is_package:
            return ProjectNeeds(f".[{name}]")
        if name in extras_in(tables) | groups_in(tables) and _is_static(tables):
            return ProjectNeeds(install, to_run, f"pyproject.toml[{name}]")
        if name in files:
            return ProjectNeeds(install, to_run, files[name])
    return ProjectNeeds(install, to_run)


def _requirements_files(folder: Path) -> dict[str, str]:
    """Return the files of requirements by what they are for, such as `tests`; the plain one is "".

    `requirements/_tests.txt`, `tests/requirements.txt` and `tests-requirements.in` are alike.
    """
    folders = ["", *sorted(_SAYS_REQUIREMENTS), *_TEST_NAMES]
    found: dict[str, str] = {}
    for suffix in ("txt", "pip", "in"):  # A compiled list goes before its source.
        for path in (
            path for name in folders for path in sorted(folder.glob(f"./{name}/*.{suffix}"))
        ):
            name = path.relative_to(folder)
            words = re.findall(r"[a-z\d]+", str(name.with_suffix("")).lower())
            if _SAYS_REQUIREMENTS.intersection(words) and path.is_file():
                purpose = [word for word in words if word not in _SAYS_REQUIREMENTS]
                is_for_tests = set(purpose) <= set(_TEST_NAMES)  # As `tests/requirements-test.txt`.
                found.setdefault("-".join(purpose[:1] if is_for_tests else purpose), str(name))
    return found


def _is_package(folder: Path, tables: dict[str, Any]) -> bool:
    if table_at(tables, "tool", "uv").get("package") is False:
        return False
    if table_at(tables, "tool", "poetry").get("package-mode") is False:
        return False
    return "project" in tables or "build-system" in tables or (folder / "setup.py").is_file()


def _runtime_list(tables: dict[str, Any], files: dict[str, str]) -> str:
    if table_at(tables, "project").get("dependencies") or _has_poetry_dependencies(tables):
        return "pyproject.toml"
    return next((files[name] for name in _RUNTIME_NAMES if name in files), "")


def _has_poetry_dependencies(tables: dict[str, Any]) -> bool:
    return bool(table_at(tables, "tool", "poetry", "dependencies"))


def _setup_cfg_extras(folder: Path) -> Collection[str]:
    config = configparser.RawConfigParser()
    try:
        if (folder / "setup.cfg").is_file():
            config.read_string(read_text(folder / "setup.cfg"))
        return config.options("options.extras_require")
    except configparser.Error:  # It has no extras, or the build will say what is wrong.
        return ()


def _is_static(tables: dict[str, Any]) -> bool:
    """Return whether the dependencies in a pyproject.toml can be read without a build."""
    if "dependencies" not in table_at(tables, "project").get("dynamic", []):
        return True
    from_file = table_at(tables, "tool", "setuptools", "dynamic", "dependencies")
    return "file" in from_file or _has_poetry_dependencies(tables)
