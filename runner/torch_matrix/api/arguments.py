"""Turns keyword arguments, as Python callers write them, into what the runner takes."""

import os
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from torch_matrix.errors import InputError
from torch_matrix.util.versions import split_values

if TYPE_CHECKING:
    from torch_matrix.spec.flags import Flags

PathText = str | os.PathLike[str]
Values = str | Iterable[str] | None
Paths = PathText | Iterable[PathText] | None
Axes = Mapping[str, Values] | Values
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


def as_values(values: PathText | Values) -> list[str]:
    """Take `"2.2.2,2.6.0"` or `["2.2.2", "2.6.0"]`."""
    return [part for value in as_list(values) for part in split_values(value)]


def as_flags(
    command: Values,
    with_: Values,
    requirements: Paths,
    install: str,
    timeout: str | float,
    torch: Values = None,
    cuda: Values = None,
    python: PathText | Values = None,
    backend: Values = None,
    vary: Axes = None,
    steps: int | None = None,
    cuda_on_cpu: bool = False,
) -> "Flags":
    """Gather the keywords that stand for keys of a matrix file."""
    from torch_matrix.spec.flags import Flags  # It loads pydantic, which `check` does not wait for.

    if isinstance(vary, Mapping):
        vary = [f"{name}={','.join(as_list(versions))}" for name, versions in vary.items()]
    try:
        words = shlex.split(command) if isinstance(command, str) else as_list(command)
    except ValueError as error:
        raise InputError(f"the command: {error}", "Give it as a list of words.") from None
    return Flags(
        command=words,
        torch=as_values(torch),
        cuda=as_values(cuda),
        python=as_values(python),
        backend=as_values(backend),
        packages=as_list(with_),
        vary=as_list(vary),
        requirements=as_list(requirements),
        install=install,
        timeout=str(timeout),
        steps=steps,
        cuda_on_cpu=cuda_on_cpu,
    )
