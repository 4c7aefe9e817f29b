"""Lists the changes that might get round a fault, the narrowest first."""

import ast
import linecache
import re
import textwrap
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

from torch_matrix.agent.tracing import text
from torch_matrix.search.trace import remedies
from torch_matrix.search.trace.messages import Place, RecordedCall
from torch_matrix.search.trace.reproducer import is_contiguous
from torch_matrix.search.trace.watched import any_on_gpu

#: The narrowest first: a switch, the value to try, its device, and what it does.
_SWITCHES = [
    ("cuda.cudnn_sdp_enabled()", "False", "cuda", "Turn cuDNN's attention off"),
    ("cuda.flash_sdp_enabled()", "False", "", "Turn flash attention off"),
    ("cuda.mem_efficient_sdp_enabled()", "False", "cuda", "Turn memory-efficient attention off"),
    ("mha.get_fastpath_enabled()", "False", "", "Turn the transformer's fast path off"),
    ("cuda.matmul.allow_fp16_reduced_precision_reduction", "False", "cuda", "Sum in float32"),
    ("cuda.matmul.allow_bf16_reduced_precision_reduction", "False", "cuda", "Sum in float32"),
    ("cuda.matmul.allow_tf32", "False", "cuda", "Turn TF32 off for matrix products"),
    ("cudnn.allow_tf32", "False", "cuda", "Turn TF32 off in cuDNN"),
    ("cudnn.benchmark", "False", "cuda", "Stop cuDNN from timing its algorithms"),
    ("cudnn.benchmark", "True", "cuda", "Let cuDNN time its algorithms"),
    ("cudnn.deterministic", "True", "cuda", "Keep cuDNN to its deterministic algorithms"),
    ("cudnn.enabled", "False", "cuda", "Turn cuDNN off"),
    ("mkldnn.enabled", "False", "cpu", "Turn oneDNN off"),
]
_DETERMINISM = "torch.are_deterministic_algorithms_enabled()"
_CONVERSIONS = {
    "contiguous": "Make the inputs contiguous",
    "standard": "Give the inputs the standard memory format",
    "channels_last": "Give the inputs the memory format channels_last",
    "clone": "Pass copies of the inputs",
    "detach": "Detach the tensor",
    "fetch": "Detach the tensor and bring it to the CPU",
    "float": "Compute in float32, with autocast off",
    "double": "Compute in float64",
    "cpu": "Compute on the CPU",
}
_FORMATS = {
    "contiguous_format": "the standard memory format",
    "channels_last": "the memory format channels_last",
}


@dataclass(frozen=True)
class Candidate:
    """A change to one call."""

    description: str
    #: As `agent/tracing/changes.py` describes it.
    change: dict[str, Any]
    #: What goes before the call or in its place, and what goes after it.
    lines: list[str]
    after: list[str] = field(default_factory=list)
    #: The call's error asks for it.
    is_asked_for: bool = False


def for_call(
    place: Place, call: RecordedCall | None, error: str, defaults: dict[str, str]
) -> Iterator[Candidate]:
    """`call` is None if it has no source. `defaults` are those of the release's switches."""
    yield from _asked_for(place, call, error)
    if call:
        yield from _memory_formats(place, call)
        yield from (_passing(keyword, place) for keyword in call.options)
    device = "cuda" if any_on_gpu(place.inputs) else "cpu"
    yield from _switches(device, defaults | (call.switches if call else {}))
    if call and not call.module and len(call.body) == 1:
        if place.is_in_half_precision:
            yield _converting("float", call)
        yield _converting("double", call)
        if device == "cuda":
            yield _converting("cpu", call)


def _asked_for(place: Place, call: RecordedCall | None, error: str) -> Iterator[Candidate]:
    for change in remedies.asked_for(error):
        if "keyword" in change:
            found = _passing(change["keyword"], place)
        elif "convert" in change and call:
            found = _converting(change["convert"], call)
        elif "convert" in change:
            line = f"x0{text.CONVERSIONS[change['convert']]}.{place.name}(...)"
            found = Candidate(_CONVERSIONS[change["convert"]], change, [line])
        elif call:
            line = text.renamed(call.body[-1], change["rename"]).removeprefix("out = ")
            found = Candidate(f"Use {change['rename']}", change, [line])
        else:
            continue
        yield Candidate(found.description, change, found.lines, is_asked_for=True)


