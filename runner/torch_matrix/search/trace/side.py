"""One environment of a trace: watched runs of the script, and replays of single calls."""

import json
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from torch_matrix.agent import protocol
from torch_matrix.errors import MatrixError
from torch_matrix.executors.agent_client import Agent, AgentLostError
from torch_matrix.executors.cell_runner import CellRunner
from torch_matrix.model.cell import Cell, Tracing
from torch_matrix.model.result import MEASURED
from torch_matrix.search.sampler import Sampler
from torch_matrix.search.trace.compiled_setting import Compiling
from torch_matrix.search.trace.inputs import Given
from torch_matrix.search.trace.messages import RecordedCall, TracerMessage
from torch_matrix.search.trace.watched import Watched
from torch_matrix.trials.attempt import Outcome
from torch_matrix.trials.failure_cause import signal_name
from torch_matrix.util.text import one_line

#: What `agent/tracing/replay.py` answers. An error's `stage` may also be `crash`.
Replayed = dict[str, Any]
#: A listener returns this to end the run.
STOP = object()

Listener = Callable[[TracerMessage, Watched], object]

#: A watched run may take so many times the case's timeout.
_TIMEOUT_FACTOR = 5
_REPLAY = "import torch\nfrom _matrix_agent.tracing.replay import serve\n\nserve()\n"


@dataclass(frozen=True)
class _Run:
    """All that decides one run of the script."""

    #: For `agent/tracing/job.py`, in JSON.
    job: str
    last_step: int | None
    listener: Listener | None = None
    variables: tuple[tuple[str, str], ...] = ()
    given: Given | None = None


class TracedSide:
    """Runs the script, and single calls of it, in one environment.

    `plain` is the cell's first, unwatched run, and `name` is what the answer calls this side.
    """

    def __init__(self, name: str, cell: Cell, plain: Outcome, runner: CellRunner) -> None:
        self.name, self.cell, self.plain = name, cell, plain
        self.hide = cell.redactor
        #: The seed of a script that sets none.
        self.seed = 0
        #: Its runs are ended after this step; with None, they go on to the script's own end.
        self.last_step: int | None = cell.case.file.steps
        #: The furthest step at which one of them was ended so; 0 if none was.
        self.stopped_at = 0
        #: Its runs take these in place of their own first weights, batches and draws.
        self.given: Given | None = None
        #: Its runs treat `torch.compile` so; with None, as the script says.
        self.compiling: Compiling | None = None
        self._runner = runner
        self._sampler = Sampler[_Run, Watched](lambda runs: list(map(self._make, runs)))
        self._replay: tuple[Agent, protocol.Question] | None = None
        self._last_call: RecordedCall | None = None
        self._defaults: dict[str, str] = {}

    def watch(
        self,
        mode: str,
        listener: Listener | None = None,
        variables: Mapping[str, str] = {},
        **job: Any,
    ) -> Watched:
        """Run the script under the tracer. What `listener` returns, if anything, is its answer."""
        run = replace(self._run(mode, job), listener=listener, variables=tuple(variables.items()))
        return self._sampler.add({run: 1})[0]

    def try_out(self, mode: str, **job: Any) -> Watched | None:
        """Make a run that the answer can do without, unless the budget for those is spent."""
        return next(iter(self._sampler.spend({self._run(mode, job): 1})), None)

    def unwatched(self, last_step: int | None, number: int = 0) -> Outcome:
        """Return the first or a later one of the runs that get only the seed."""
        run = replace(self._run("seed", {}), last_step=last_step)
        self._sampler.add({run: max(number + 1 - len(self._sampler.runs[run]), 0)})
        return self._sampler.runs[run][number].outcome

    def _run(self, mode: str, job: dict[str, Any]) -> _Run:
        projects = [str(project.root) for project in self.cell.case.projects]
        job |= {"mode": mode, "seed": self.seed, "projects": projects}
        if self.compiling:
            job["compiling"] = asdict(self.compiling)
        if self.given:
            job["share"] = {"role": "take", "kinds": self.given.kinds}
        return _Run(json.dumps(job), self.last_step, given=self.given)

    def _make(self, run: _Run) -> Watched:
        watched, last_step = Watched(), run.last_step or math.inf

        def reply_to(text: str) -> str | None:
            message = TracerMessage.model_validate(json.loads(text))
            if run.given and message.key:
                return run.given.store.get(message.process, message.key)
            # The step limit does not count the steps of a test.
            is_past_the_end = message.seconds is not None and message.step > last_step
            has_room = is_past_the_end or watched.take(message, len(text))
            answer = STOP if is_past_the_end else run.listener and run.listener(message, watched)
            watched.was_killed = answer is STOP
            return None if answer is STOP else json.dumps(has_room if answer is None else answer)

        case = self.cell.case.with_options(steps=run.last_step)
        has_no_end = self.plain.status == "timeout"
        timeout = case.timeout * (2 if has_no_end else _TIMEOUT_FACTOR)
        tracing = Tracing(run.job, reply_to, timeout, dict(run.variables))
        watched.outcome = outcome = self._runner.run(replace(self.cell, case=case, tracing=tracing))
        if watched.was_stopped and watched.steps == last_step:
            self.stopped_at = max(self.stopped_at, watched.steps)
        if outcome.status not in MEASURED and not watched.was_killed:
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
