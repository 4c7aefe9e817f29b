"""The runner's end of the conversation with one agent."""

import itertools
import threading
from collections.abc import Callable
from concurrent.futures import Future
from concurrent.futures import TimeoutError as NoAnswer
from contextlib import suppress

from torch_matrix.agent import protocol
from torch_matrix.backends.base import Channel
from torch_matrix.errors import MatrixError
from torch_matrix.executors import kept_files

#: Seconds for the first `import torch` from a cold disk, and for a reply after a cell's deadline.
STARTUP = 600.0
SLACK = 30.0


class AgentLostError(Exception):
    """The agent died, or did not answer in time."""

    def __init__(self, code: int | None) -> None:
        #: The server's return code, where its guardian lived to tell it.
        self.code = code


class Agent:
    """A running agent. Safe to use from many threads."""

    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.alive = True
        self._code: int | None = None
        self._lock = threading.Lock()
        self._sending = threading.Lock()
        self._numbers = itertools.count(1)
        self._ready: Future[protocol.Message] = Future()
        self._waiting = {0: self._ready}
        threading.Thread(target=self._listen, daemon=True).start()

    def ready(self) -> protocol.Ready:
        """Wait until the agent has started."""
        message = self._await(self._ready, STARTUP)
        assert isinstance(message, protocol.Ready)
        return message

    def run(
        self,
        request: protocol.Request,
        while_paused: Callable[[], None] = lambda: None,
        reply_to: Callable[[str], str | None] = lambda _: None,
    ) -> protocol.Done | protocol.Answer:
        """Run a command. An `Answer` says why it could not be started.

        `reply_to` answers the questions of a command that has a job, and ends it with None.
        """
        message = self.ask(request, request.timeout + SLACK)
        while isinstance(message, protocol.Question):
            reply = protocol.Reply(message.id, reply_to(message.text))
            message = self.ask(reply, request.timeout + SLACK)
        if isinstance(message, protocol.Paused):
            while_paused()
            message = self.ask(protocol.Resume(message.id), request.timeout + SLACK)
        assert isinstance(message, protocol.Done | protocol.Answer)
        return self._with_files(message) if isinstance(message, protocol.Done) else message

    def _with_files(self, done: protocol.Done) -> protocol.Done:
        """Fetch the files that a command wrote. Any that do not arrive count as dropped."""
        if not done.kept:
            return done
        folder, kept = f"{protocol.KEPT}/{done.id}", {}
        with suppress(OSError, MatrixError):
            kept = kept_files.fetch(self.channel, folder, done.kept)
        with self._sending:
            self.channel.send(protocol.encode(protocol.Fetched(folder)))
        return done._replace(kept=kept, dropped=[*sorted(done.kept.keys() - kept), *done.dropped])

    def driver_problem(self) -> str:
        """Return why the driver no longer shows the agent's GPUs, or "" if it does."""
        message = self.ask(protocol.CheckGpus(), STARTUP)
        assert isinstance(message, protocol.Answer)
        if message.problem:
            self.close()  # A new container may get the GPU back.
        return message.problem

    def ask(
        self,
        request: protocol.Request | protocol.Resume | protocol.Reply | protocol.CheckGpus,
        seconds: float,
    ) -> protocol.Message:
        """Send a message, and wait for what the agent sends back to it."""
        reply: Future[protocol.Message] = Future()
        with self._lock:
            if not self.alive:
                raise AgentLostError(self._code)
            number = next(self._numbers)
            self._waiting[number] = reply
        with self._sending:
            self.channel.send(protocol.encode(request._replace(id=number)))
        return self._await(reply, seconds)

    def close(self) -> None:
        self.alive = False
        self.channel.close()

    def _await(self, reply: Future[protocol.Message], seconds: float) -> protocol.Message:
        try:
            return reply.result(min(seconds, threading.TIMEOUT_MAX))
        except NoAnswer:
            self.close()
            raise AgentLostError(None) from None

    def _listen(self) -> None:
        try:
            for line in self.channel.lines():
                # Anything else is the image's or the interpreter's own talk as it starts.
                if not line.startswith(protocol.START):
                    continue
                message = protocol.decode(line)
                if isinstance(message, protocol.Lost):
                    self._code = message.code
                    break
                with self._lock:
                    self._waiting.pop(getattr(message, "id", 0)).set_result(message)
        except (ValueError, KeyError, OSError):
            pass  # A reply cut short by the agent's death.
        finally:
            with self._lock:
                self.alive = False
                for reply in self._waiting.values():
                    reply.set_exception(AgentLostError(self._code))
