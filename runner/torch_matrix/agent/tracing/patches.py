"""Puts wrappers around torch's functions and tensor methods.

torch's own ways to intercept calls exist only from 1.12, and turn fast paths off or change names
from release to release. Wrappers see what the script wrote.
"""

import copy
import ctypes
import functools
import re
import sys
import threading
import types
from contextlib import contextmanager
from typing import Any, Callable, Iterator, List, Tuple

import torch

from . import calls
from .watcher import Watcher, inside, thread

_NAMESPACES = ("nn.functional", "linalg", "fft", "special", "nn.utils.rnn")
#: These compute nothing, or return memory that was never written.
_NOT_WATCHED = re.compile(
    r"_(?!foreach)|is_|has_|get_|set_|register_|handle_|assert_|share_|pin_|record_|retain_|resize|to_dlpack"
    r"|.*(empty|storage|_dispatch|_ptr|names?_?$)|(size|dim|ndimension|numel|nelement|stride|new"
    r"|element_size|detach_?|requires_grad_|backward|as_subclass|result_type|promote_types"
    r"|can_cast|dim_order|module_load|apply_|map2?_|broadcast_shapes)$"
)
_READS = ("item", "tolist", "numpy", "__float__", "__int__", "__format__", "__repr__", "__array__")
_DUNDERS = ["__getitem__", "__setitem__", "__neg__", "__invert__", "__abs__"] + [
    f"__{prefix}{name}__" for name in calls.OPERATORS for prefix in ("", "r", "i")
]
_MISSING = object()

active: Watcher
#: Each has an owner, a name, what the owner itself held, and the wrapper.
_patches: List[Tuple[Any, str, Any, Any]] = []
_lifted = 0
_lifting = threading.RLock()


def install(watcher: Watcher) -> None:
    """Wrap torch's functions and tensor methods, whose calls then go to `watcher`."""
    global active
    active = watcher
    _patch_functions()
    _patch_methods()
    _keep_tensors_from_being_sequences()


def patch(owner: Any, name: str, wrapper: Any) -> None:
    _patches.append((owner, name, vars(owner).get(name, _MISSING), wrapper))
    setattr(owner, name, wrapper)


@contextmanager
def lifted(only: Any = None) -> Iterator[None]:
    """Take the wrappers away, or those of one namespace, for code that knows functions by `is`."""
    global _lifted
    with _lifting:
        chosen = [] if _lifted else [p for p in _patches if only is None or p[0] is only]
        _lifted += 1
        for owner, name, original, _ in reversed(chosen):  # One may lie on another.
            if original is _MISSING:
                delattr(owner, name)
            else:
                setattr(owner, name, original)
    try:
        with inside():
            yield
    finally:
        with _lifting:
            _lifted -= 1
            for owner, name, _, wrapper in chosen:
                setattr(owner, name, wrapper)
            if chosen and only is None:
                _keep_tensors_from_being_sequences()


def watched(call: calls.Call) -> Any:
    thread.is_inside = True
    try:
        return active.on_call(call)
    finally:
        thread.is_inside = False


class Function:
    """Stands for a function of torch's: it is equal to it, and is pickled by its name."""

    def __init__(self, path: str, function: Any) -> None:
        self.path, self.__wrapped__ = path, function
        self.__module__, _, self.__name__ = path.rpartition(".")
        self.__doc__ = function.__doc__

    def __call__(*args: Any, **kwargs: Any) -> Any:  # A keyword may be named `self`.
        self, args = args[0], args[1:]
        if thread.is_inside:
            return self.__wrapped__(*args, **kwargs)
        return watched(calls.Call(self.path, self.__wrapped__, args, kwargs))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.__wrapped__, name)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self.__wrapped__

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __reduce__(self) -> Any:
        if getattr(sys.modules[self.__module__], self.__name__, self) is self:
            return self.__name__
        return copy.copy, (self.__wrapped__,)  # It is lifted, so the name is the real function's.


def _patch_functions() -> None:
    operations = {*dir(torch._C._VariableFunctions), *torch.functional.__all__}
    for path in ("torch", *(f"torch.{name}" for name in _NAMESPACES)):
        namespace = sys.modules.get(path)
        for name, value in list(vars(namespace).items()) if namespace else ():
            if not isinstance(value, (types.FunctionType, types.BuiltinFunctionType)):
                continue
            is_torchs = (value.__module__ or "torch").startswith("torch")
            if (
                is_torchs
                and not _NOT_WATCHED.match(name)
                and (path != "torch" or name in operations)
            ):
                patch(namespace, name, Function(f"{path}.{name}", value))
    # Recurrent modules call their kernels through a namespace of their own.
    kernels = torch.nn.modules.rnn._VF
    for name in ("lstm", "gru", "lstm_cell", "gru_cell"):
        patch(kernels, name, Function(f"torch.{name}", getattr(kernels, name)))


def method(kind: Any, name: str, function: Any) -> Callable[..., Any]:
    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if thread.is_inside:
            return function(*args, **kwargs)
        return watched(kind(name, function, args, kwargs))

    return wrapper


def _patch_methods() -> None:
    names = [name for name in dir(torch.Tensor) if not _NOT_WATCHED.match(name)]
    for name in dict.fromkeys([*names, *_DUNDERS, *_READS]):
        function = getattr(torch.Tensor, name, None)
        if callable(function):
            kind = calls.ReadCall if name in _READS else calls.MethodCall
            patch(torch.Tensor, name, method(kind, name, function))


def _keep_tensors_from_being_sequences() -> None:
    """Clear the slots that Python fills for a class with `__getitem__`.

    With them, `torch.tensor([loss])` and NumPy take a tensor of no dimensions for a sequence.
    """
    word, classes = ctypes.sizeof(ctypes.c_void_p), [torch.Tensor]
    for kind in classes:
        classes += kind.__subclasses__()
        table = ctypes.c_void_p.from_address(id(kind) + 13 * word).value  # tp_as_sequence
        for slot in (3, 5) if table else ():  # sq_item and sq_ass_item
            ctypes.c_void_p.from_address((table or 0) + slot * word).value = None
