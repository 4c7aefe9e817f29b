"""Turns tensors into raw bytes and back, in ways that every release from 1.4 has."""

import base64
import ctypes
import zlib
from typing import Any, Dict, List, Sequence, Tuple

import torch

from .text import standard_strides

#: A prime, so that a sample which is repeated to fill a tensor does not line up with its rows.
SAMPLE = 16_381


def is_plain(value: Any) -> bool:
    """Whether this is a tensor with ordinary memory behind it."""
    return (
        type(value) in (torch.Tensor, torch.nn.Parameter)
        and value.layout == torch.strided
        and value.device.type in ("cpu", "cuda")
        and not value.is_quantized
        and not getattr(value, "is_nested", False)
    )


def tensors_in(value: Any) -> List[Any]:
    """Return the plain tensors in a value, or in the tuples, lists and dicts that it is made of."""
    if isinstance(value, torch.Tensor):
        return [value] if is_plain(value) else []
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, (tuple, list)) and not (value and isinstance(value[0], float)):
        return [tensor for item in value for tensor in tensors_in(item)]
    return []


def wait_for_gpu() -> None:
    """Wait until the GPU has done its queued work, if this process uses one."""
    if torch.cuda._initialized and not torch.cuda._is_in_bad_fork():
        torch.cuda.synchronize()


def has_standard_strides(tensor: Any) -> bool:
    return list(tensor.stride()) == standard_strides(tensor.shape)


def is_complex(tensor: Any) -> bool:
    return bool(getattr(tensor.dtype, "is_complex", False))


def has_fractions(tensor: Any) -> bool:
    return bool(tensor.dtype.is_floating_point) or is_complex(tensor)


def real(tensor: Any) -> Any:
    """Return a tensor's values in a type that every operation takes."""
    tensor = tensor.detach()
    if is_complex(tensor):
        tensor = torch.view_as_real(tensor.clone())
    return tensor if tensor.dtype in (torch.float32, torch.float64) else tensor.float()


def is_finite(tensor: Any) -> bool:
    return not has_fractions(tensor) or (real(tensor) * 0).sum().item() == 0


def has_nan(tensor: Any) -> bool:
    values = real(tensor)
    return bool((values != values).any().item())


def span(tensor: Any) -> Tuple[float, float]:
    values = real(tensor)
    return values.min().item(), values.max().item()


def outline(tensor: Any) -> Dict[str, Any]:
    """Return all that describes a tensor but its values."""
    return {
        "dtype": str(tensor.dtype),
        "shape": list(tensor.shape),
        "stride": list(tensor.stride()),
        "device": tensor.device.type,
        "grad": bool(tensor.requires_grad),
    }


def pack(tensor: Any, most: int) -> Dict[str, Any]:
    """Return a tensor as data. Of one with more than `most` elements, only a sample is kept."""
    packed, values = outline(tensor), _without_repeats(tensor.detach())
    if values.numel() > most:
        packed["sampled"] = True
        while values.dim() > 1 and values[0].numel() >= SAMPLE:
            values = values[0]
        values = values[: SAMPLE // values[0].numel() + 1].reshape(-1)[:SAMPLE]
    data = to_bytes(values)
    if not has_fractions(tensor):
        data = zlib.compress(data, 1)
    packed["data"] = base64.b64encode(data).decode()
    return packed


def to_bytes(tensor: Any) -> bytes:
    copy = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu").copy_(tensor)
    return ctypes.string_at(copy.data_ptr(), copy.numel() * copy.element_size())


def _without_repeats(tensor: Any) -> Any:
    for dim, (size, stride) in enumerate(zip(tensor.shape, tensor.stride())):
        if stride == 0 and size > 1:
            tensor = tensor.narrow(dim, 0, 1)
    return tensor


def dtype_named(name: str) -> Any:
    return getattr(torch, name.partition(".")[2])


def unpack(packed: Dict[str, Any]) -> Any:
    """Return the values that `pack` kept, in the tensor's shape, on the CPU."""
    shape, data = packed["shape"], base64.b64decode(packed["data"])
    empty = torch.empty(0, dtype=dtype_named(packed["dtype"]), device="cpu")
    if not has_fractions(empty):
        data = zlib.decompress(data)
    values = empty.new_empty(len(data) // empty.element_size())
    ctypes.memmove(values.data_ptr(), data, len(data))
    kept = [min(size, 1) if step == 0 else size for size, step in zip(shape, packed["stride"])]
    if packed.get("sampled"):
        count = torch.Size(kept).numel()
        values = values.repeat(count // len(values) + 1)[:count]
    return values.view(kept).expand(shape)


def laid_out(values: Any, stride: Sequence[int], dtype: Any, device: str) -> Any:
    """Return a copy of the values with these strides."""
    shape = values.shape
    kept = [min(size, 1) if step == 0 else size for size, step in zip(shape, stride)]
    values = values[tuple(slice(size) for size in kept)]
    tensor = torch.empty_strided(kept, list(stride), dtype=dtype, device=device).copy_(values)
    return tensor if kept == list(shape) else tensor.expand(shape)


def wave(count: int) -> Any:
    """Return numbers between -1 and 1 that look random, and are the same in every release."""
    return torch.arange(count, dtype=torch.float64, device="cpu").cos()


def moved(values: Any, fraction: float, phase: int = 0) -> Any:
    """Return the values as a little more rounding might have left them."""
    if not fraction or not values.dtype.is_floating_point:
        return values
    factors = 1 + fraction * wave(values.numel() + phase)[phase:].view(values.shape)
    return (values.double() * factors.to(values.device)).to(values.dtype)


def digest(tensor: Any, most: int) -> Dict[str, Any]:
    """Return numbers by which two results can be compared, as doubles.

    They are the tensor's own if it has at most `most`. Otherwise they are a sample, and weighted
    sums to which every element adds.
    """
    values = tensor.detach().cpu()
    values = (real(values) if is_complex(values) else values).double().reshape(-1)
    count = len(values)
    if count > most:
        rows = most // 2
        width = -(-count // rows)
        padded = torch.cat([values, values.new_zeros(rows * width - count)]).view(rows, width)
        finite = torch.where(padded * 0 == 0, padded, padded.new_zeros(()))
        sums = finite.mv(wave(width) + 0.1) / width**0.5
        not_finite = (padded - finite).sum(1)
        values = torch.cat([values[:: width | 1], sums + not_finite])
    found = {"dtype": str(tensor.dtype), "shape": list(tensor.shape), "whole": count <= most}
    return dict(found, values=base64.b64encode(to_bytes(values)).decode())
