"""Makes a script that sets no seed repeat itself. One that does is not affected."""

import os
import random
import sys
from typing import Any

import torch

from ..probes.imports import after_import


def seed(number: int) -> None:
    random.seed(number)
    torch.manual_seed(number)
    if "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(number)
    entropy = _entropy(number)

    def seed_numpy(module: Any) -> None:
        """`default_rng()` and `RandomState()` ask the system for their seed."""
        module.randbits = entropy.getrandbits

    def seed_gym(module: Any) -> None:
        """Old releases of gym ask the system themselves, and not through NumPy."""
        if not hasattr(module, "create_seed"):
            return
        plain = module.create_seed

        def create_seed(a: Any = None, max_bytes: int = 8) -> Any:
            return plain(entropy.getrandbits(63) if a is None else a, max_bytes)

        module.create_seed = create_seed

    after_import("numpy.random.bit_generator", seed_numpy)
    after_import("numpy.random._bit_generator", seed_numpy)  # NumPy 1.18
    after_import("gym.utils.seeding", seed_gym)


def _entropy(number: int) -> random.Random:
    """Stand in for the system's randomness, of which each fork, such as a worker, has its own."""
    entropy, forks = random.Random(number), random.Random(~number)
    if hasattr(os, "register_at_fork"):  # Python 3.7
        os.register_at_fork(
            before=forks.random,
            after_in_child=lambda: entropy.seed(entropy.random() + forks.random()),
        )
    return entropy
