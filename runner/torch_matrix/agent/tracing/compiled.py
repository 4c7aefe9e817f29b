"""Changes what `torch.compile` does, as the job's `compiling` says.

    is_eager     nothing is compiled
    surveys      tell which parts run within compiled code, and which of them draw random numbers
    captures     the names of the parts whose calls are sent as source, from `first_step` on
    backend      takes the place of the script's own
    kept_eager   the names of the parts that are not compiled
    same_draws   Inductor draws its random numbers as eager code does
    measures     report the size of the gradient in the first steps

A part is a compiled function, or a class of modules. A survey tells the topics `parts`, `regions`
(those that the script compiles), `backends`, `fullgraph`, `draws`, `captured`, and `trains` if a
step ends within a region.
"""

import functools
import importlib
import json
import sys
import traceback
from typing import Any, Callable, Dict, List, Set

import torch

from . import compiled_source, patches, tensors
from .source import NoSourceError
from .watcher import TORCH, Watcher, inside, thread

#: Later, a ReLU that rounding tips changes a gradient as much as a fault does.
_MEASURED_STEPS = 3
#: So many unlike calls of a part are sent.
_MOST_CAPTURES = 3


def is_torchs_own(frame: Any) -> bool:
    """Whether torch compiles for itself here, as `torch.cond` does, and not for the script."""
    return bool(frame.f_code.co_filename.startswith(TORCH) and frame.f_code.co_name != "compile")


def _part_of(target: Any) -> Any:
    """Return the module or the function that is compiled. `module.compile()` passes a method."""
    return target.__self__ if getattr(target, "__name__", "") == "_call_impl" else target


def _name(part: Any) -> str:
    named = part if hasattr(part, "__qualname__") else type(part)
    return f"{named.__module__}.{named.__qualname__}"


def install(setting: Dict[str, Any], watcher: Any) -> None:
    """`watcher` is None in a run that gets only the seed."""
    if not hasattr(torch, "compile"):
        return
    usual = torch.compile
    survey = _Survey(setting, watcher) if setting["surveys"] else None

    @functools.wraps(usual)
    def compile_(model: Any = None, **options: Any) -> Any:
        if model is None:
            return functools.partial(compile_, **options)
        if options.get("disable") or is_torchs_own(sys._getframe(1)):
            return usual(model, **options)
        if setting["is_eager"]:
            return _eager(usual, model, options, survey)
        if setting["same_draws"]:
            importlib.import_module("torch._inductor.config").fallback_random = True  # type: ignore[attr-defined]
        if setting["backend"]:
            options.update(backend=setting["backend"], mode=None, options=None)
        if setting["kept_eager"]:
            options["fullgraph"] = False
        if _name(_part_of(model)) in setting["kept_eager"]:
            return _eager(usual, model, options, None)
        return usual(model, **options)

    torch.compile = compile_
    if setting["kept_eager"]:
        _keep_classes_eager(setting["kept_eager"])
    if setting["measures"]:
        _measure_gradients(watcher)


def _eager(usual: Any, model: Any, options: Dict[str, Any], survey: Any) -> Any:
    is_module = isinstance(model, torch.nn.Module)

    def run(*args: Any, **kwargs: Any) -> Any:
        if survey:
            return survey.run_region(model, options, args, kwargs)
        return model(*args, **kwargs)

    if not is_module:
        return functools.wraps(model)(run)
    with inside():  # Scripts rely on the wrapper: on `_orig_mod`, and on the keys of its state.
        wrapper = usual(model, backend="eager")
    wrapper.forward = run
    return wrapper


def _keep_classes_eager(names: List[str]) -> None:
    def keep(*given: Any, **_: Any) -> None:
        if _name(given[0]) in names:
            given[0].forward = torch.compiler.disable(given[0].forward)

    kinds = [torch.nn.Module]
    for kind in kinds:
        kinds += [one for one in kind.__subclasses__() if one not in kinds]
        keep(kind)
    torch.nn.Module.__init_subclass__ = classmethod(keep)


