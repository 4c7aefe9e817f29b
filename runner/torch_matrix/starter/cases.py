"""Finds what to run in a project: its tests, or else a script with a usual name."""

import os
from pathlib import Path

from torch_matrix.project.listing import list_project
from torch_matrix.spec.declared.pytest_plugins import pytest_settings
from torch_matrix.spec.outline import is_named_as_tests

_SCRIPTS = ("repro.py", "train.py", "main.py")
_MOST_TEST_PATHS = 4


def paths_of_tests(folder: Path) -> list[str] | None:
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


def usual_script(folder: Path) -> str:
    return next((name for name in _SCRIPTS if (folder / name).is_file()), "")
