"""Writes arguments as Python source, with a variable for each tensor."""

import math
from typing import Any, Dict, List, Sequence, Tuple

import torch

from .tensors import is_plain

_LONGEST = 512


class NoSourceError(Exception):
    """A value cannot be rebuilt in another environment."""


class SourceWriter:
    """Collects the tensors of one call. One that is passed twice has one variable."""

    def __init__(self) -> None:
        self.tensors: List[Tuple[str, Any]] = []

    def arguments(self, args: Sequence[Any], kwargs: Dict[str, Any]) -> str:
        parts = [self.of(value) for value in args]
        return ", ".join(parts + [f"{name}={self.of(value)}" for name, value in kwargs.items()])

    def index(self, value: Any) -> str:
        """Return what stands between square brackets."""
        if type(value) is tuple and len(value) > 1:
            return ", ".join(map(self.index, value))
        if isinstance(value, slice):
            parts = [value.start, value.stop] + ([] if value.step is None else [value.step])
            return ":".join("" if part is None else self.of(part) for part in parts)
        return self.of(value)

    def of(self, value: Any) -> str:
        if isinstance(value, torch.Tensor):
            return self._variable(value)
        if value is Ellipsis:
            return "..."
        if value is None or type(value) in (bool, int, str, complex):
            return ascii(value)
        if isinstance(value, float):
            return repr(float(value)) if math.isfinite(value) else f'float("{float(value)}")'
        if isinstance(value, torch.device):
            return "device" if value.type == "cuda" else repr(value.type)
        if isinstance(value, (torch.dtype, torch.layout, type(torch.contiguous_format))):
            return str(value)
        if isinstance(value, slice):
            return f"slice({self.arguments([value.start, value.stop, value.step], {})})"
        if isinstance(value, torch.nn.utils.rnn.PackedSequence):
            return f"torch.nn.utils.rnn.PackedSequence({self.arguments(value, {})})"
        if isinstance(value, (tuple, list, range)) and len(value) <= _LONGEST:
            items = self.arguments(value, {})
            if isinstance(value, tuple):
                return f"({items},)" if len(value) == 1 else f"({items})"
            return f"[{items}]"
        if type(value).__module__ == "numpy" and getattr(value, "ndim", 1) == 0:
            return self.of(value.item())
        raise NoSourceError

    def _variable(self, tensor: Any) -> str:
        if not is_plain(tensor):
            raise NoSourceError
        for name, known in self.tensors:
            if known is tensor:
                return name
        self.tensors.append((f"x{len(self.tensors)}", tensor))
        return self.tensors[-1][0]
