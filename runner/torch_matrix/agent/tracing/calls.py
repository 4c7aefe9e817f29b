"""The kinds of call that are watched. Each can write itself as source, and take another result."""

import inspect
import weakref
from contextlib import suppress
from typing import Any, Dict, List, Tuple

import torch

from .source import NoSourceError, SourceWriter
from .tensors import tensors_in

#: The name and the sign of each operator.
OPERATORS = {
    "add": ("add", "+"), "sub": ("sub", "-"), "mul": ("mul", "*"), "truediv": ("div", "/"),
    "floordiv": ("floor_divide", "//"), "mod": ("remainder", "%"), "pow": ("pow", "**"),
    "matmul": ("matmul", "@"), "and": ("and", "&"), "or": ("or", "|"), "xor": ("xor", "^"),
    "lshift": ("lshift", "<<"), "rshift": ("rshift", ">>"), "eq": ("eq", "=="), "ne": ("ne", "!="),
    "lt": ("lt", "<"), "le": ("le", "<="), "gt": ("gt", ">"), "ge": ("ge", ">="),
}  # fmt: skip
#: The source that made each of torch's own modules, optimizers and schedulers.
MADE: Any = weakref.WeakKeyDictionary()
#: A replayed optimizer takes so many steps, since one moves too little to compare.
_REPLAYED_STEPS = 10


class Call:
    """One call of a function of torch's, such as `torch.max`."""

    phase = "forward"

    def __init__(self, path: str, function: Any, args: Any, kwargs: Dict[str, Any]) -> None:
        self.path, self.function, self.args, self.kwargs = path, function, args, kwargs

    @property
    def _named(self) -> Dict[str, Any]:
        """Return the keyword arguments but `out`, which only says where the result goes."""
        return {name: value for name, value in self.kwargs.items() if name != "out"}

    @property
    def name(self) -> str:
        return self.path.rpartition(".")[2]

    def run(self) -> Any:
        return self.function(*self.args, **self.kwargs)

    def inputs(self) -> List[Any]:
        return tensors_in(self.args) + tensors_in(self._named)

    def outputs(self, result: Any) -> List[Any]:
        return tensors_in(self.args[0] if self.is_in_place else result)

    @property
    def is_in_place(self) -> bool:
        is_asked = self.kwargs.get("inplace") is True or self.path.endswith("_")
        return is_asked and bool(self.args) and isinstance(self.args[0], torch.Tensor)

    def state(self) -> Dict[str, Any]:
        """Return the parameters and buffers of the module `m`."""
        return {}

    def module(self) -> str:
        """Return the source of the module `m`, if the call has one."""
        return ""

    def body(self, source: SourceWriter, is_whole: bool) -> List[str]:
        """Return lines that leave the result in `out`. With `is_whole`, `take` can use it."""
        if not self.args:
            return [f"out = {self.path}({source.arguments([], self._named)})"]
        first = source.of(self.args[0])
        if self.is_in_place:
            return [f"out = {first}.clone()", self._expression("out", source)]
        return [f"out = {self._expression(first, source)}"]

    def _expression(self, first: str, source: SourceWriter) -> str:
        rest = source.arguments(self.args[1:], self._named)
        return f"{self.path}({first}{', ' if rest else ''}{rest})"

    def take(self, result: Any) -> Any:
        """Act as if the call had run and given another environment's `out`."""
        for target, value in zip(tensors_in(self.kwargs.get("out")), tensors_in(result)):
            target.resize_(value.shape).copy_(value)
        return self.args[0].copy_(result) if self.is_in_place else result

    def options(self) -> List[str]:
        """Return `name=value` for each flag that the call leaves at its default, flipped."""
        with suppress(ValueError, TypeError):
            signature = inspect.signature(self.function)
            given = signature.bind(*self.args, **self.kwargs).arguments
            flags = [p for p in signature.parameters.values() if isinstance(p.default, bool)]
            return [f"{flag.name}={not flag.default}" for flag in flags if flag.name not in given]
        return []


