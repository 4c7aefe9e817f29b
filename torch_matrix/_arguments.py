"""Turns keyword arguments, as Python callers write them, into what the runner takes."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from runner.errors import InputError

PathText = str | os.PathLike[str]
Isolation = Literal["auto", "fresh"]


def as_path(path: PathText | None) -> Path | None:
    return None if path is None else Path(path)


def as_list(values: PathText | Iterable[PathText] | None) -> list[str]:
    """Take one value or several, as a flag that may be repeated does."""
    if isinstance(values, str | os.PathLike):
        return [os.fspath(values)]
    return [os.fspath(value) for value in values or ()]


def is_fresh(isolation: Isolation) -> bool:
    if isolation not in ("auto", "fresh"):
        raise InputError(f"isolation cannot be {isolation!r}", "It is auto or fresh.")
    return isolation == "fresh"
