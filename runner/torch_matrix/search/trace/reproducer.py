"""Writes a call as a script that needs only torch, and runs it on each side."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from torch_matrix.agent.tracing import text
from torch_matrix.search.trace import compare
from torch_matrix.search.trace.checks import checked, literal, rounded, source_of
from torch_matrix.search.trace.messages import Packed
from torch_matrix.search.trace.shrink import MOST_INLINE
from torch_matrix.search.trace.side import TracedSide
from torch_matrix.search.trace.symptoms import Symptom
from torch_matrix.search.trace.watched import any_on_gpu
from torch_matrix.util.versions import minor

SCRIPT, DATA = "repro.py", "repro.json"
MOST_LINES = 30
#: Numbers in the data file, and in a result that the script checks.
MOST_NUMBERS = 2_000_000
#: These can hang if Python exits before the thread that the first backward pass starts has run.
#: https://github.com/pytorch/pytorch/issues/38231 describes how that thread stalls.
_HANG_AT_EXIT = ("1.5", "1.6", "1.7", "1.8")


class NoReproducerError(Exception):
    """Says why there is none."""


@dataclass(frozen=True)
class Reproducer:
    #: The script, and its data file if it has one.
    files: list[tuple[str, str]]
    holds_user_values: bool
    #: What it shows in the environment where it fails.
    error: str = ""
    #: The names of the sides on which it passes and fails.
    passes: str = ""
    fails: str = ""

    @property
    def script(self) -> str:
        return self.files[0][1]


def make_reproducer(
    symptom: Symptom, sides: Sequence[TracedSide], limit: float = 0.0
) -> Reproducer:
    """Return a script that was seen to fail on the last side, and to pass on the first of two.

    For a call that got slower, `limit` is the seconds past which it fails.
    """
    fails, passes = sides[-1], sides[0] if len(sides) > 1 else None
    if symptom.kind == "crash" and passes is symptom.side:
        passes, fails = fails, symptom.side  # Nothing can exit with 0 from a crash.
    may_hang = any(minor(side.plain.stack.get("torch", "")) in _HANG_AT_EXIT for side in sides)
    made = _ScriptWriter(symptom, passes, limit, may_hang).write()
    if (lines := made.script.count("\n")) > MOST_LINES:
        raise NoReproducerError(f"the call takes {lines} lines to set up")
    failed = fails.run_files(made.files)
    if failed is None or failed.code == 0 or failed.timed_out:
        raise NoReproducerError(f"the call, in a script of its own, does not fail in {fails.name}")
    ending = failed.seen.errors[-1].text if failed.seen.errors else ""
    error = "\n".join(line for line in ending.splitlines()[1:] if not line.startswith("  "))
    is_checked = symptom.kind not in ("raises", "crash") or passes is symptom.side
    wanted = "AssertionError" if is_checked else symptom.error.partition(":")[0]
    if (failed.code > 0 or symptom.kind != "crash") and wanted not in error.partition(":")[0]:
        raise NoReproducerError(f"the call, in a script of its own, fails otherwise: {error[:200]}")
    if passes is not None and ((passed := passes.run_files(made.files)) is None or passed.code):
        raise NoReproducerError(f"the call, in a script of its own, fails in {passes.name} too")
    error = fails.hide(error) or symptom.error
    return replace(made, error=error, passes=passes.name if passes else "", fails=fails.name)


class _ScriptWriter:
    def __init__(
        self, symptom: Symptom, passes: TracedSide | None, limit: float, may_hang: bool
    ) -> None:
        self._must_wait = may_hang and bool(symptom.trial.get("backward")) and not limit
        self._symptom, self._call, self._limit = symptom, symptom.call, limit
        #: The script must exit with 0 on the side that has the symptom.
        self._is_reversed = passes is symptom.side
        self._trial: dict[str, Any] = symptom.trial | {"most": MOST_NUMBERS}
        self._fill: dict[str, str] = self._trial.get("fill", {})
        self._data: dict[str, Any] = {}
        self._tensors = symptom.used_tensors

    def write(self) -> Reproducer:
        kept = [tensor for tensor in self._tensors if tensor.name not in self._fill]
        if sum(math.prod(self._shape(tensor)) for tensor in kept) > MOST_NUMBERS:
            raise NoReproducerError(f"it would need more than {MOST_NUMBERS:,} of your numbers")
        wanted = [tensor.name for tensor in kept]
        inputs = self._symptom.inputs(wanted, MOST_NUMBERS)
        setup = [self._tensor_line(t, inputs) for t in self._tensors if t.name[:2] != "m."]
        setup += self._module_lines(inputs)
        symptom = replace(self._symptom, trial=self._trial)
        check = checked(self._call_lines(), symptom, self._is_reversed, self._limit)
        lines = [*self._opening(), *setup, *check]
        files = [(SCRIPT, "\n".join(lines) + "\n")]
        if self._data:
            files.append((DATA, json.dumps(self._data, separators=(",", ":")) + "\n"))
        return Reproducer(files, holds_user_values=bool(kept))

    def _opening(self) -> list[str]:
        modules = ["json", "pathlib"] if self._data else []
        modules += ["atexit", "time"] if self._must_wait else []
        modules += ["timeit"] if self._symptom.kind == "slower" else []
        lines = [*(f"import {name}" for name in [*sorted(modules), "torch"]), ""]
        if self._must_wait:  # Also where backward raises.
            lines.append("atexit.register(time.sleep, 0.2)  # Old torch can hang at a quick exit.")
        if self._data:
            lines.append(
                f'data = json.loads(pathlib.Path(__file__).with_name("{DATA}").read_text())'
            )
        sources = " ".join([self._call.module, *self._call.body])
        if "=device" in sources or "(device" in sources or ", device" in sources:
            lines.append('device = "cuda"')
        lines += [
            text.switch_line(*pair)
            for pair in self._call.switches.items()
            if pair[0] in text.SWITCHES
        ]
        if {"randn", "rand", "own"} & set(self._fill.values()):
            lines.append("torch.manual_seed(0)")
        return lines

    def _shape(self, tensor: Packed) -> list[int]:
        return self._symptom.layout(tensor)[0]

    def _values(self, tensor: Packed, inputs: dict[str, Any]) -> str:
        """Return the source of a tensor's values, on the CPU."""
        name, shape, dtype = tensor.name, self._shape(tensor), tensor.dtype
        if name in self._fill:
            made = f"torch.{self._fill[name]}({shape})"
            return made if dtype == "torch.float32" else f"{made}.to({dtype})"
        values = [rounded(x, dtype) for x in compare.numbers(inputs[name])]
        is_complex = "complex" in dtype
        if is_complex:
            shape, dtype = [*shape, 2], "torch.float64" if "128" in dtype else "torch.float32"
        if len(values) <= MOST_INLINE and values:
            source = _nested(list(map(literal, values)), shape)
            made = f"torch.tensor({source}, dtype={dtype})"
        else:
            self._data[name] = values
            made = f'torch.tensor(data["{name}"], dtype={dtype}).view({shape})'
        return f"torch.view_as_complex({made})" if is_complex else made

    def _tensor_line(self, tensor: Packed, inputs: dict[str, Any]) -> str:
        (shape, stride), source = self._symptom.layout(tensor), self._values(tensor, inputs)
        device = ', device="cuda"' if tensor.device == "cuda" else ""
        kept = [1 if step == 0 else size for size, step in zip(shape, stride, strict=True)]
        if stride == text.standard_strides(shape):
            source += ".cuda()" if device else ""
        else:
            if kept != shape:
                source += f"[{', '.join(':1' if step == 0 else ':' for step in stride)}]"
            empty = f"torch.empty_strided({kept}, {stride}, dtype={tensor.dtype}{device})"
            source = f"{empty}.copy_({source})" + (f".expand({shape})" if kept != shape else "")
        needs_grad = tensor.grad and self._call.grad
        return f"{tensor.name} = {source}{'.requires_grad_()' if needs_grad else ''}"

    def _module_lines(self, inputs: dict[str, Any]) -> list[str]:
        if not self._call.module:
            return []
        state = [tensor for tensor in self._tensors if tensor.name.startswith("m.")]
        line = f"m = {self._call.module}"
        if state and (state[0].device, state[0].dtype) != ("cpu", "torch.float32"):
            line += f'.to("{state[0].device}", {state[0].dtype})'
        lines = [line, *self._layout_lines(state)]
        kept = [tensor for tensor in state if tensor.name not in self._fill]
        if not kept:
            return lines
        self._data["m"] = {t.name[2:]: list(compare.numbers(inputs[t.name])) for t in kept}
        return [
            *lines,
            "for name, value in m.state_dict().items():",
            '    value.copy_(torch.tensor(data["m"][name], dtype=torch.float64).view(value.shape))',
        ]

    def _layout_lines(self, state: list[Packed]) -> list[str]:
        """Return the lines that give a module's tensors their strides."""
        odd = [tensor for tensor in state if tensor.name in self._symptom.oddly_laid_out]
        images = [tensor for tensor in state if len(tensor.shape) == 4]
        if odd and odd == images and all(map(_is_channels_last, images)):
            return ["m.to(memory_format=torch.channels_last)"]
        lines = []
        for tensor in odd:
            data = f"{source_of(tensor.name)}.data"
            lines.append(
                f"{data} = torch.empty_strided({tensor.shape}, {tensor.stride}, "
                f'dtype={tensor.dtype}, device="{tensor.device}").copy_({data})'
            )
        return lines

    def _call_lines(self) -> list[str]:
        call = self._call
        lines = text.within_modes(call.body, call.grad, call.autocast)
        if backward := self._trial.get("backward"):
            forward = self._symptom.side.replay(call, self._trial | {"backward": None})
            if outputs := forward.get("differentiable"):
                lines.append(text.backward_line(outputs, backward))
        is_on_gpu = any_on_gpu(self._tensors)
        if is_on_gpu and self._symptom.kind in ("raises", "crash", "slower"):
            lines.append("torch.cuda.synchronize()")
        return lines


def _is_channels_last(tensor: Packed) -> bool:
    _, channels, height, width = tensor.shape
    return tensor.stride == [height * width * channels, 1, width * channels, channels]


def is_contiguous(shape: Sequence[int], stride: Sequence[int]) -> bool:
    return all(size <= 1 or stride[d] == math.prod(shape[d + 1 :]) for d, size in enumerate(shape))


def _nested(values: list[str], shape: Sequence[int]) -> str:
    if not shape:
        return values[0]
    step = len(values) // shape[0]
    rows = [_nested(values[at : at + step], shape[1:]) for at in range(0, len(values), step)]
    return f"[{', '.join(rows)}]"
