"""The agent's first process. It outlives the server and cleans up after it.

The runner holds the other end of standard input. However the runner ends, `kill -9` included,
that pipe closes, and the guardian ends every process below it and removes the staged files.
"""

import os
import resource
import select
import signal
import sys
from contextlib import suppress
from typing import Optional

from . import gpus, own_python, paths, processes, protocol, server


def main() -> None:
    root = sys.argv[1]
    del sys.path[0]
    with open(os.path.join(root, protocol.SETUP_FILE), "rb") as stream:
        setup = protocol.decode(stream.read())
    assert isinstance(setup, protocol.Setup)
    requests, replies = os.dup(0), os.dup(1)
    nothing = os.open(os.devnull, os.O_RDONLY)
    os.dup2(nothing, 0)
    os.close(nothing)
    os.dup2(2, 1)
    processes.adopt_orphans()
    own_python.put_first_on_path(root)
    for name, limit in setup.limits.items():
        _set_limit(name, limit)
    if setup.gpus:
        setup = setup._replace(gpus=gpus.numbered(setup.gpus))
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(setup.gpus.values())
        gpus.keep_driver_awake(requests, replies)

    code = _serve(root, setup, requests, replies)
    started = os.path.exists(os.path.join(root, server.STARTED))
    if code is not None and setup.preload and not started:
        # Importing torch failed. Each cell now meets that failure in a process of its own.
        code = _serve(root, setup._replace(preload=False), requests, replies)
    processes.kill_descendants()
    paths.remove(root)
    if code is not None:
        with suppress(OSError):
            os.write(replies, protocol.encode(protocol.Lost(code)))
    os._exit(0)


def _set_limit(name: str, soft: int) -> None:
    kind = getattr(resource, "RLIMIT_" + name.upper())
    hard = resource.getrlimit(kind)[1]
    above = hard != resource.RLIM_INFINITY and (soft == resource.RLIM_INFINITY or soft > hard)
    try:
        resource.setrlimit(kind, (soft, soft if above else hard))
    except ValueError:  # Only root raises a hard limit. The runner reports what the limit is.
        resource.setrlimit(kind, (hard, hard))


def _serve(root: str, setup: protocol.Setup, requests: int, replies: int) -> Optional[int]:
    """Runs a server. Gives its return code if it died, or None if the runner let go."""
    pid = os.fork()
    if pid == 0:
        os.setpgid(0, 0)
        server.serve(root, setup, requests, replies)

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
