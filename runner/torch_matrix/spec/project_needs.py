"""Finds what a project that has no matrix file needs installed."""

import configparser
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch_matrix.errors import InputError
from torch_matrix.spec.document import read_text

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_TEST_NAMES = ("test", "tests", "testing")
_FILES = (
    "requirements-{}.txt", "requirements_{}.txt", "{}-requirements.txt", "{}_requirements.txt",
    "requirements/{}.txt", "{}/requirements.txt",
)  # fmt: skip


@dataclass(frozen=True)
class Needs:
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


def project_needs(folder: Path, runs_tests: bool) -> Needs:
    """Look for the project's package or requirements, and for what its tests need besides.

    Lists named `dev` also hold linters and the like, so they serve only tests that have no other.
    """
    tables = toml_tables(folder / "pyproject.toml")
    is_package = _is_package(folder, tables)
    install = "." if is_package else ""
    to_run = "" if is_package else _runtime_list(folder, tables)
    for name in (*_TEST_NAMES, "dev") if runs_tests else _TEST_NAMES:
        is_extra = name in _extras(folder, tables)
        if is_extra and is_package:
            return Needs(f".[{name}]")
        if (is_extra or name in tables.get("dependency-groups", {})) and _is_static(tables):
            return Needs(install, to_run, f"pyproject.toml[{name}]")
        for file in (pattern.format(name) for pattern in _FILES):
            if (folder / file).is_file():
                return Needs(install, to_run, file)
    return Needs(install, to_run)


def toml_tables(path: Path) -> dict[str, Any]:
    """Return the contents of a TOML file, and nothing if there is no such file."""
    try:
        return tomllib.loads(path.read_text("utf-8-sig", "replace")) if path.is_file() else {}
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def table_at(tables: dict[str, Any], *keys: str) -> dict[str, Any]:
    """Return a nested table, and an empty one where it is missing or is no table."""
    for key in keys:
        inner = tables.get(key)
        tables = inner if isinstance(inner, dict) else {}
    return tables


def _is_package(folder: Path, tables: dict[str, Any]) -> bool:
    if table_at(tables, "tool", "uv").get("package") is False:
        return False
    if table_at(tables, "tool", "poetry").get("package-mode") is False:
        return False
    return "project" in tables or "build-system" in tables or (folder / "setup.py").is_file()


def _runtime_list(folder: Path, tables: dict[str, Any]) -> str:
    if table_at(tables, "project").get("dependencies"):
        return "pyproject.toml"
    return "requirements.txt" if (folder / "requirements.txt").is_file() else ""


def _extras(folder: Path, tables: dict[str, Any]) -> list[str]:
    names = list(table_at(tables, "project", "optional-dependencies"))
    if (folder / "setup.cfg").is_file():
        config = configparser.RawConfigParser()
        try:
            config.read_string(read_text(folder / "setup.cfg"))
            names += config.options("options.extras_require")
        except configparser.Error:  # It has no extras, or the build will say what is wrong.
            pass
    return names


def _is_static(tables: dict[str, Any]) -> bool:
    """Return whether the dependencies in a pyproject.toml can be read without a build."""
    if "dependencies" not in table_at(tables, "project").get("dynamic", []):
        return bool(tables)
    return "file" in table_at(tables, "tool", "setuptools", "dynamic", "dependencies")
