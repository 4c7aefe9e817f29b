"""Turns an environment's settings into the limits of a container."""

import re
import shutil
import sys
from collections.abc import Mapping
from functools import cache
from typing import Any

from torch_matrix.backends.docker.container import output_of
from torch_matrix.backends.docker.engine import Engine
from torch_matrix.model.environment import Environment

_UNLIMITED = -1
_ROWS = {
    "nofile": "open files",
    "nproc": "processes",
    "memlock": "locked memory",
    "stack": "stack size",
}


def shm_size(engine: Engine, env: Environment) -> int:
    """Return the API's `ShmSize`. The user's own image keeps the engine's default, which is 0."""
    if env.shm_size or env.is_users_own:
        return env.shm_size or 0
    if engine.is_local and sys.platform == "linux":
        return shutil.disk_usage("/dev/shm").total
    return int(engine.info["MemTotal"]) // 2  # What Linux gives its /dev/shm.


def ulimits(engine: Engine, image: str, soft: Mapping[str, int]) -> list[dict[str, Any]]:
    """Return the API's `Ulimits`. A hard limit is raised if need be, and never lowered.

    A rootless engine cannot raise one, so the soft limit stops there.
    """
    found = []
    for name, wanted in soft.items():
        hard = _hard_limits(engine, image).get(name, wanted)
        if hard != _UNLIMITED and (wanted == _UNLIMITED or wanted > hard):
            wanted = hard = hard if engine.has_security_option("rootless") else wanted
        found.append({"Name": name, "Soft": wanted, "Hard": hard})
    return found


@cache
def _hard_limits(engine: Engine, image: str) -> dict[str, int]:
    config = {
        "Image": image,
        "Entrypoint": ["cat", "/proc/self/limits"],
        "Env": ["NVIDIA_VISIBLE_DEVICES=void"],
        "HostConfig": {"NetworkMode": "none"},
    }
    table = dict(re.findall(r"(?m)^Max (.+?)  +\S+ +(\S+)", output_of(engine, config)))
    return {
        name: int(table[row]) if table[row].isdecimal() else _UNLIMITED
        for name, row in _ROWS.items()
        if row in table
    }
