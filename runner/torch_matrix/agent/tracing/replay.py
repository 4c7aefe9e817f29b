"""Runs described calls for the runner, one after another, until it is told to end.

A trial is a dict. It has a `call`, unless that is the last trial's, and may have:

    crop       by tensor: a start and a length for each dimension
    fill       by tensor: `randn`, `rand`, `ones` or `zeros` for its values; `own` for a module's
    standard   the names of tensors that get standard strides in place of their own
    backward   the gradients to start from: `ones`, `wave` or `real`
    wide, cpu  compute in float64; compute on the CPU
    jitter     move each input by about this fraction of itself
    change     a workaround, as `changes.py` describes it
    most       results with more elements are summarised
    whole      return results as tensors, with `noise` added and in the `dtypes` given
    inputs     the names of inputs whose values to return, in place of running the call
    timed      return the least time of several runs
"""

import re
import signal
import time
import warnings
from typing import Any, Dict, List, Optional

import torch

from . import link, settings, tensors, text
from .changes import converted, format_gradients, format_weights, restored
from .describe import MOST_BYTES

#: A call that takes longer counts as one that killed the process.
MOST_SECONDS = 300
_MOST = 2048
#: What calls keep from one trial to the next, such as an optimizer's averages.
_kept: Dict[Any, Any] = {}


def serve() -> None:
    warnings.simplefilter("ignore")
    answer: Dict[str, Any] = {"defaults": settings.DEFAULTS}
    call: Dict[str, Any] = {}
    values: Dict[str, Any] = {}
    threads = torch.get_num_threads()
    while True:
        trial = link.ask(answer)
        signal.alarm(MOST_SECONDS)
        if "call" in trial:
            call, values = trial["call"], {}
        # Idle threads spin, and would slow the script that waits for a small call.
        is_small = sum(torch.Size(packed["shape"]).numel() for packed in call["tensors"]) < 1 << 20
        torch.set_num_threads(1 if is_small and not trial.get("timed") else threads)
        answer = _Replay(call, values, trial).answer()
        signal.alarm(0)


def form_of(value: Any, label: str, results: Dict[str, Any]) -> Any:
    """Put the parts of a result into `results`, by their source, and return how they nest."""
    if not isinstance(value, (tuple, list)):
        results[label] = value
        return label
    fields = getattr(value, "_fields", None) or getattr(value, "__match_args__", None)
    if not fields and "return_types" in str(type(value)):
        fields = re.findall(r"^(\w+)=", repr(value), re.MULTILINE)
    items = [form_of(item, f"{label}[{n}]", results) for n, item in enumerate(value)]
    return {"type": type(value).__name__, "fields": fields, "items": items}


