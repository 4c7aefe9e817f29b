"""Holds the files that cells wrote, from when they are fetched until the run folder has them."""

import atexit
import itertools
import os
from collections.abc import Collection
from functools import cache
from pathlib import Path

from torch_matrix.backends.base import Channel
from torch_matrix.backends.cleanup import TempFolder

_NUMBERS = itertools.count()


def fetch(channel: Channel, folder: str, names: Collection[str]) -> dict[str, str]:
    """Bring a folder from an agent. Return the path of each named file that has arrived."""
    target = _holding_folder() / str(next(_NUMBERS))
    channel.fetch(folder, target)
    # Names and files come from inside the environment, where a case could have forged them.
    paths = {name: f"{target}/{name}" for name in names}
    return {n: p for n, p in paths.items() if os.path.realpath(p) == p and os.path.isfile(p)}


@cache
def _holding_folder() -> Path:
    folder = TempFolder()
    atexit.register(folder.remove)
    return folder.path
