"""Finds the call that raises, that the process dies in, or whose NaN or infinity reaches a result.

Each tensor that is not finite has an origin. An origin passes from a call's inputs to its results,
and from node to node in a backward pass, and is forgotten where the values are finite again.
"""

import functools
import math
import sys
from typing import Any, Callable, Dict, List, NamedTuple, Optional

import torch

from . import tensors
from .calls import Call, OptimizerCall, ReadCall, ZeroGradCall
from .nodes import new_nodes
from .uncaught import failed_use
from .watcher import CallSite, Watcher, hook, in_words, inside

Place = Dict[str, Any]


class NanSource(NamedTuple):
    place: Place
    #: `made`; `mask` for an infinity that was written on purpose or came with the data;
    #: `from_infinity` for a NaN made of such an infinity; `given` if an input had the NaN.
    how: str
    #: The call at which this infinity became a NaN.
    turned: Optional[Place] = None


def _memory_of(tensor: Any) -> int:
    """Return an address that a tensor shares with its views."""
    return int(tensor.data_ptr() - tensor.storage_offset() * tensor.element_size())


def _follow(
    place: Place, makes_nan: bool, with_nan: List[NanSource], with_inf: List[NanSource]
) -> NanSource:
    """Return the origin of a result, from those of the inputs that have NaN and infinity."""
    if with_nan:
        return with_nan[0]
    for origin in with_inf:
        if origin.how in ("made", "from_infinity"):
            return origin._replace(turned=place) if makes_nan else origin
    if with_inf and not makes_nan:
        return with_inf[0]
    return NanSource(place, "from_infinity" if with_inf and place["inputs"] else "made")


