"""Reaches Podman, through the Docker API that it serves."""

import atexit
import os
import shutil
import subprocess
import time
from functools import cache
from pathlib import Path

from torch_matrix.backends.cleanup import TempFolder
from torch_matrix.errors import HostError
from torch_matrix.util.text import one_line

_START_TIMEOUT = 30
#: Ends the service when its input closes, which is when the runner ends, however that is.
_SERVE = 'exec 3<&0; (read -r line <&3; kill $$) & exec podman system service --time=0 "$0"'


def is_installed() -> bool:
    return shutil.which("podman") is not None


def socket_url() -> str:
    """Return the address of this user's Podman service, or "" if none is set up."""
    home = "/run" if os.geteuid() == 0 else os.environ.get("XDG_RUNTIME_DIR", "/run/user/none")
    path = f"{home}/podman/podman.sock"
    return f"unix://{path}" if os.access(path, os.W_OK) else ""


@cache
def start_service() -> tuple[str, "subprocess.Popen[bytes]"]:
    """Start a service that lasts as long as this process. Return its address, and the process."""
    folder = TempFolder()
    atexit.register(folder.remove)
    path, log = folder.path / "podman.sock", folder.path / "log"
    with log.open("wb") as output:
        service = subprocess.Popen(
            ["/bin/sh", "-c", _SERVE, f"unix://{path}"],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            cwd="/",
            start_new_session=True,
        )
    deadline = time.monotonic() + _START_TIMEOUT
    while not Path(path).exists():
        if service.poll() is not None or time.monotonic() > deadline:
            cause = one_line(log.read_text(errors="replace")[-300:]) or "timed out"
            raise HostError(f"Podman does not start: {cause}", "`podman info` must work.")
        time.sleep(0.02)
    return f"unix://{path}", service
