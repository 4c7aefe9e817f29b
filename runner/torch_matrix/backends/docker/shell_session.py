"""Joins the user's terminal, or pipes, to a container."""

import os
import signal
import socket
import sys
import termios
import threading
import tty
from contextlib import suppress

from torch_matrix.backends.docker.container import Container
from torch_matrix.backends.docker.engine import Engine


def is_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


class ShellSession:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def before_start(self, container: Container) -> None:
        """Ask for the exit status now, since the container is removed as soon as it ends."""
        api = self._engine.api
        with self._engine.talking("wait for a container"):
            url = f"{api.base_url}/v{api.api_version}/containers/{container.id}/wait"
            self._exit = api.post(url, params={"condition": "removed"}, stream=True)

    def interact(self, container: Container) -> int:
        threading.Thread(target=self._forward_input, args=(container,), daemon=True).start()
        if is_terminal():
            self._show_terminal(container)
        else:
            for is_error, data in container.frames():
                stream = sys.stderr if is_error else sys.stdout
                stream.buffer.write(data)
                stream.flush()
        with self._engine.talking("read a container's exit status"):
            return int(self._exit.json()["StatusCode"])

    def _forward_input(self, container: Container) -> None:
        assert container.socket is not None
        with suppress(OSError):
            while data := os.read(sys.stdin.fileno(), 1 << 16):
                container.send(data)
            container.socket.shutdown(socket.SHUT_WR)

    def _show_terminal(self, container: Container) -> None:
        def resize(*_: object) -> None:
            columns, rows = os.get_terminal_size()
            with suppress(OSError):
                self._engine.api.resize(container.id, rows, columns)

        assert container.socket is not None
        resize()
        signal.signal(signal.SIGWINCH, resize)
        before = termios.tcgetattr(sys.stdin)
        tty.setraw(sys.stdin)
        try:
            while data := container.socket.recv(1 << 16):
                sys.stdout.buffer.write(data)
                sys.stdout.flush()
        finally:
            termios.tcsetattr(sys.stdin, termios.TCSADRAIN, before)