class MethodCall(Call):
    """`x.sum(1)`, `x // 3` or `x[0]`."""

    @property
    def name(self) -> str:
        name = self.path.strip("_") if self.path.startswith("__") else self.path
        return OPERATORS.get(self._operator()[1], (name,))[0]

    def _operator(self) -> Tuple[str, str]:
        """Split `__radd__` into `r` and `add`."""
        name = self.path[2:-2] if self.path.startswith("__") else ""
        if name not in OPERATORS and name[1:] in OPERATORS:
            return name[0], name[1:]
        return "", name if name in OPERATORS else ""

    @property
    def is_in_place(self) -> bool:
        if self.path.startswith("__"):
            return self.path == "__setitem__" or self._operator()[0] == "i"
        return self.path.endswith("_")

    def _expression(self, first: str, source: SourceWriter) -> str:
        if self.path == "__getitem__":
            return f"{first}[{source.index(self.args[1])}]"
        if self.path == "__setitem__":
            return f"{first}[{source.index(self.args[1])}] = {source.of(self.args[2])}"
        prefix, operator = self._operator()
        if not operator:
            return f"{first}.{self.path}({source.arguments(self.args[1:], self.kwargs)})"
        sign, other = OPERATORS[operator][1], source.of(self.args[1])
        if prefix == "r":
            return f"({other}) {sign} {first}" if other[0] == "-" else f"{other} {sign} {first}"
        return f"{first} {sign}{'=' if prefix else ''} {other}"


class ReadCall(MethodCall):
    """`x.item()`, `print(x)` and the like, by which values leave torch."""

    def body(self, source: SourceWriter, is_whole: bool) -> List[str]:
        raise NoSourceError


class ModuleCall(Call):
    """A call of one of torch's own modules, as it was constructed."""

    def __init__(self, function: Any, module: Any, args: Any, kwargs: Dict[str, Any]) -> None:
        super().__init__(type(module).__name__, function, args, kwargs)
        self.owner = module

    def run(self) -> Any:
        return self.function(self.owner, *self.args, **self.kwargs)

    def inputs(self) -> List[Any]:
        return super().inputs() + tensors_in(self.state())

    @property
    def is_in_place(self) -> bool:
        return getattr(self.owner, "inplace", False) is True and bool(self.args)

    def state(self) -> Dict[str, Any]:
        return dict([*self.owner.named_parameters(), *self.owner.named_buffers()])

    def module(self) -> str:
        return str(MADE[self.owner]) + ("" if self.owner.training else ".eval()")

    def body(self, source: SourceWriter, is_whole: bool) -> List[str]:
        arguments = source.arguments(self.args, self.kwargs)
        return [f"out = m({arguments}.clone())" if self.is_in_place else f"out = m({arguments})"]


class HiddenCall(Call):
    """A call of compiled or scripted code."""

    @property
    def name(self) -> str:
        return self.path

    def body(self, source: SourceWriter, is_whole: bool) -> List[str]:
        raise NoSourceError


class OptimizerCall(Call):
    """`step` or `zero_grad` of an optimizer, or `zero_grad` of a module."""

    phase = "optimizer"

    def _groups(self) -> List[Dict[str, Any]]:
        owner = self.args[0]
        if isinstance(owner, torch.nn.Module):
            return [{"params": list(owner.parameters())}]
        return list(owner.param_groups)

    def parameters(self) -> List[Any]:
        return [parameter for group in self._groups() for parameter in group["params"]]

    def inputs(self) -> List[Any]:
        return tensors_in([[p, p.grad] for p in self.parameters()])

    def outputs(self, result: Any) -> List[Any]:
        return tensors_in(self.parameters())

    def _chosen(self, group: Dict[str, Any], is_whole: bool) -> List[Any]:
        """Return a group's parameters, or a few small ones that stand for them."""
        if is_whole:
            return list(group["params"])
        return sorted(group["params"], key=lambda p: (p.grad is None, p.numel() > 1 << 16))[:2]

    def _lists(self, source: SourceWriter, is_whole: bool) -> Tuple[str, str]:
        chosen = [p for group in self._groups() for p in self._chosen(group, is_whole)]
        values = ", ".join(source.of(p.detach()) for p in chosen)
        return f"[{values}]", f"[{', '.join(source.of(p.grad) for p in chosen)}]"


