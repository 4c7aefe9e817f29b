"""Writes a call as source and raw bytes, which any release can run."""

from typing import Any, Dict, List, Tuple

import torch

from . import settings, tensors
from .calls import Call
from .source import NoSourceError, SourceWriter

#: A tensor with more elements is sampled. Indexes and masks compress well, and mean more whole.
MOST_FLOATS = 1 << 15
MOST_INTEGERS = 1 << 21
#: The most that a call which is wanted whole may hold.
MOST_BYTES = 256 << 20


def describe(call: Call, is_whole: bool) -> Tuple[Dict[str, Any], List[Any]]:
    """Return the call as data, and its tensors in the order in which that lists them."""
    source = SourceWriter()
    body, state = call.body(source, is_whole), call.state()
    named = source.tensors + [(f"m.{key}", tensor) for key, tensor in state.items()]
    if not all(tensors.is_plain(tensor) for _, tensor in named):
        raise NoSourceError
    size = sum(tensor.numel() * tensor.element_size() for _, tensor in named)
    packed = []
    for name, tensor in named:
        most = MOST_FLOATS if tensors.has_fractions(tensor) else MOST_INTEGERS
        if is_whole and size <= MOST_BYTES:
            most = MOST_BYTES
        packed.append(dict(tensors.pack(tensor, most), name=name))
    described = {
        "module": call.module(),
        "body": body,
        "tensors": packed,
        "grad": torch.is_grad_enabled(),
        "autocast": settings.autocast(),
        "switches": settings.changed(),
        "options": call.options(),
    }
    return described, [tensor for _, tensor in named]