class _Replay:
    def __init__(self, call: Dict[str, Any], values: Dict[str, Any], trial: Dict[str, Any]) -> None:
        self._call, self._values, self._trial = call, values, trial
        self._change = trial.get("change", {})
        self._is_on_gpu = any(packed["device"] == "cuda" for packed in call["tensors"])
        self._device = "cpu" if trial.get("cpu") or not torch.cuda.is_available() else "cuda"
        self._names: Dict[str, Any] = {"torch": torch, "device": self._device, "kept": _kept}
        self._inputs: Dict[str, Any] = {}
        self._stage = "setup"
        self._found: Dict[str, Any] = {"differentiable": []}

    def answer(self) -> Dict[str, Any]:
        try:
            switches = dict(self._call["switches"], **self._change.get("switches", {}))
            with settings.switched(switches):
                results = self._run()
            self._stage = "setup"
            self._found["results"] = {name: self._sent(name, r) for name, r in results.items()}
        except Exception as error:
            self._found.update(error=f"{type(error).__name__}: {error}"[:2000], stage=self._stage)
            try:
                tensors.wait_for_gpu()
            except RuntimeError:  # Such an error of the GPU's lasts as long as the process.
                self._found["must_restart"] = True
        return self._found

    def _run(self) -> Dict[str, Any]:
        self._make_inputs()
        if "inputs" in self._trial:
            given, most = dict(self._names, **self._inputs), self._trial["most"]
            wanted = self._trial["inputs"]
            self._found["inputs"] = {name: tensors.digest(given[name], most) for name in wanted}
            return {}
        before = {name: x.detach().clone() for name, x in self._inputs.items()}
        state = self._random_state()
        self._stage = "forward"
        results: Dict[str, Any] = {}
        self._found["form"] = form_of(self._forward(), "out", results)
        self._found["random"] = state != self._random_state()
        outputs = [label for label, r in results.items() if getattr(r, "requires_grad", False)]
        self._found["differentiable"] = outputs
        results.update((n, x) for n, x in self._inputs.items() if not _same(x, before[n]))
        if self._call["module"]:  # Some releases replace a buffer, and others change it.
            results.update((f"m.{name}", x) for name, x in self._names["m"].named_buffers())
        if outputs and self._trial.get("backward"):
            self._stage = "backward"
            self._backward(outputs)
            results.update(
                (f"{n}.grad", x.grad) for n, x in self._inputs.items() if x.requires_grad
            )
        if self._trial.get("timed"):
            self._found["seconds"] = min(self._seconds(outputs) for _ in range(9))
        return results

    def _seconds(self, outputs: List[str]) -> float:
        began = time.perf_counter()
        self._forward()
        if outputs and self._trial.get("backward"):
            self._backward(outputs)
        return time.perf_counter() - began

    def _random_state(self) -> List[bytes]:
        states = [torch.get_rng_state()]
        if (self._is_on_gpu and self._device == "cuda") or torch.cuda._initialized:
            states.append(torch.cuda.get_rng_state())
        return [tensors.to_bytes(state) for state in states]

    def _make_inputs(self) -> None:
        """Make the tensors and then the module, in the order in which a reproducer does."""
        torch.manual_seed(0)
        state = []
        for number, packed in enumerate(self._call["tensors"]):
            if packed["name"].startswith("m."):
                state.append(packed)
                continue
            values = self._values_of(packed, number)
            stride = self._strides(packed, values.shape)
            tensor = tensors.laid_out(values, stride, self._dtype(packed), self._place(packed))
            tensor.requires_grad_(packed["grad"] and self._call["grad"])
            self._names[packed["name"]] = tensor
            if packed["name"].startswith("x"):
                self._inputs[packed["name"]] = tensor
        if self._call["module"]:
            self._make_module(state)
            format_weights(self._names["m"], self._change)

    def _make_module(self, state: List[Dict[str, Any]]) -> None:
        module = self._names["m"] = eval(self._call["module"], self._names)
        if state:
            module.to(self._place(state[0]), self._dtype(state[0]))
        own = dict([*module.named_parameters(), *module.named_buffers()])
        for number, packed in enumerate(state):
            tensor = self._inputs[packed["name"]] = own[packed["name"][2:]]
            if self._trial.get("fill", {}).get(packed["name"]) != "own":
                tensor.data.copy_(self._values_of(packed, number))
            stride = self._strides(packed, tensor.shape)
            if list(tensor.stride()) != stride:
                tensor.data = tensors.laid_out(tensor.data, stride, tensor.dtype, tensor.device)
            if tensor.is_leaf and tensor.dtype.is_floating_point:
                tensor.requires_grad_(packed["grad"])

    def _strides(self, packed: Dict[str, Any], shape: List[int]) -> List[int]:
        if packed["name"] in self._trial.get("standard", ()):
            return text.standard_strides(shape)
        return text.strides_for(shape, packed["shape"], packed["stride"])

    def _values_of(self, packed: Dict[str, Any], number: int) -> Any:
        name = packed["name"]
        crop = self._trial.get("crop", {}).get(name) or [[0, size] for size in packed["shape"]]
        fill = self._trial.get("fill", {}).get(name)
        if fill:
            return getattr(torch, fill)([length for _, length in crop])
        if name not in self._values:
            self._values[name] = tensors.unpack(packed)
        values = self._values[name][tuple(slice(start, start + length) for start, length in crop)]
        values, jitter = values.to(self._dtype(packed)), self._trial.get("jitter", 0)
        if jitter and values.dtype.is_floating_point and values.numel():
            # Zeros move a little too, which breaks their ties.
            nudge = tensors.wave(values.numel()).view(values.shape).abs() * jitter**2
            values = tensors.moved(values, jitter, number) + nudge.to(values.dtype)
        return values

    def _dtype(self, packed: Dict[str, Any]) -> Any:
        dtype = tensors.dtype_named(packed["dtype"])
        if self._trial.get("wide") and getattr(dtype, "is_complex", False):
            return torch.complex128
        return torch.float64 if self._trial.get("wide") and dtype.is_floating_point else dtype

    def _place(self, packed: Dict[str, Any]) -> str:
        return self._device if packed["device"] == "cuda" else "cpu"

    def _forward(self) -> Any:
        body, method = list(self._call["body"]), self._change.get("convert")
        if self._change.get("keyword"):
            last = max(n for n, line in enumerate(body) if line.endswith(")"))
            body[last] = text.with_keyword(body[last], self._change["keyword"])
        if "rename" in self._change:
            body[-1] = text.renamed(body[-1], self._change["rename"])
        autocast = self._call["autocast"]
        if self._trial.get("wide") or self._trial.get("cpu") or method in text.RESTORED:
            autocast = []
        plain = {name: x for name, x in self._inputs.items() if name.startswith("x")}
        if method:
            self._names.update((name, converted(x, method)) for name, x in plain.items())
        exec("\n".join(text.within_modes(body, self._call["grad"], autocast)), self._names)
        if method and plain:
            self._names["out"] = restored(self._names["out"], plain["x0"], method)
        format_gradients(self._names["out"], self._change)
        tensors.wait_for_gpu()
        return self._names["out"]

    def _backward(self, outputs: List[str]) -> None:
        gradients = self._trial["backward"]
        if gradients == "real":  # A result that no gradient reached has none recorded.
            for number, label in enumerate(outputs):
                if f"g{number}" not in self._names:
                    self._names[f"g{number}"] = torch.zeros_like(eval(label, self._names))
        exec(text.backward_line(outputs, gradients), self._names)
        tensors.wait_for_gpu()

    def _sent(self, label: str, result: Any) -> Dict[str, Any]:
        if not isinstance(result, torch.Tensor):
            is_simple = result is None or isinstance(result, (bool, int, float, str))
            return {"value": result if is_simple else type(result).__name__}
        if result.is_sparse:
            result = result.to_dense()
        if not self._trial.get("whole"):
            digest = tensors.digest(result, self._trial.get("most", _MOST))
            if self._trial.get("wide") and result.numel():
                digest["largest"] = max(map(abs, tensors.span(result)))
            return digest
        dtype: Optional[str] = self._trial.get("dtypes", {}).get(label)
        result = tensors.moved(result.detach(), self._trial.get("noise", 0))
        packed = tensors.pack(
            result.to(tensors.dtype_named(dtype)) if dtype else result, MOST_BYTES
        )
        return dict(packed, device="cuda") if self._trial.get("cpu") and self._is_on_gpu else packed


def _same(tensor: Any, before: Any) -> bool:
    return tensor.shape == before.shape and tensors.to_bytes(tensor.detach()) == tensors.to_bytes(
        before
    )
