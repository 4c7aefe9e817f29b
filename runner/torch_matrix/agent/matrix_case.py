"""What a case may import to check its tensors and to talk to the runner.

    from matrix_case import check_module, device
    check_module(torch.nn.Conv2d(3, 8, 3).to(device), torch.randn(2, 3, 16, 16, device=device))

The runner puts this file beside any script that mentions it. It runs from Python 3.6 and torch 1.3.
"""

import copy
import json
import math
import os
import sys
from typing import Any, Callable, Dict, Iterator, List, NoReturn, Optional, Sequence, Tuple

#: The relative error allowed for each precision: ten times its rounding or more.
TOLERANCES = {"float64": 1e-9, "float32": 5e-4, "tf32": 5e-3, "float16": 1e-2, "bfloat16": 5e-2}
_NUDGES = 3

_Named = List[Tuple[str, Any]]


def _torch() -> Any:
    import torch

    return torch


device = os.environ.get("MATRIX_DEVICE") or ("cuda" if _torch().cuda.is_available() else "cpu")
params: Dict[str, Any] = json.loads(os.environ.get("MATRIX_PARAMS") or "{}")


def _say(word: str, text: str) -> None:
    # The first newline ends any line that the script has left open.
    stream = sys.__stdout__ or sys.stdout  # The script may have sent its own output elsewhere.
    stream.write("\n::matrix::{} {}\n".format(word, " ".join(text.split())))
    stream.flush()


def stage(text: str) -> None:
    """Names what the script does next. A timeout or a crash is reported as being during it."""
    _say("stage", text)


def record(name: str, number: Any) -> None:
    """Keeps a number, or a tensor of one element, with the cell's result."""
    _say("value", f"{name}={float(number)!r}")


def skip(reason: str) -> NoReturn:
    """Ends the cell as `skipped`."""
    _say("skip", reason)
    sys.exit(0)


def wrong(message: str) -> NoReturn:
    """Ends the cell as `wrong`."""
    _say("wrong", message)
    sys.exit(1)


def check(
    name: str, tensor: Any, reference: Any = None, tolerance: Optional[float] = None
) -> float:
    """Ends the cell as `wrong` if `tensor` is not finite or is too far from `reference`.

    Returns the relative error, |tensor - reference| / |reference|. The tolerance follows the
    tensor's dtype, TF32 and any autocast that is on at the time. Integers must be exact.
    """
    if tensor is None:
        wrong(f"{name} is None")
    if not _torch().is_tensor(tensor):
        tensor = _torch().as_tensor(tensor)
    error = _error(name, tensor, reference)
    _require(name, error, _tolerance([tensor]) if tolerance is None else tolerance)
    return error


def check_module(module: Any, *inputs: Any, tolerance: Optional[float] = None) -> float:
    """Runs `module` forward and backward, and checks all of it against an fp64 copy on the CPU.

    Returns the largest relative error. The module must draw no random numbers: turn dropout off.
    """
    twin = copy.deepcopy(module).cpu().double()
    exact_inputs = _map(inputs, lambda x: _exact(x) if x.is_floating_point() else x.cpu())
    weights: List[Any] = []
    actual = _both_ways(module, inputs, weights)
    expected = _both_ways(copy.deepcopy(twin), exact_inputs, weights)
    if [name for name, _ in actual] != [name for name, _ in expected]:
        wrong("the module's outputs or gradients are not those of its fp64 copy")

    # A gradient that is zero in theory, such as that of a bias before a batch norm, is all
    # rounding in practice. It is measured against the size of the others.
    typical = max([_rms(tensor) for _, tensor in expected] or [0.0])

    def errors(results: _Named) -> List[float]:
        return [
            _error(name, tensor, reference, typical if _rms(reference) < 1e-12 * typical else 0.0)
            for (name, tensor), (_, reference) in zip(results, expected)
        ]

    found = errors(actual)
    base = _tolerance([*_tensors(inputs), *(tensor for _, tensor in actual)])
    allowed = [base if tolerance is None else tolerance] * len(found)
    # Rounding flips a few ReLUs, and that moves gradients far more than the rounding itself.
    # So a result may also be as far off as the exact one moves when all its inputs are nudged.
    for seed in range(1, _NUDGES + 1) if tolerance is None else ():
        if any(error > limit for error, limit in zip(found, allowed)):
            moved = errors(_nudged(twin, exact_inputs, weights, base, seed))
            allowed = [max(pair) for pair in zip(allowed, moved)]
    for (name, _), error, limit in zip(actual, found, allowed):
        _require(name, error, limit)
    return max(found or [0.0])


def _require(name: str, error: float, tolerance: float) -> None:
    if not error <= tolerance:
        wrong(f"{name} is off the reference: relative error {error:.2g}, tolerance {tolerance:.2g}")


def _exact(tensor: Any) -> Any:
    torch = _torch()
    if not torch.is_tensor(tensor):
        return torch.as_tensor(tensor, dtype=torch.float64)
    tensor = tensor.detach().cpu()
    if tensor.is_sparse:
        tensor = tensor.to_dense()
    if "complex" in str(tensor.dtype):
        tensor = torch.stack([tensor.real, tensor.imag], -1)
    return tensor.double()


def _rms(tensor: Any) -> float:
    return float(_exact(tensor).norm()) / math.sqrt(tensor.numel()) if tensor.numel() else 0.0