def _passing(keyword: str, place: Place) -> Candidate:
    return Candidate(f"Pass {keyword}", {"keyword": keyword}, [f"{place.name}(..., {keyword})"])


def _memory_formats(place: Place, call: RecordedCall) -> Iterator[Candidate]:
    inputs = [tensor for tensor in call.tensors if tensor.name.startswith("x")]
    odd = {t.name[0] for t in call.tensors if t.stride != text.standard_strides(t.shape)}
    has_images = any(len(tensor.shape) == 4 for tensor in inputs)
    if not all(is_contiguous(tensor.shape, tensor.stride) for tensor in inputs):
        yield _converting("contiguous", call)
    if "x" in odd:
        yield _converting("standard", call)
    if "m" in odd:
        yield _formatting_weights("contiguous_format", place)
    if "g" in odd:
        yield _formatting_gradient("contiguous_format")
    if has_images:
        yield _converting("channels_last", call)
    if has_images and call.has_gradients:
        yield _formatting_gradient("channels_last")


def _formatting_weights(name: str, place: Place) -> Candidate:
    line = f"module.to(memory_format=torch.{name})  # Once, before the training."
    return Candidate(
        f"Give {_FORMATS[name]} to each {place.name} called", {"weights": name}, [line]
    )


def _formatting_gradient(name: str) -> Candidate:
    hook = f"out.register_hook(lambda grad: grad.clone(memory_format=torch.{name}))"
    lines = ["out = ...  # The call.", "if out.requires_grad:", f"    {hook}"]
    return Candidate(f"Give the incoming gradient {_FORMATS[name]}", {"gradient": name}, lines)


def _switches(device: str, now: dict[str, str]) -> Iterator[Candidate]:
    switches = [(f"torch.backends.{name}", *rest) for name, *rest in _SWITCHES]
    switches.append((_DETERMINISM, "True", "", "Use deterministic algorithms"))
    for name, value, its_device, description in switches:
        if now.get(name, value) != value and its_device in ("", device):
            lines, after = [text.switch_line(name, value)], [text.switch_line(name, now[name])]
            yield Candidate(description, {"switches": {name: value}}, lines, after)


def _converting(how: str, call: RecordedCall) -> Candidate:
    line = call.body[-1].removeprefix("out = ")
    for tensor in call.tensors:
        if tensor.name[0] == "x" and text.is_converted(how, tensor.dtype, len(tensor.shape)):
            line = re.sub(rf"\b{tensor.name}\b", tensor.name + text.CONVERSIONS[how], line)
    if how not in text.RESTORED:
        return Candidate(_CONVERSIONS[how], {"convert": how}, [line])
    lines = outside_autocast([f"({line}).to(x0.{text.RESTORED[how]})"], call.autocast)
    return Candidate(_CONVERSIONS[how], {"convert": how}, lines)


def outside_autocast(lines: list[str], autocast: list[str]) -> list[str]:
    if not autocast:
        return lines
    opening = f'with torch.autocast("{autocast[0]}", enabled=False):'
    return [opening, *(f"    {line}" for line in lines)]


@dataclass(frozen=True)
class Statement:
    """The lines of the user's file that hold one statement."""

    numbers: list[int]
    #: Its file, parsed; None if this Python cannot.
    _tree: ast.AST | None
    _lines: list[str]

    @classmethod
    def at(cls, file: str, line: int) -> "Statement":
        lines = linecache.getlines(file)
        try:
            tree = ast.parse("".join(lines))
        except (SyntaxError, ValueError):
            return cls([line], None, lines)
        simple = (n for n in ast.walk(tree) if isinstance(n, ast.stmt) and not hasattr(n, "body"))
        spans = (range(node.lineno, (node.end_lineno or 0) + 1) for node in simple)
        return cls(list(next((span for span in spans if line in span), [line])), tree, lines)

    def with_float(self, variables: Collection[str]) -> list[str]:
        """Return its lines, with `.float()` wherever one of these variables is read."""
        lines = {n: self._lines[n - 1].encode() for n in self.numbers if n <= len(self._lines)}
        reads = [
            (node.lineno, node.end_col_offset or 0)
            for node in (ast.walk(self._tree) if self._tree else ())
            if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)
            if node.id in variables and node.lineno in lines
        ]
        for number, end in sorted(reads, reverse=True):
            lines[number] = lines[number][:end] + b".float()" + lines[number][end:]
        return textwrap.dedent(b"".join(lines.values()).decode()).splitlines() or ["..."]
