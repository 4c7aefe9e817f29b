"""Has the step limit count backward passes, in a script that has no optimizer."""

import functools
from typing import Any

import torch

from ..probes import steps
from .patches import patch


class _Passes:
    """Stands for an optimizer, each of whose steps is one backward pass."""

    def __init__(self) -> None:
        #: Not so once there is an optimizer, or within another pass, as a checkpoint's is.
        self.are_steps = True
        self.has_optimizer = False

    @steps.counted
    def step(self, backward: Any) -> Any:
        self.are_steps = False
        try:
            return backward()
        finally:
            self.are_steps = not self.has_optimizer


def install() -> None:
    passes = _Passes()
    plain, add_group = torch.autograd.backward, torch.optim.Optimizer.add_param_group

    @functools.wraps(plain)
    def backward(*args: Any, **kwargs: Any) -> Any:
        if not passes.are_steps:
            return plain(*args, **kwargs)
        return passes.step(functools.partial(plain, *args, **kwargs))

    def add_param_group(*args: Any, **kwargs: Any) -> Any:
        passes.has_optimizer, passes.are_steps = True, False
        return add_group(*args, **kwargs)

    patch(torch.autograd, "backward", backward)
    torch.optim.Optimizer.add_param_group = add_param_group