def _measure_gradients(watcher: Any) -> None:
    after_move = watcher.after_move

    def measure(parameters: List[Any]) -> None:
        gradients = tensors.tensors_in([parameter.grad for parameter in parameters])
        if gradients and watcher.step <= _MEASURED_STEPS:
            size = sum(tensors.real(one).double().pow(2).sum().item() for one in gradients) ** 0.5
            watcher.send(points=[("gradient", watcher.step, size)])
        after_move(parameters)

    watcher.after_move = measure


def _random_state() -> List[bytes]:
    states = [torch.get_rng_state()]
    states += [torch.cuda.get_rng_state()] if torch.cuda._initialized else []
    return [tensors.to_bytes(state) for state in states]


class _Survey:
    """Follows the code that would be compiled, while it runs eagerly."""

    def __init__(self, setting: Dict[str, Any], watcher: Watcher) -> None:
        self._setting, self._watcher = setting, watcher
        #: The running functions and modules that would be compiled, each with its options.
        self._regions: List[Any] = []
        self._told: Set[str] = set()
        self._captured: Dict[str, Set[str]] = {name: set() for name in setting["captures"]}
        if self._captured:
            compiled_source.remember_constructions()
        call = torch.nn.Module.__call__

        def __call__(*given: Any, **kwargs: Any) -> Any:
            run = functools.partial(call, *given, **kwargs)
            if not self._regions or given[0] is self._regions[-1][0]:
                return run()
            return self._run_part(given[0], run, given[1:], kwargs)

        patches.patch(torch.nn.Module, "__call__", __call__)

    def run_region(self, model: Any, options: Dict[str, Any], args: Any, kwargs: Any) -> Any:
        part, backend = _part_of(model), options.get("backend") or "inductor"
        self._watcher.tell_once("backends", backend if isinstance(backend, str) else _name(backend))
        self._watcher.tell_once("regions", _name(part))
        if options.get("fullgraph"):
            self._watcher.tell_once("fullgraph", "")
        self._regions.append((part, options))
        step = self._watcher.step
        try:
            return self._run_part(part, lambda: model(*args, **kwargs), args, kwargs)
        finally:
            self._regions.pop()
            if self._watcher.step != step:
                self._watcher.tell_once("trains", "")

    def _run_part(self, part: Any, run: Callable[[], Any], args: Any, kwargs: Any) -> Any:
        name = _name(part)
        with inside():
            if name not in self._told:
                self._told.add(name)
                self._tell_part(name, part, args)
            if name in self._captured and self._watcher.step >= self._setting["first_step"]:
                self._capture(name, part, args, kwargs)
            before = _random_state()
        result = run()
        with inside():
            if _random_state() != before:
                self._watcher.tell_once("draws", name)
        return result

    def _tell_part(self, name: str, part: Any, args: Any) -> None:
        is_module = isinstance(part, torch.nn.Module)
        modules = [m for m in thread.modules if m is not part] + ([part] if is_module else [])
        callers = traceback.walk_stack(self._watcher._outside_torch())
        place = self._watcher.place_in_code(name.rpartition(".")[2], callers, modules)
        inputs = [tensors.outline(tensor) for tensor in tensors.tensors_in(args)[:8]]
        place.update(site="", phase="forward", inputs=inputs)
        size = len(list(part.modules())) if is_module else 0
        self._watcher.tell_once("parts", json.dumps({"name": name, "size": size, "place": place}))

    def _capture(self, name: str, part: Any, args: Any, kwargs: Any) -> None:
        shapes = [tensor.shape for tensor in tensors.tensors_in([args, kwargs])]
        kind, seen = f"{part!r} {shapes} {torch.is_grad_enabled()}", self._captured[name]
        if kind in seen or len(seen) >= _MOST_CAPTURES:
            return
        seen.add(kind)
        try:
            call = compiled_source.write(self._watcher, part, args, kwargs, self._regions[-1][1])
        except NoSourceError:
            return
        self._watcher.tell_once("captured", json.dumps(dict(call, name=name)))