class ZeroGradCall(OptimizerCall):
    def body(self, source: SourceWriter, is_whole: bool) -> List[str]:
        values, grads = self._lists(source, is_whole)
        is_module = isinstance(self.args[0], torch.nn.Module)
        owner = "torch.nn.ParameterList(weights)" if is_module else "torch.optim.SGD(weights, 0.1)"
        return [
            f"weights = [torch.nn.Parameter(x) for x in {values}]",
            f"for weight, grad in zip(weights, {grads}):",
            "    weight.grad = None if grad is None else grad.clone()",
            f"{owner}.zero_grad({source.arguments(self.args[1:], self.kwargs)})",
            "out = [weight.grad for weight in weights]",
        ]

    def take(self, result: Any) -> Any:
        for parameter, grad in zip(self.parameters(), result):
            parameter.grad = grad


class StepCall(OptimizerCall):
    @property
    def name(self) -> str:
        return f"{type(self.args[0]).__name__}.step"

    def body(self, source: SourceWriter, is_whole: bool) -> List[str]:
        optimizer = self.args[0]
        if optimizer not in MADE:
            raise NoSourceError
        values, grads = self._lists(source, is_whole)
        groups, start = [], 0
        for group in self._groups():
            own = {k: group[k] for k, usual in optimizer.defaults.items() if group[k] != usual}
            options = source.arguments([], dict(own, lr=group["lr"]))
            end = start + len(self._chosen(group, is_whole))
            groups.append(f"dict(params=weights[{start}:{end}], {options})")
            start = end
        lines = [
            f"weights = [torch.nn.Parameter(x.clone()) for x in {values}]",
            f"optimizer = {MADE[optimizer].replace('{}', '[' + ', '.join(groups) + ']', 1)}",
        ]
        if is_whole:  # The other environment keeps its own running averages from step to step.
            lines += [
                f"states = kept.setdefault({id(optimizer)}, [dict() for _ in weights])",
                "optimizer.state.update((w, state) for w, state in zip(weights, states) if state)",
            ]
        lines += [
            f"for _ in range({1 if is_whole else _REPLAYED_STEPS}):",
            f"    for weight, grad in zip(weights, {grads}):",
            "        weight.grad = None if grad is None else grad.clone()",
            "    optimizer.step()",
        ]
        if is_whole:
            lines.append("states[:] = [optimizer.state[weight] for weight in weights]")
        return [*lines, "out = [weight.detach() for weight in weights]"]

    def take(self, result: Any) -> Any:
        for parameter, value in zip(self.parameters(), result):
            parameter.data.copy_(value)


class SchedulerCall(Call):
    """`step` of one of torch's learning rate schedulers."""

    phase = "optimizer"

    @property
    def name(self) -> str:
        return f"{type(self.args[0]).__name__}.step"

    def body(self, source: SourceWriter, is_whole: bool) -> List[str]:
        scheduler = self.args[0]
        if scheduler not in MADE or self.args[1:] or self.kwargs:
            raise NoSourceError
        groups = f"[dict(params=[torch.zeros(1)], lr=lr) for lr in {source.of(scheduler.base_lrs)}]"
        return [
            f"optimizer = torch.optim.SGD({groups}, 0.1, momentum=0.9)",
            f"scheduler, rates = {MADE[scheduler].replace('{}', 'optimizer', 1)}, []",
            f"for _ in range({scheduler.last_epoch + 1}):",
            "    optimizer.step()",
            "    scheduler.step()",
            '    rates.append([group["lr"] for group in optimizer.param_groups])',
            "out = torch.tensor(rates, dtype=torch.float64)",
        ]

    def take(self, result: Any) -> Any:
        self.run()
        for group, rate in zip(self.args[0].optimizer.param_groups, result[-1].tolist()):
            group["lr"] = rate
