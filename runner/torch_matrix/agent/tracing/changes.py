"""Applies a workaround to the calls of one site, or runs a part of the script in float32.

A change is a dict with one of these keys:

    switches   global switches, each with the source of its value
    keyword    `name=value`, which is passed too
    rename     the method that is called in place of the call's own
    convert    a key of `text.CONVERSIONS`, for the inputs
    weights    the name of a memory format, for a module's tensors
    gradient   the name of a memory format, for the gradients that reach the results
"""

import sys
import traceback
from contextlib import ExitStack
from typing import Any, Dict

import torch

from . import settings, tensors, text
from .calls import Call, ModuleCall, OptimizerCall, ReadCall
from .watcher import CallSite, Watcher, plain_path, thread

_HALVES = (torch.float16, torch.bfloat16)


def _mapped(function: Any, value: Any) -> Any:
    """Apply a function to the tensors in a value."""
    if type(value) in (tuple, list):
        return type(value)(_mapped(function, item) for item in value)
    return function(value) if isinstance(value, torch.Tensor) else value


def _map_inputs(function: Any, call: Call) -> None:
    """Replace a call's tensors, except the one that it is to change."""
    kept = 1 if call.is_in_place else 0
    call.args = (*call.args[:kept], *_mapped(function, tuple(call.args[kept:])))
    call.kwargs = {n: v if n == "out" else _mapped(function, v) for n, v in call.kwargs.items()}


def converted(tensor: Any, how: str) -> Any:
    if not text.is_converted(how, str(tensor.dtype), tensor.dim()):
        return tensor
    return eval("x" + text.CONVERSIONS[how], {"x": tensor, "torch": torch})


def restored(result: Any, like: Any, how: str) -> Any:
    """Give a result the device or the dtype that the call's first input had."""

    def restore(tensor: Any) -> Any:
        if text.RESTORED[how] == "device":
            return tensor.to(like.device)
        is_float = tensor.dtype.is_floating_point and like.dtype.is_floating_point
        return tensor.to(like.dtype) if is_float else tensor

    return _mapped(restore, result) if how in text.RESTORED else result


def format_weights(module: Any, change: Dict[str, Any]) -> None:
    if "weights" in change:
        module.to(memory_format=getattr(torch, change["weights"]))


def format_gradients(result: Any, change: Dict[str, Any]) -> None:
    def formatted(gradient: Any) -> Any:
        return gradient.clone(memory_format=getattr(torch, change["gradient"]))

    for tensor in tensors.tensors_in(result) if "gradient" in change else ():
        if tensor.grad_fn is not None:
            tensor.register_hook(formatted)


def _leave_autocast(stack: ExitStack) -> None:
    if settings.autocast():
        is_cuda = settings.autocast()[0] == "cuda"
        stack.enter_context((torch.cuda if is_cuda else torch.cpu).amp.autocast(False))


class Changer(Watcher):
    """Applies the job's `change` to every call of its `site`."""

    def handle(self, call: Call, site: CallSite) -> Any:
        if site.name != self.job["site"]:
            return call.run()
        change, inputs = self.job["change"], call.inputs()
        how = change.get("convert")
        if "keyword" in change:
            name, _, value = change["keyword"].partition("=")
            call.kwargs = dict(call.kwargs, **{name: value == "True"})
        if "rename" in change:
            call.function = getattr(torch.Tensor, change["rename"])
        if isinstance(call, ModuleCall):
            format_weights(call.owner, change)
        with ExitStack() as stack:
            stack.enter_context(settings.switched(change.get("switches", {})))
            if how in text.RESTORED:
                _leave_autocast(stack)
            if how:
                _map_inputs(lambda tensor: converted(tensor, how), call)
            result = call.run()
        format_gradients(result, change)
        return restored(result, inputs[0], how) if how and inputs else result


class Widener(Watcher):
    """Runs a part of the script in float32, outside autocast, and leaves its results so.

    That is the job's `lines` of its `file`, or every module of the class `owner`. It tells which
    variables of those lines it had to convert, and "" for a tensor that is in none.
    """

    def handle(self, call: Call, site: CallSite) -> Any:
        variables = None if isinstance(call, (OptimizerCall, ReadCall)) else self._variables()
        if variables is None:
            return call.run()

        def widened(tensor: Any) -> Any:
            if tensor.dtype not in _HALVES:
                return tensor
            for name in [name for name, value in variables.items() if value is tensor] or [""]:
                self.tell_once("widened", name)
            return tensor.float()

        with ExitStack() as stack:
            _leave_autocast(stack)
            _map_inputs(widened, call)
            return call.run()

    def _variables(self) -> Any:
        """Return the variables of the part, or None if the running call is outside it."""
        if "owner" in self.job:
            is_within = any(type(one).__name__ == self.job["owner"] for one in thread.modules)
            return {} if is_within else None
        for frame, line in traceback.walk_stack(sys._getframe()):
            if line in self.job["lines"] and plain_path(frame) == self.job["file"]:
                return dict(frame.f_globals, **frame.f_locals)
        return None
