"""Finds what to run in a project: its tests, or else a script with a usual name."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from torch_matrix.project.listing import list_project
from torch_matrix.spec.declared import Declared, Lookups, read_project
from torch_matrix.spec.declared.pytest_plugins import pytest_settings
from torch_matrix.spec.outline import is_named_as_tests
from torch_matrix.starter.undeclared import add_what_tests_import

_SCRIPTS = ("repro.py", "train.py", "main.py")
_MOST_TEST_PATHS = 4


def is_empty(folder: Path) -> bool:
    """Return whether a folder has nothing but hidden files, such as a new repository's .git."""
    return all(path.name.startswith(".") for path in folder.glob("*"))


def read_for_command(folder: Path, command: Sequence[str], lookups: Lookups) -> Declared:
    project = read_project(folder, command, lookups)
    add_what_tests_import(project, command)
    return project


def read_for_own_cases(folder: Path, lookups: Lookups) -> Declared:
    """Read a project for which no command was given."""
    tests = _paths_of_tests(folder)
    if tests is None:
        return read_project(folder, [], lookups, with_tests=False)
    configured = pytest_settings(folder)[1].get("testpaths", [])
    tests += configured.split() if isinstance(configured, str) else map(str, configured)
    return read_for_command(folder, ["pytest", *tests], lookups)


def own_case(project: Declared) -> dict[str, str] | str:
    """Return an item of `cases`, or "" if the project has nothing that can be run unasked."""
    tests = _paths_of_tests(project.folder)
    if tests is None:
        return next((name for name in _SCRIPTS if (project.folder / name).is_file()), "")
    # `python -m` makes the folder importable, which would hide a package that was built.
    pytest = ["pytest"] if project.is_package else ["python", "-m", "pytest"]
    return {"name": "tests", "run": shlex.join([*pytest, *tests])}


def _paths_of_tests(folder: Path) -> list[str] | None:
    """Return the paths to give pytest: none where it finds them itself, and None for no tests."""
    root = str(folder.resolve())
    files = [Path(os.path.relpath(path, root)) for path in list_project(root).files]
    tops = {path.parts[0] for path in files if is_named_as_tests(path)}
    paths = sorted(top for top in tops - {"build", "cases"} if not top.startswith((".", "-")))
    if "testpaths" in pytest_settings(folder)[1]:
        return []
    if usual := [path for path in paths if path in ("tests", "test")]:
        return usual
    if not paths:
        return None
    return paths if len(paths) <= _MOST_TEST_PATHS else []
