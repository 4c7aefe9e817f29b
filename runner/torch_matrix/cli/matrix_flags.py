"""The flags that make or change the matrix, which `run`, `plan` and `shell` all take."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from torch_matrix.cli import options as shared

#: A keyword of `torch_matrix.run` and of `as_flags` -> its option and its default.
_FLAGS: dict[str, tuple[Any, Any]] = {
    "torch": (shared.Torches, ""),
    "cuda": (shared.Cudas, ""),
    "python": (shared.Pythons, ""),
    "backend": (shared.Backends, ""),
    "vary": (shared.Vary, None),
    "with_": (shared.With, None),
    "requirements": (shared.Requirements, None),
    "install": (shared.Install, ""),
    "timeout": (shared.Timeout, ""),
    "steps": (shared.Steps, None),
    "cuda_on_cpu": (shared.CudaOnCpu, False),
}

#: The values of those flags, by their keywords.
MatrixFlags = dict[str, Any]


def with_matrix_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the flags in place of its parameter `flags`, which gets their values."""

    @functools.wraps(command)
    def with_values(**given: Any) -> None:
        flags = {name: given.pop(name) for name in _FLAGS}
        command(flags=flags, **given)

    kind = inspect.Parameter.KEYWORD_ONLY
    added = [
        inspect.Parameter(name, kind, default=default, annotation=option)
        for name, (option, default) in _FLAGS.items()
    ]
    parameters = []
    for own in inspect.signature(command).parameters.values():
        parameters += added if own.name == "flags" else [own.replace(kind=kind)]
    with_values.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_values.__annotations__ = {one.name: one.annotation for one in parameters}
    return with_values
