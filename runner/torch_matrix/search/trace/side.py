"""One environment of a trace: watched runs of the script, and replays of single calls."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from torch_matrix.agent import protocol
from torch_matrix.errors import MatrixError
from torch_matrix.executors.agent_client import Agent, AgentLostError
from torch_matrix.executors.cell_runner import CellRunner
from torch_matrix.model.cell import Cell, Tracing
from torch_matrix.model.result import MEASURED
from torch_matrix.search.trace.messages import RecordedCall, TracerMessage
from torch_matrix.search.trace.watched import Watched
from torch_matrix.trials.attempt import Outcome
from torch_matrix.trials.failure_cause import signal_name
from torch_matrix.util.text import one_line

#: What `agent/tracing/replay.py` answers. An error's `stage` may also be `crash`.
Replayed = dict[str, Any]
#: A listener returns this to end the run.
STOP = object()

#: A watched run may take so many times the case's timeout.
_TIMEOUT_FACTOR = 5
_REPLAY = "import torch\nfrom _matrix_agent.tracing.replay import serve\n\nserve()\n"


class TracedSide:
    """Runs the script, and single calls of it, in one environment.

    `plain` is the cell's unwatched run, and `name` is what the answer calls this side.
    """

    def __init__(self, name: str, cell: Cell, plain: Outcome, runner: CellRunner) -> None:
        self.name, self.cell, self.plain = name, cell, plain
        self.hide = cell.redactor
        #: The seed of a script that sets none.
        self.seed = 0
        #: The calls that were not compared, since they draw other random numbers from one seed.
        self.random_calls: set[str] = set()
        self._runner = runner
        self._replay: tuple[Agent, protocol.Question] | None = None
        self._last_call: RecordedCall | None = None
        self._defaults: dict[str, str] = {}

    def watch(
        self,
        mode: str,
        listener: Callable[[TracerMessage, Watched], object] = lambda *_: None,
        variables: Mapping[str, str] = {},
        **job: Any,
    ) -> Watched:
        """Run the script under the tracer. What `listener` returns, if anything, is its answer."""
        watched = Watched()

        def reply_to(text: str) -> str | None:
            message = TracerMessage.model_validate(json.loads(text))
            has_room = watched.take(message, len(text))
            answer = listener(message, watched)
            watched.was_stopped = answer is STOP
            return None if answer is STOP else json.dumps(has_room if answer is None else answer)

        case = self.cell.case
        job |= {"mode": mode, "seed": self.seed, "projects": [str(p.root) for p in case.projects]}
        tracing = Tracing(
            json.dumps(job), reply_to, _TIMEOUT_FACTOR * case.timeout, dict(variables)
        )
        watched.outcome = outcome = self._runner.run(replace(self.cell, tracing=tracing))
        if outcome.status not in MEASURED and not watched.was_stopped:
            why = one_line(outcome.message)
            raise MatrixError(f"a watched run could not be made in {self.name}: {why}")
        return watched

    def replay(self, call: RecordedCall, trial: Mapping[str, Any]) -> Replayed:
        """Run one call in a process that is kept for the purpose."""
        agent, question = self._replay_process()
        text = json.dumps(
            trial if call is self._last_call else {**trial, "call": call.model_dump()}
        )
        self._replay, self._last_call = None, call
        message = _ask(agent, protocol.Reply(question.id, text))
        if not isinstance(message, protocol.Question):
            code = message.code if isinstance(message, protocol.Done) else 0
            how = f"killed by {signal_name(-code)}" if code < 0 else "the process ended"
            return {"error": how, "stage": "crash"}
        self._replay = agent, message
        answer: Replayed = json.loads(message.text)
        if answer.get("must_restart"):
            self.end_replays()
        if "error" in answer:
            answer["error"] = self.hide(answer["error"])
        return answer

    def switches(self) -> dict[str, str]:
        """Return the default of each of torch's global switches that this release has."""
        self._replay_process()
        return self._defaults

    def _replay_process(self) -> tuple[Agent, protocol.Question]:
        if self._replay is None or not self._replay[0].alive:
            agent, job = self._runner.agent(), json.dumps({"mode": "replay"})
            request = self._request([("replay.py", _REPLAY)], 1e7)._replace(job=job)
            message = _ask(agent, request)
            if not isinstance(message, protocol.Question):
                why = one_line(getattr(message, "log", "")[-300:])
                raise MatrixError(f"calls cannot be replayed in {self.name}: {self.hide(why)}")
            self._replay, self._last_call = (agent, message), None
            self._defaults = json.loads(message.text)["defaults"]
        return self._replay

    def end_replays(self) -> None:
        if self._replay is not None:
            (agent, question), self._replay = self._replay, None
            _ask(agent, protocol.Reply(question.id, None))

    def run_files(self, files: Sequence[tuple[str, str]]) -> protocol.Done | None:
        """Run the first file in a new interpreter, with only the others beside it."""
        message = _ask(self._runner.agent(), self._request(files, 300)._replace(fresh=True))
        return message if isinstance(message, protocol.Done) else None

    def _request(self, files: Sequence[tuple[str, str]], timeout: float) -> protocol.Request:
        request = self._runner.request_beside(self.cell)
        return request._replace(files=files, timeout=timeout, keep=[])


def _ask(agent: Agent, message: protocol.Request | protocol.Reply) -> protocol.Message | None:
    try:
        return agent.ask(message, 600)
    except AgentLostError:
        return None