class Locator(Watcher):
    """Checks every call from the job's `first_step` on, and waits for the GPU after each."""

    def __init__(self, job: Dict[str, Any]) -> None:
        super().__init__(job)
        self._origins: Dict[int, NanSource] = {}
        #: Leaves whose gradients will not be finite.
        self._leaves: List[Any] = []
        self._last_in_backward: Optional[NanSource] = None
        self._entered: Optional[Place] = None

    def handle(self, call: Call, site: CallSite) -> Any:
        if self.step < self.job["first_step"] or isinstance(call, ZeroGradCall):
            return call.run()
        place = self.place(call, site)
        if self.job["symptom"] == "crash":
            self.send(entered=place)
        follows_values = self.job["symptom"] == "nan" and not isinstance(call, ReadCall)
        try:
            before: Any = self._bad_inputs(call, place) if follows_values else ([], [])
        except RuntimeError:  # A tensor under vmap has no values to look at.
            follows_values = False
        result = self._run(call.run, lambda: place)
        outputs = call.outputs(result)
        if self.job["symptom"] == "crash":
            self.send(entered=None)
        if follows_values:
            self._check(call, place, outputs, *before)
        if not isinstance(call, OptimizerCall):
            self._watch_backward(dict(place, phase="backward"), outputs)
        return result

    def _run(self, function: Callable[[], Any], place: Callable[[], Optional[Place]]) -> Any:
        try:
            result = function()
            tensors.wait_for_gpu()
        except Exception as error:
            if place() and not hasattr(error, "_is_placed"):
                error._is_placed = True  # type: ignore[attr-defined]
                self.send(raised=in_words(error), place=place())
            raise
        return result

    def finish(self) -> None:
        """Place the error that ended the script, or that pytest saw last, if no wrapper did."""
        super().finish()
        error = getattr(sys, "last_value", None)
        if not isinstance(error, Exception) or hasattr(error, "_is_placed"):
            return
        with inside():
            use = failed_use(error)
            if use is None:
                return
            for tensor in use.tensors:
                if tensors.has_nan(tensor):
                    self.on_bad_result(tensor, f"the checks of {use.name}")
            owners = [frame.f_locals.get("self") for frame, _ in use.callers]
            modules = [owner for owner in owners if isinstance(owner, torch.nn.Module)]
            place = self.place_in_code(use.name, reversed(use.callers), modules)
            self.send(
                raised=in_words(error), place=dict(place, site="", phase="forward", inputs=[])
            )

    def _bad_inputs(self, call: Call, place: Place) -> Any:
        with_nan, with_inf = [], []
        for tensor in call.inputs():
            if not tensors.is_finite(tensor):
                origin = self._origins.get(_memory_of(tensor))
                if tensors.has_nan(tensor):
                    with_nan.append(origin or NanSource(place, "given"))
                else:
                    with_inf.append(origin or NanSource(place, "mask"))
        numbers = [a for a in [*call.args, *call.kwargs.values()] if isinstance(a, float)]
        if any(map(math.isinf, numbers)) or not call.inputs():
            with_inf.append(NanSource(place, "mask"))
        return with_nan, with_inf

    def _check(
        self,
        call: Call,
        place: Place,
        outputs: List[Any],
        nan: List[NanSource],
        inf: List[NanSource],
    ) -> None:
        shared = {_memory_of(tensor) for tensor in call.inputs()}
        for tensor in outputs:
            if not tensors.is_finite(tensor):
                origin = _follow(place, tensors.has_nan(tensor), nan, inf)
                self._origins[_memory_of(tensor)] = origin
            elif _memory_of(tensor) not in shared:
                self._origins.pop(_memory_of(tensor), None)

    def _watch_backward(self, place: Place, outputs: List[Any]) -> None:
        nodes = new_nodes(outputs)
        if self.job["symptom"] != "nan":
            for tensor in outputs if nodes else ():
                if tensor.requires_grad:
                    tensor.register_hook(hook(functools.partial(self._enter, place)))
            return
        for node in nodes:
            # The hook must not hold its node, which holds the hook.
            following = [
                None if earlier is None else getattr(earlier, "variable", earlier.metadata)
                for earlier, _ in node.next_functions
            ]
            node.register_hook(
                hook(functools.partial(self._passed, place, node.metadata, following))
            )

    def _enter(self, place: Place, gradient: Any) -> None:
        self._entered = place
        if self.job["symptom"] == "crash":
            self.send(entered=place)

    def _passed(
        self, place: Place, notes: Dict[str, Any], following: List[Any], made: Any, given: Any
    ) -> None:
        """A node has turned the gradients that it was `given` into those that it `made`."""
        handed = notes.pop("origin", None) or NanSource(place, "given")
        bad = [tensor for tensor in tensors.tensors_in(given) if not tensors.is_finite(tensor)]
        for gradient, target in zip(made, following):
            if target is None or not tensors.is_plain(gradient) or tensors.is_finite(gradient):
                continue
            origin = self._last_in_backward = handed if bad else NanSource(place, "made")
            if isinstance(target, dict):
                target.setdefault("origin", origin)
            else:
                self._leaves.append((target, origin))

    def on_backward(self, roots: Any, run: Callable[[], Any], is_loss: bool) -> Any:
        self._entered = None
        checked = functools.partial(self._run, run, lambda: self._entered)
        return super().on_backward(roots, checked, is_loss)

    def after_backward(self, gradients: Any) -> None:
        if self._entered and self.job["symptom"] == "crash":
            self.send(entered=None)
        for leaf, origin in reversed(self._leaves):
            if tensors.is_plain(leaf.grad):
                self._origins[_memory_of(leaf.grad)] = origin
        self._leaves = []
        for tensor in tensors.tensors_in(gradients):
            if self._last_in_backward and not tensors.is_finite(tensor):
                self._origins[_memory_of(tensor)] = self._last_in_backward

    def on_bad_result(self, tensor: Any, what: str) -> None:
        origin = self._origins.get(_memory_of(tensor))
        if origin is None or self.job["symptom"] != "nan":
            return
        if what == "a value that is read":
            # A gradient scaler overflows on purpose, and skips those steps.
            may_be_gradient = origin.place["phase"] == "backward" or origin.how == "given"
            if origin.how == "mask" or (self.has_scaler and may_be_gradient):
                return
        self.send(origin=origin._asdict(), reaches=what, step=self.step)
