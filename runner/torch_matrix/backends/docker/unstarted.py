"""Removes containers that were made but never started: the engine itself removes only the others.

As a program, it takes an engine's address and a container's name. A cleanup process runs it.
"""

import os
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path

import torch_matrix
from torch_matrix.backends.cleanup import CleanupProcess
from torch_matrix.backends.docker.engine import Engine
from torch_matrix.build.dockerfile import LABEL

OWNER = f"{LABEL}.owner"
#: Seconds. The engine may still be making the container when its runner dies.
_REMOVE_TIMEOUT = 5


def start_cleanup(engine: Engine, name: str) -> CleanupProcess:
    """Start a container's cleanup process, in a folder where no user's module shadows ours."""
    home = Path(torch_matrix.__file__).parent.parent
    return CleanupProcess(sys.executable, "-m", __name__, engine.address, name, folder=home)


def remove_abandoned(engine: Engine) -> int:
    """Remove and count the containers that this machine's dead runners left behind."""
    removed = 0
    with engine.talking("list containers"):
        containers = engine.api.containers(all=True, filters={"label": OWNER})
    for container in containers:
        machine, _, pid = container["Labels"][OWNER].rpartition(":")
        if machine == socket.gethostname() and container["State"] != "running" and _is_gone(pid):
            with suppress(OSError):
                engine.api.remove_container(container["Id"], force=True, v=True)
                removed += 1
    return removed


def _is_gone(pid: str) -> bool:
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return True
    except (OSError, ValueError):
        pass
    return False


def _remove(address: str, name: str) -> None:
    api, deadline = Engine(address).api, time.monotonic() + _REMOVE_TIMEOUT
    while time.monotonic() < deadline:
        with suppress(OSError):
            api.remove_container(name, force=True, v=True)
            return
        time.sleep(0.1)


if __name__ == "__main__":
    _remove(*sys.argv[1:])
