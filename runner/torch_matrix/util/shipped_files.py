"""Finds the templates and cases that ship with the package, in a wheel or in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
_ROOT = _PACKAGE / "shipped" if (_PACKAGE / "shipped").is_dir() else _PACKAGE.parents[1]

DOCKERFILES = _ROOT / "dockerfiles"
CASES = _ROOT / "cases"
AGENT = _PACKAGE / "agent"
