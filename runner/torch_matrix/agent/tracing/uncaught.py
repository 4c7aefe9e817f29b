"""Reads from an error's traceback which use of torch raised it, where no wrapper saw it.

That is so for the parts of torch that compute nothing themselves, such as `torch.load` or a
distribution's checks, and for a name or an argument that a release does not have.
"""

import inspect
import linecache
import re
import traceback
from contextlib import suppress
from typing import Any, Iterator, List, NamedTuple, Optional

from . import tensors
from .watcher import AGENT, TORCH

_MISSING = (
    r"module '(?P<owner>torch(?:\.[\w.]+)?)' has no attribute '(?P<name>\w+)'",
    r"'(?P<owner>Tensor)' object has no attribute '(?P<name>\w+)'",
    r"No module named '(?P<owner>torch)\.(?P<name>[\w.]+)'",
    r"cannot import name '(?P<name>\w+)' from '(?P<owner>torch(?:\.[\w.]+)?)'",
)
_WRONG_ARGUMENTS = re.compile(r"([\w.]+)\(\) (?:got|missing|takes) ")


class Use(NamedTuple):
    name: str
    #: The frames outside torch, each with its line; the one that uses torch comes last.
    callers: List[Any]
    #: What the frames inside torch hold.
    tensors: List[Any]


def failed_use(error: BaseException) -> Optional[Use]:
    """Return the use of torch that raised an error, or None if other code raised it."""
    if "Traceback (most recent call last)" in str(error):
        return None  # torch only hands on the error of a worker.
    callers: List[Any] = []
    within: List[Any] = []
    for frame, line in traceback.walk_tb(error.__traceback__):
        file = frame.f_code.co_filename
        if file.startswith(TORCH):
            within.append(frame)
        elif not file.startswith((AGENT, "<frozen")):
            callers.append((frame, line))
            within = []
    if not callers:
        return None
    wrong_call = _WRONG_ARGUMENTS.match(str(error))
    if wrong_call and isinstance(error, TypeError):
        name = _torch_function(wrong_call.group(1), *callers[-1])
    else:
        name = _missing_name(error) or (_name_of(within[0]) if within else "")
    held = [value for frame in within for value in frame.f_locals.values()]
    return Use(name, callers, [v for v in held if tensors.is_plain(v)]) if name else None


def _missing_name(error: BaseException) -> str:
    """Return the name in torch that the error says does not exist, or ""."""
    if isinstance(error, (AttributeError, ImportError)):
        for pattern in _MISSING:
            found = re.match(pattern, str(error))
            if found:
                return f"{found['owner']}.{found['name']}"
    return ""


def _name_of(frame: Any) -> str:
    """Return the name of the function that a frame of torch's runs, as a script would call it."""
    name = frame.f_code.co_name
    if name == "__getattr__" or name.endswith("_call_impl"):
        return ""  # A module of the user's lacks an attribute, or its `forward`.
    if "self" not in frame.f_locals:
        return str(name)
    owner = type(frame.f_locals["self"]).__name__
    return owner if name == "__init__" else f"{owner}.{name}"


def _torch_function(name: str, frame: Any, line: int) -> str:
    """Return the function or class of torch's, called on this line, that `name` refers to."""
    named = []
    for function in _called_on(frame, line):
        runs = function.__init__ if inspect.isclass(function) else function
        if f".{getattr(runs, '__qualname__', '')}".endswith(f".{name}"):
            named.append(function)
    # Before Python 3.10 the error names no class, so it may fit two calls on one line.
    if len(named) == 1 and str(named[0].__module__).partition(".")[0] == "torch":
        return str(named[0].__name__)
    return ""


def _called_on(frame: Any, line: int) -> Iterator[Any]:
    """Yield what the dotted names that are called on a line stand for."""
    code = linecache.getline(frame.f_code.co_filename, line)
    for name in set(re.findall(r"(?<![\w.])([A-Za-z_][\w.]*)\(", code)):
        with suppress(Exception):
            yield eval(name, frame.f_globals, frame.f_locals)
