"""A script's command line, in which `{name}` stands for a parameter's value."""

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from torch_matrix.model.result import Scalar, show_scalar

_PLACE = re.compile(r"\{(\{[A-Za-z_][\w.-]*\})\}|\{([A-Za-z_][\w.-]*)\}")


def as_words(value: Any) -> Any:
    """One string is split as a shell splits it, and nothing in it is expanded."""
    if not isinstance(value, str):
        return value
    try:
        return shlex.split(value)
    except ValueError as error:
        raise ValueError(f"{str(error).lower()}\nWrite the arguments as a list.") from None


def parameters_in(words: Sequence[str]) -> list[str]:
    return [name for word in words for _, name in _PLACE.findall(word) if name]


def filled(words: Sequence[str], params: Mapping[str, Scalar]) -> list[str]:
    """`{{name}}` gives `{name}`. Other braces, as those of JSON, stay."""
    return [_PLACE.sub(lambda m: m[1] or show_scalar(params[m[2]]), word) for word in words]
