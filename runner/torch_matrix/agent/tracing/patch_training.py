"""Watches optimizers, schedulers and backward passes."""

import functools
import weakref
from typing import Any, Callable, Dict

import torch

from ..probes import steps
from . import calls, patches
from .patch_modules import remember_construction
from .patches import method, patch, watched
from .watcher import inside, thread

#: By their ids, in the order in which they were made.
optimizers: Any = weakref.WeakValueDictionary()


def install() -> None:
    optim = torch.optim
    for owner in (optim.Optimizer, torch.nn.Module):
        patch(owner, "zero_grad", method(calls.ZeroGradCall, "zero_grad", owner.zero_grad))
    for name, kind in list(vars(optim).items()):
        if isinstance(kind, type) and issubclass(kind, optim.Optimizer) and name != "Optimizer":
            remember_construction(kind, f"torch.optim.{name}", "params")
    for name, kind in list(vars(optim.lr_scheduler).items()):
        if callable(kind) and hasattr(kind, "get_lr") and "LRScheduler" not in name:
            remember_construction(kind, f"torch.optim.lr_scheduler.{name}", "optimizer")
            kind.step = method(calls.SchedulerCall, "step", kind.step)
    add_group = optim.Optimizer.add_param_group

    def add_param_group(optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        patches.active.has_optimizer = True
        _patch_step(type(optimizer))
        optimizers[id(optimizer)] = optimizer
        return add_group(optimizer, *args, **kwargs)

    optim.Optimizer.add_param_group = add_param_group
    patch(torch.autograd, "backward", _backward(torch.autograd.backward, is_loss=True))
    patch(torch.autograd, "grad", _backward(torch.autograd.grad, is_loss=False))


def _patch_step(kind: Any) -> None:
    """Watch an optimizer's class. One that is not torch's own is seen into."""
    function = kind.step
    if "_is_watched" in vars(kind):
        return
    is_one_call = kind.__module__.startswith("torch.optim") and kind.__name__ != "LBFGS"

    @functools.wraps(function)
    def step(optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        if thread.is_inside or patches.active.phase == "optimizer":
            return function(optimizer, *args, **kwargs)
        if not is_one_call:
            return _step_seen_into(function, optimizer, args, kwargs)
        closure, loss = args[0] if args else kwargs.pop("closure", None), None
        if closure is not None:
            with torch.enable_grad():
                loss = closure()
        watched(calls.StepCall("step", function, (optimizer,), kwargs))
        return loss

    kind.step, kind._is_watched = steps.counted(step), True  # The limit must not cut it short.


def _step_seen_into(function: Any, optimizer: Any, args: Any, kwargs: Dict[str, Any]) -> Any:
    watcher = patches.active
    has_closure = any(map(callable, [*args, *kwargs.values()]))
    moves, watcher.phase = watcher.moves, "" if has_closure else "optimizer"
    try:
        result = function(optimizer, *args, **kwargs)
    finally:
        watcher.phase = ""
    if watcher.moves == moves:  # It may have left the step to another optimizer.
        with inside():
            watcher.after_move([p for group in optimizer.param_groups for p in group["params"]])
    return result


def _backward(function: Any, is_loss: bool) -> Callable[..., Any]:
    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if thread.is_inside or patches.active.phase == "backward":
            return function(*args, **kwargs)
        roots = args[0] if args else kwargs.get("tensors", kwargs.get("outputs"))
        with inside():
            return patches.active.on_backward(roots, lambda: function(*args, **kwargs), is_loss)

    return wrapper
