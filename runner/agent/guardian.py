"""The agent's first process. It outlives the server and cleans up after it.

The runner holds the other end of standard input. However the runner ends, `kill -9` included,
that pipe closes, and the guardian ends every process below it and removes the staged files.
"""

import ctypes
import json
import os
import resource
import select
import shutil
import signal
import sys
from contextlib import suppress
from typing import Optional

from . import processes, server


def main() -> None:
    root, preload = sys.argv[1], sys.argv[2] == "fork"
    del sys.path[0]
    requests, replies = os.dup(0), os.dup(1)
    nothing = os.open(os.devnull, os.O_RDONLY)
    os.dup2(nothing, 0)
    os.close(nothing)
    os.dup2(2, 1)
    processes.adopt_orphans()
    for limit in sys.argv[3:]:
        _set_limit(*limit.split("="))
    if sys.platform == "linux" and os.environ.get("CUDA_VISIBLE_DEVICES"):
        _keep_driver_awake(requests, replies)

    code = _serve(root, preload, requests, replies)
    if code is not None and preload and not os.path.exists(os.path.join(root, server.STARTED)):
        # Importing torch failed. Each cell now meets that failure in a process of its own.
        code = _serve(root, False, requests, replies)
    processes.kill_descendants()
    shutil.rmtree(root, ignore_errors=True)
    if code is not None:
        with suppress(OSError):
            os.write(replies, b"\n" + json.dumps({"event": "lost", "code": code}).encode() + b"\n")
    os._exit(0)


def _set_limit(name: str, text: str) -> None:
    kind, soft = getattr(resource, "RLIMIT_" + name.upper()), int(text)
    hard = resource.getrlimit(kind)[1]
    above = hard != resource.RLIM_INFINITY and (soft == resource.RLIM_INFINITY or soft > hard)
    resource.setrlimit(kind, (soft, soft if above else hard))


def _keep_driver_awake(*pipes: int) -> None:
    """The first process to start CUDA sets the driver up, and the last one takes it down again.

    This one spares each cell that. It makes no context, and holds only 4 MiB of an H100.
    """
    if os.fork():
        return
    try:
        processes.end_with_parent()
        for descriptor in pipes:
            os.close(descriptor)
        if ctypes.CDLL("libcuda.so.1").cuInit(0) == 0:
            signal.pause()
    finally:
        os._exit(0)


def _serve(root: str, preload: bool, requests: int, replies: int) -> Optional[int]:
    """Runs a server. Gives its return code if it died, or None if the runner let go."""
    pid = os.fork()
    if pid == 0:
        os.setpgid(0, 0)
        server.serve(root, preload, requests, replies)

    stopping = []
    endings = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
    before = [signal.signal(number, lambda *_: stopping.append(True)) for number in endings]
    hangup = select.poll()
    hangup.register(requests, select.POLLHUP | getattr(select, "POLLRDHUP", 0))
    try:
        while not stopping and not hangup.poll(100):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                return processes.return_code(status) or None
        processes.kill(pid)
        return None
    finally:
        for index, number in enumerate(endings):
            signal.signal(number, before[index])
