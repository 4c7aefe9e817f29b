"""Starts agents, checks what they loaded, and keeps idle ones warm for later cells."""

import threading
from collections.abc import Hashable

from torch_matrix.agent.protocol import Ready
from torch_matrix.analysis.error_text import reason_in
from torch_matrix.backends.base import Backend
from torch_matrix.backends.launch import Launch
from torch_matrix.errors import BuildError, MatrixError
from torch_matrix.executors.agent_client import Agent, AgentLostError
from torch_matrix.executors.verify import verify
from torch_matrix.model.environment import Environment
from torch_matrix.model.result import Stack
from torch_matrix.trials.options import Progress
from torch_matrix.util.cancel import Cancel
from torch_matrix.util.redact import Redactor, public_variables

#: Each idle agent holds an imported torch, some hundreds of megabytes.
MOST_IDLE = 4


class Session:
    """One environment's agent on one host. It is started anew whenever it has ended."""

    ready: Ready
    stack: Stack

    def __init__(self, backend: Backend, launch: Launch) -> None:
        self.backend, self.launch = backend, launch
        #: A cell has changed the copied files that the agent's cells share.
        self.files_changed = False
        #: Its agent was started while the user's project did not build.
        self.lacks_project = False
        self._starting = threading.Lock()
        self._agent: Agent | None = None
        self._refusal: MatrixError | None = None

    def agent(self, progress: Progress, cancel: Cancel) -> Agent:
        """Return the running agent, starting it if need be."""
        with self._starting:
            cancel.check()
            if self._refusal is not None:
                raise self._refusal
            if self._agent is None or not self._agent.alive:
                self.close()
                try:
                    self._start(progress, cancel)
                except MatrixError as error:
                    self._refusal = error
                    self.close()
                    raise
            assert self._agent is not None
            return self._agent

    @property
    def is_warm(self) -> bool:
        return self._agent is not None and self._agent.alive

    def close(self) -> None:
        if self._agent is not None:
            self._agent.close()

    def _start(self, progress: Progress, cancel: Cancel) -> None:
        env, gpus = self.launch.env, self.launch.gpus
        for note in self.launch.notes():
            progress.note(note)
        self._agent = agent = Agent(self.backend.start(self.launch))
        self.files_changed = False
        try:
            with cancel.calling(agent.close):
                ready = agent.ready()
        except AgentLostError:
            cancel.check()
            self.backend.check()
            raise self._start_failure(agent) from None
        if ready.driver_problem:
            raise MatrixError(
                f"the GPU did not arrive in {env.name}: {ready.driver_problem}",
                "`matrix doctor` checks the driver and the container toolkit.",
            )
        for note in (*verify(env, ready.stack), *self.backend.notes(env)):
            progress.note(note)
        self.ready = ready
        self.stack = ready.stack | {"variables": public_variables(ready.stack["variables"])}
        if gpus:
            self.stack.setdefault("driver", gpus[0].driver)

    def _start_failure(self, agent: Agent) -> MatrixError:
        env = self.launch.env
        log = Redactor(env.set_variables)(agent.channel.errors())
        message = f"the agent did not start in {env.name}: {reason_in(log)}"
        if env.is_users_own:
            return BuildError(message, "It needs Python 3.6 or later, and an image needs `sh`.")
        return MatrixError(message)


class Sessions:
    """The idle sessions, of which the most recently used are kept."""

    def __init__(self) -> None:
        self._idle: list[tuple[Hashable, Session]] = []
        self._lock = threading.Lock()

    def take(self, key: Hashable, may_spin_briefly: bool) -> Session | None:
        with self._lock:
            for entry in self._idle:
                if entry[0] == key and (may_spin_briefly or not entry[1].launch.spins_briefly):
                    self._idle.remove(entry)
                    return entry[1]
        return None

    def put_back(self, key: Hashable, session: Session) -> None:
        if not session.is_warm:
            session.close()
            return
        with self._lock:
            self._idle.append((key, session))
            surplus, self._idle = self._idle[:-MOST_IDLE], self._idle[-MOST_IDLE:]
        for _, old in surplus:
            old.close()

    def close_those_of(self, env: Environment) -> None:
        """End the idle agents of an environment, with any layers."""
        with self._lock:
            gone = [e for e in self._idle if e[1].launch.env.without_layers is env.without_layers]
            self._idle = [entry for entry in self._idle if entry not in gone]
        for _, session in gone:
            session.close()

    def close(self) -> None:
        with self._lock:
            idle, self._idle = self._idle, []
        for _, session in idle:
            session.close()
