"""Watches torch's own modules as whole calls, and knows which of the user's is running."""

import functools
import re
import sys
import weakref
from contextlib import suppress
from typing import Any, Set

import torch

from . import calls
from .calls import MADE
from .patches import Function, lifted, patch, watched
from .source import NoSourceError, SourceWriter
from .watcher import inside, plain_path, thread

#: The file and the line that constructed each of torch's own modules.
MADE_AT: Any = weakref.WeakKeyDictionary()
#: torch's modules that were altered after they were constructed.
_edited: Any = weakref.WeakSet()
#: The classes whose instances are replayed as a whole.
_module_classes: Set[Any] = set()


class _Arguments(SourceWriter):
    """A constructor's arguments may be torch's functions and modules, but no tensors."""

    def of(self, value: Any) -> str:
        if isinstance(value, Function):
            return value.path
        if isinstance(value, torch.nn.Module) and _is_as_made(value):
            return str(MADE[value])
        if isinstance(value, torch.Tensor):
            raise NoSourceError
        return super().of(value)


def remember_construction(kind: Any, path: str, first: str = "") -> None:
    """Keep the source that makes each instance. `{}` stands for the argument named `first`."""
    construct = kind.__init__

    @functools.wraps(construct)
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        if thread.is_inside or type(self) is not kind:
            construct(self, *args, **kwargs)
            return
        with inside(), suppress(NoSourceError):
            named = {key: value for key, value in kwargs.items() if key != first}
            rest = _Arguments().arguments(args[1:] if first else args, named)
            MADE[self] = f"{path}({', '.join(filter(None, ['{}' if first else '', rest]))})"
            MADE_AT[self] = plain_path(sys._getframe(1)), sys._getframe(1).f_lineno
        # A transformer takes its fast path only if its activation `is` one of torch's own.
        with lifted(only=torch.nn.functional):
            construct(self, *map(_unwrapped, args), **{k: _unwrapped(v) for k, v in kwargs.items()})

    kind.__init__ = __init__


def _unwrapped(value: Any) -> Any:
    return value.__wrapped__ if type(value) is Function else value


def _is_as_made(module: Any) -> bool:
    """Whether the source that made a module still describes it."""
    if type(module) not in _module_classes or module not in MADE:
        return False
    return not any(
        part._forward_hooks
        or part._forward_pre_hooks
        or part._backward_hooks
        or not type(part).__module__.startswith("torch.nn.")
        or part in _edited
        for part in (module.modules() if module._modules else (module,))
    )


def install() -> None:
    module_class = torch.nn.Module
    for name, kind in vars(torch.nn).items():
        is_module = isinstance(kind, type) and issubclass(kind, module_class)
        if is_module and not re.search(r"\.(container|module|parallel)\b", kind.__module__):
            _module_classes.add(kind)
            remember_construction(kind, f"torch.nn.{name}")
    call, assign = module_class.__call__, module_class.__setattr__

    def __call__(*given: Any, **kwargs: Any) -> Any:
        module, args = given[0], given[1:]
        if thread.is_inside:
            return call(module, *args, **kwargs)
        thread.modules.append(module)
        try:
            if _is_as_made(module):
                return watched(calls.ModuleCall(call, module, args, kwargs))
            if isinstance(module, getattr(torch.jit, "ScriptModule", ())):
                name = f"scripted {getattr(module, 'original_name', 'module')}"
                return watched(calls.HiddenCall(name, call, (module, *args), kwargs))
            return call(module, *args, **kwargs)
        finally:
            thread.modules.pop()

    def __setattr__(module: Any, name: str, value: Any) -> None:
        is_state = name == "training" or name[0] == "_" or isinstance(value, torch.Tensor)
        if not thread.is_inside and not is_state and type(module) in _module_classes:
            _edited.add(module)
        assign(module, name, value)

    patch(module_class, "__call__", __call__)
    patch(module_class, "__setattr__", __setattr__)
    patch(torch, "save", _saving(torch.save))


def _saving(plain: Any) -> Any:
    """A transformer holds its real activation, which pickle must find under its name."""

    @functools.wraps(plain)
    def save(*args: Any, **kwargs: Any) -> Any:
        with lifted(only=torch.nn.functional):
            return plain(*args, **kwargs)

    return save
