"""Sends the runner calls with their inputs: those unlike any before them, or one that it names."""

import bisect
import functools
from contextlib import suppress
from typing import Any, Callable, Dict

import torch

from . import settings, tensors
from .calls import Call, HiddenCall, ModuleCall, OptimizerCall, ReadCall
from .describe import MOST_BYTES, MOST_FLOATS, describe
from .watcher import CallSite, Watcher, hook

MOST_KINDS = 64
#: Looking at the values of a larger tensor, or of one on a GPU, would take too long.
_MOST_LOOKED_AT = 1 << 19
_INFINITY = float("inf")
#: Operations tend to change their ways at these numbers.
_EDGES = [-_INFINITY, -1e4, -20.0, -1.0, 0.0, 1.0, 20.0, 1e4, _INFINITY]


def _class_of(number: float) -> int:
    """Number the edges and the stretches between them. NaN is a class of its own."""
    if number != number:
        return -1
    return bisect.bisect_left(_EDGES, number) + bisect.bisect_right(_EDGES, number)


def _kind_of(value: Any) -> Any:
    """Return what sets an argument apart from others that a call would treat alike."""
    if isinstance(value, torch.Tensor):
        return _kind_of_tensor(value) if tensors.is_plain(value) else None
    if isinstance(value, (tuple, list)):
        return tuple(map(_kind_of, value[:4]))
    if isinstance(value, float):
        return _class_of(value)
    if type(value) is int:
        return value if abs(value) < 5 else value.bit_length() * (5 if value > 0 else -5)
    return value if isinstance(value, (bool, str, torch.dtype)) else type(value)


def _kind_of_tensor(tensor: Any) -> Any:
    sizes = tuple(size.bit_length() for size in tensor.shape)
    kind = (tensor.dtype, sizes, tensor.is_cuda, tensor.requires_grad, tensor.is_contiguous())
    is_weight = type(tensor) is torch.nn.Parameter
    if tensor.is_cuda or is_weight or not 0 < tensor.numel() <= _MOST_LOOKED_AT:
        return kind
    if tensor.dtype == torch.bool and tensor.dim():
        return kind, bool(tensor.any(-1).all()), bool(tensor.all(-1).any())
    return kind, tuple(map(_class_of, tensors.span(tensor)))


def _on_gradients(call: Call, result: Any, take: Callable[[int, Any], None]) -> None:
    """Have `take` called with the number of each of a call's results, and its gradient."""

    def take_if_plain(number: int, gradient: Any) -> None:
        with suppress(RuntimeError):  # A gradient under vmap has no values to send.
            if tensors.is_plain(gradient):
                take(number, gradient)

    outputs = [tensor for tensor in call.outputs(result) if tensor.requires_grad]
    for number, tensor in enumerate(outputs):
        if tensor.grad_fn is not None:
            tensor.register_hook(hook(functools.partial(take_if_plain, number)))


def _packed_gradient(number: int, gradient: Any, most: int) -> Dict[str, Any]:
    return dict(tensors.pack(gradient, most), name=f"g{number}", grad=False)


class CallRecorder(Watcher):
    """Sends a site's calls number 1, 8, 64 and so on, and each that has a new kind of input.

    In the steps under the job's `every_call`, it sends them all. A gradient that reaches such a
    call is sent too if its strides are not the standard ones, which a made-up one would have.
    """

    def __init__(self, job: Dict[str, Any]) -> None:
        super().__init__(job)
        self._has_room = True

    def handle(self, call: Call, site: CallSite) -> Any:
        is_random, place = call.kwargs.get("generator") is not None, None
        if self._has_room and not is_random and not isinstance(call, (ReadCall, HiddenCall)):
            try:
                if self._is_wanted(call, site):
                    described = describe(call, is_whole=False)[0]
                    place = self.place(call, site)
                    self._has_room = self.send(call=described, place=place)
            except Exception:  # Such as an argument from NumPy, or a sparse tensor.
                self.tell_once("skipped", site.name)
        result = call.run()
        if place is not None:
            _on_gradients(call, result, functools.partial(self._send_odd_gradient, place))
        return result

    def _send_odd_gradient(self, place: Dict[str, Any], number: int, gradient: Any) -> None:
        if not tensors.has_standard_strides(gradient):
            self.send(gradient=_packed_gradient(number, gradient, MOST_FLOATS), place=place)

    def _is_wanted(self, call: Call, site: CallSite) -> bool:
        if "every_call" in self.job:
            return self.step in self.job["every_call"]
        count = site.count
        is_due = count & (count - 1) == 0 and count.bit_length() % 3 == 1
        if len(site.seen) >= MOST_KINDS:
            return is_due
        if isinstance(call, OptimizerCall):
            kind: Any = any(parameter.grad is not None for parameter in call.parameters())
        else:
            kind = (
                tuple(map(_kind_of, [*call.args, *call.kwargs.values()])),
                call.module() if isinstance(call, ModuleCall) else "",
                torch.is_grad_enabled(),
                tuple(settings.autocast()),
            )
        is_new = kind not in site.seen
        site.seen.add(kind)
        return is_new or is_due


class Capture(Watcher):
    """Sends one call whole, and then the gradients that reach its results."""

    def handle(self, call: Call, site: CallSite) -> Any:
        wanted = self.job["place"]
        if site.name != wanted["site"] or site.count != wanted["number"]:
            return call.run()
        place = self.place(call, site)
        if place["process"] != wanted["process"]:
            return call.run()
        try:
            described = describe(call, is_whole=not isinstance(call, OptimizerCall))[0]
        except Exception:
            described = None
        self.send(captured=described)
        result = call.run()
        _on_gradients(call, result, self._send_gradient)
        return result

    def _send_gradient(self, number: int, gradient: Any) -> None:
        self.send(gradient=_packed_gradient(number, gradient, MOST_BYTES // 4))
