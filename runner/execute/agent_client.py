"""The runner's end of the conversation with one agent."""

import itertools
import json
import threading
from concurrent.futures import Future
from concurrent.futures import TimeoutError as NoAnswer
from typing import Any

from runner.backends.base import Channel
from runner.store.results import Stack

#: Seconds for the first `import torch` from a cold disk, and for a reply after a cell's deadline.
STARTUP = 600.0
SLACK = 30.0


class AgentLostError(Exception):
    def __init__(self, code: int | None) -> None:
        #: The server's return code, where its guardian lived to tell it.
        self.code = code


class Agent:
    """Safe to use from many threads. Each `run` is one cell."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.alive = True
        self._code: int | None = None
        self._lock = threading.Lock()
        self._sending = threading.Lock()
        self._numbers = itertools.count(1)
        self._ready: Future[dict[str, Any]] = Future()
        self._waiting = {0: self._ready}
        threading.Thread(target=self._listen, daemon=True).start()

    def stack(self) -> Stack:
        """Waits until the agent has started."""
        return dict(self._await(self._ready, STARTUP)["stack"])

    def run(self, request: dict[str, Any]) -> dict[str, Any]:
        reply: Future[dict[str, Any]] = Future()
        with self._lock:
            if not self.alive:
                raise AgentLostError(self._code)
            number = next(self._numbers)
            self._waiting[number] = reply
        with self._sending:
            self.channel.send(json.dumps({**request, "id": number}).encode() + b"\n")
        return self._await(reply, request["timeout"] + SLACK)

    def close(self) -> None:
        self.alive = False
        self.channel.close()

    def _await(self, reply: "Future[dict[str, Any]]", seconds: float) -> dict[str, Any]:
        try:
            return reply.result(min(seconds, threading.TIMEOUT_MAX))
        except NoAnswer:
            self.close()
            raise AgentLostError(None) from None

    def _listen(self) -> None:
        try:
            for line in self.channel.lines():
                # Anything else is the image's or the interpreter's own talk as it starts.
                if not line.startswith(b'{"event": '):
                    continue
                message = json.loads(line)
                if message["event"] == "lost":
                    self._code = message["code"]
                    break
                with self._lock:
                    self._waiting.pop(message.get("id", 0)).set_result(message)
        except (ValueError, KeyError, OSError):
            pass  # A reply cut short by the agent's death.
        finally:
            with self._lock:
                self.alive = False
                for reply in self._waiting.values():
                    reply.set_exception(AgentLostError(self._code))