def _error(name: str, tensor: Any, reference: Any, least_rms: float = 0.0) -> float:
    value = _exact(tensor)
    exact = value if reference is None else _exact(reference)
    if value.shape != exact.shape:
        wrong(f"{name} has shape {tuple(value.shape)}, its reference {tuple(exact.shape)}")
    value, exact = value.reshape(-1), exact.reshape(-1)
    finite = _torch().isfinite(value)
    # An infinity is right where the reference has the same one, as in a mask.
    sound = finite if reference is None else finite | (value == exact)
    bad = value.numel() - int(sound.sum())
    if bad:
        wrong(f"{name} is not finite in {bad} of {value.numel()} entries")
    if not int(finite.sum()):
        return 0.0
    value, exact = value[finite], exact[finite]
    size = max(float(exact.norm()), least_rms * math.sqrt(exact.numel()))
    return float((value - exact).norm()) / (size or 1.0)


def _tolerance(tensors: Sequence[Any]) -> float:
    """That of the coarsest precision which may have had a part in these tensors."""
    precisions = []
    for tensor in tensors:
        dtype = str(tensor.dtype).replace("torch.", "")
        dtype = {"complex64": "float32", "complex128": "float64"}.get(dtype, dtype)
        if "float" in dtype:
            precisions.append(dtype)
        if dtype == "float32":
            precisions.append(_autocast_dtype(tensor.device.type) or dtype)
            precisions.append("tf32" if _may_use_tf32(tensor) else dtype)
    return max([TOLERANCES.get(name, max(TOLERANCES.values())) for name in precisions] or [0.0])


def _autocast_dtype(device_type: str) -> str:
    torch = _torch()
    if hasattr(torch, "get_autocast_dtype"):
        on, dtype = torch.is_autocast_enabled(device_type), torch.get_autocast_dtype(device_type)
    elif device_type == "cuda":
        on = getattr(torch, "is_autocast_enabled", bool)()
        dtype = getattr(torch, "get_autocast_gpu_dtype", lambda: torch.float16)()
    else:
        on, dtype = getattr(torch, "is_autocast_cpu_enabled", bool)(), "bfloat16"
    return str(dtype).replace("torch.", "") if on else ""


def _may_use_tf32(tensor: Any) -> bool:
    torch = _torch()
    if not tensor.is_cuda or torch.cuda.get_device_capability(tensor.device)[0] < 8:
        return False
    try:
        switches = (torch.backends.cudnn, getattr(torch.backends.cuda, "matmul", None))
        return any(getattr(switch, "allow_tf32", False) for switch in switches)
    except RuntimeError:  # The script has used the `fp32_precision` switches of torch 2.9.
        return True


def _both_ways(module: Any, inputs: Any, weights: List[Any]) -> _Named:
    """Outputs, and gradients of their sum under `weights`, which the first call draws.

    A plain sum would leave nothing to compare after a normalisation or a softmax.
    """
    torch = _torch()
    inputs = _map(inputs, lambda x: x.detach().requires_grad_(x.is_floating_point()))
    with torch.enable_grad():
        outputs = list(_tensors(module(*inputs)))
    results = [("output" if len(outputs) == 1 else f"output {i}", x) for i, x in enumerate(outputs)]
    sources = [(f"input {i}", x) for i, x in enumerate(_tensors(inputs))]
    sources = [(name, x) for name, x in [*sources, *module.named_parameters()] if x.requires_grad]
    outputs = [x for x in outputs if x.requires_grad]
    if not outputs or not sources:
        return results
    if not weights:
        generator = torch.Generator().manual_seed(0)
        weights.extend(_normal(x, generator).to(x.dtype) for x in outputs)
    # A scalar, since handing autograd the gradients makes torch 2 import sympy, for seconds.
    total = sum((x * w.to(x.device, x.dtype)).sum().cpu() for w, x in zip(weights, outputs))
    gradients = torch.autograd.grad(
        total,
        [x for _, x in sources],
        allow_unused=True,
    )
    named = zip(sources, gradients)
    return results + [(f"the gradient of {name}", g) for (name, _), g in named if g is not None]


def _nudged(twin: Any, inputs: Any, weights: List[Any], amount: float, seed: int) -> _Named:
    generator = _torch().Generator().manual_seed(seed)

    def nudge(x: Any) -> Any:
        return x * (1 + amount * _normal(x, generator)) if x.is_floating_point() else x

    module = copy.deepcopy(twin)
    for parameter in module.parameters():
        parameter.data.copy_(nudge(parameter.data))
    return _both_ways(module, _map(inputs, nudge), weights)


def _normal(like: Any, generator: Any) -> Any:
    torch = _torch()
    return torch.randn(like.shape, generator=generator, dtype=torch.float64, device="cpu")


def _tensors(value: Any) -> Iterator[Any]:
    if _torch().is_tensor(value):
        yield value
    elif isinstance(value, (dict, list, tuple)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _tensors(item)


def _map(value: Any, change: Callable[[Any], Any]) -> Any:
    """Changes each tensor in nested containers; a PackedSequence is a named tuple."""
    if _torch().is_tensor(value):
        return change(value)
    if isinstance(value, dict):
        return {key: _map(item, change) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        items = [_map(item, change) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    return value
