"""Lets TorchScript, torch.compile and torch's late imports find torch as it really is."""

import functools
import sys
import types
from typing import Any, Callable, List

import torch

from . import calls, patches
from .compiled import is_torchs_own
from .patch_training import optimizers
from .patches import Function, lifted, method
from .watcher import inside, thread


def install() -> None:
    for name in {"script", "trace", "trace_module"} & set(vars(torch.jit)):
        setattr(torch.jit, name, _scripting(getattr(torch.jit, name)))
    if hasattr(torch, "compile"):
        torch.compile = _compiling(torch.compile)
    importing: Any = sys.modules["_frozen_importlib"]
    load = importing._find_and_load

    def load_unwatched(name: str, *arguments: Any) -> Any:
        if not name.startswith("torch.") or name in sys.modules:
            return load(name, *arguments)
        with lifted():
            return load(name, *arguments)

    importing._find_and_load = load_unwatched


def _unwrap_in(target: Any) -> None:
    """Put the real functions back where code that is about to be compiled has kept wrappers."""
    parts = list(target.modules()) if isinstance(target, torch.nn.Module) else []
    functions = [getattr(type(part), "forward", None) for part in parts] or [target]
    namespaces: List[Any] = [*map(vars, parts), *(getattr(f, "__globals__", {}) for f in functions)]
    for namespace in namespaces:
        if not namespace.get("__name__", "").startswith("torch."):
            for name, value in list(namespace.items()):
                if type(value) is Function:
                    namespace[name] = value.__wrapped__


def _scripting(function: Any) -> Callable[..., Any]:
    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        target: Any = args[0] if args else None
        _unwrap_in(target)
        if isinstance(target, type):  # A class is resolved in the frame of whoever scripts it.
            kwargs["_frames_up"] = kwargs.get("_frames_up", 0) + 1
        is_function = isinstance(target, types.FunctionType) and not thread.is_inside
        if is_function and patches.active.is_users(target.__code__.co_filename):
            patches.active.tell_once("hidden", f"scripted {target.__name__}")
        with lifted():
            return function(*args, **kwargs)

    return wrapper


def _compiling(function: Any) -> Callable[..., Any]:
    @functools.wraps(function)
    def wrapper(model: Any = None, **kwargs: Any) -> Any:
        if model is None:
            return functools.partial(wrapper, **kwargs)
        if thread.is_inside:
            return function(model, **kwargs)
        if not kwargs.get("disable") and not is_torchs_own(sys._getframe(1)):
            patches.active.tell_once("compiled", "")
        _unwrap_in(model)
        with lifted():
            compiled = function(model, **kwargs)
        name = f"compiled {getattr(model, '__name__', type(model).__name__)}"
        if isinstance(compiled, torch.nn.Module):
            compiled.forward = _hidden(name, compiled.forward)
            return compiled
        return _hidden(name, compiled)

    return wrapper


def _versions(weights: List[Any]) -> List[int]:
    return [weight._version for weight in weights[-2:]]


def _hidden(name: str, function: Any) -> Callable[..., Any]:
    def unwatched(*args: Any, **kwargs: Any) -> Any:
        groups = [one.param_groups for one in optimizers.values() if one.param_groups]
        weights = [[weight for group in of for weight in group["params"]] for of in groups]
        versions = [_versions(of) for of in weights]
        with lifted():
            result = function(*args, **kwargs)
        patches.active.tell_once("returned", "")
        for of, before in zip(weights, versions):
            # An optimizer's step was compiled too, unless a watched step has called this.
            if _versions(of) != before and not patches.active.phase:
                with inside():
                    patches.active.after_move(of)
        return result

    return method(calls.HiddenCall, name, functools.wraps(function)(unwatched))
