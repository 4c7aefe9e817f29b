"""Finds what a project that has no matrix file needs installed."""

import sys
from pathlib import Path
from typing import Any

from runner.errors import InputError
from runner.spec.document import read_text

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_TEST_NAMES = ("test", "tests", "testing")


def project_needs(folder: Path) -> dict[str, Any]:
    """Return the keys of a matrix file that install the project, or else its requirements."""
    path = folder / "pyproject.toml"
    try:
        tables = tomllib.loads(read_text(path)) if path.is_file() else {}
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    if "project" in tables or "build-system" in tables or (folder / "setup.py").is_file():
        extras = tables.get("project", {}).get("optional-dependencies", {})
        wanted = [name for name in _TEST_NAMES if name in extras]
        return {"install": f".[{wanted[0]}]" if wanted else "."}
    return {"requirements": "requirements.txt"} if (folder / "requirements.txt").is_file() else {}
