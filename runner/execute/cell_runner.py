"""Runs the cells of one environment and one column, on one host, through one agent."""

import json
import threading
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from runner.analysis.error_text import last_exception, last_line, without_release
from runner.backends.base import Launch
from runner.cancel import Cancel
from runner.errors import BuildError, MatrixError
from runner.execute.agent_client import Agent, AgentLostError
from runner.execute.hosts import Host
from runner.execute.leases import Lease, Leases
from runner.execute.options import Options, Progress
from runner.execute.outcome import Outcome, combine, judge_exit, signal_name
from runner.execute.verify import NO_TORCH, verify
from runner.plan.cells import Cell
from runner.plan.columns import Column
from runner.plan.conditions import why_skipped
from runner.plan.environment import Environment
from runner.redact import public_variables
from runner.spec.arguments import filled
from runner.spec.cases import Case
from runner.store.results import FAILING, MEASURED, Stack

_BAD_FORK = "Cannot re-initialize CUDA in forked subprocess"


class CellRunner:
    def __init__(
        self,
        host: Host,
        env: Environment,
        column: Column,
        files: Mapping[str, Path],
        leases: Leases,
        options: Options,
        progress: Progress,
        cancel: Cancel,
    ) -> None:
        self._backend = host.backends[env.backend]
        self._launch = Launch(env, files, host.gpus_of(column), preload=not options.fresh)
        self._leases, self._options = leases, options
        self._progress, self._cancel = progress, cancel
        self._starting = threading.Lock()
        self._agent: Agent | None = None
        self._refusal: MatrixError | None = None
        #: The files that the agent's cells share are no longer as they were staged.
        self._spoilt = False
        self._writers: set[Case] = set()
        self.stack: Stack = {}

    def run(self, cell: Cell) -> Outcome:
        """Raises HostError if the host is gone, another MatrixError if the cell cannot start."""
        self._started()
        stack, gpus = self.stack, len(self._launch.gpus)
        loaded = stack.get("torch", ""), stack.get("cuda", ""), stack["packages"]
        if reason := why_skipped(cell, gpus, *loaded):
            return Outcome("skipped", reason, stack=stack)
        repeats: list[Outcome] = []
        for number in range(self._options.repeats(cell.case)):
            # Forks share a hash seed and an address layout, which could hide that a case is flaky.
            repeats.append(self._attempt(cell, fresh=number > 0))
            if repeats[-1].status not in MEASURED:
                break
        outcome = combine(repeats)
        if outcome.message == NO_TORCH == stack.get("import_error"):
            raise BuildError(f"{cell.env.name} has no torch", log=outcome.log)
        return outcome

    def close(self) -> None:
        if self._agent is not None:
            self._agent.close()

    def _attempt(self, cell: Cell, fresh: bool) -> Outcome:
        """One repeat. An outcome that a neighbour may have caused is tried again alone."""
        gpus, case = self._launch.gpus, cell.case.file
        count = min(len(gpus), max(case.needs.gpus, case.max_gpus))
        alone, retried = cell.case.exclusive, False
        while True:
            alone = alone or self._spoilt or cell.case in self._writers
            with self._leases.hold(gpus, count, alone) as lease:
                if alone and self._spoilt:
                    with self._starting:
                        self.close()  # The next agent gets the files anew.
                        self._spoilt = False
                outcome = self._once(cell, lease, fresh, blame=retried)
            if outcome is None:
                alone = True
            elif _BAD_FORK in outcome.log and outcome.status in FAILING and not fresh:
                fresh = True
            elif not retried and (
                (lease.shared_gpu and outcome.status in FAILING)
                or (lease.had_company and outcome.maybe_crowded)
                or outcome.status == "error"
            ):
                alone = retried = True
            else:
                return outcome

    def _once(self, cell: Cell, lease: Lease, fresh: bool, blame: bool) -> Outcome | None:
        """None where another cell may have changed this one's files."""
        agent, case = self._started(), cell.case
        variables = {
            "MATRIX_PARAMS": json.dumps(cell.params),
            "CUDA_VISIBLE_DEVICES": ",".join(gpu.uuid for gpu in lease.gpus),
        }
        request = {
            "tree": case.tree,
            "folder": case.folder,
            "script": case.script,
            "arguments": filled(case.file.args, cell.params),
            "at_root": case.starts_at_root,
            "helper": case.uses_helper,
            "timeout": case.timeout,
            "variables": variables,
            "fresh": fresh,
        }
        try:
            done = agent.run(request)
        except AgentLostError as lost:
            self._cancel.check()
            self._backend.check()
            return self._after_loss(lost, agent, blame)
        self._cancel.check()
        if done.get("left_changed"):
            self._spoilt = True
            if done["found_changed"] or lease.had_company:
                return None
            self._writers.add(case)
        stack = self.stack | done.get("loaded", {})
        outcome = judge_exit(done, case.timeout)
        mark = without_release(outcome.signature, stack.get("torch", ""))
        return replace(outcome, signature=mark, stack=stack)

    def _after_loss(self, lost: AgentLostError, agent: Agent, blame: bool) -> Outcome:
        """The case is to blame only on its second try, alone: a connection may just drop."""
        log = agent.channel.errors()
        if not blame or (lost.code or 0) > 0:
            return Outcome("error", f"the agent stopped: {last_exception(log)}", log=log)
        how = f" with {signal_name(-lost.code)}" if lost.code else ""
        message = f"the case killed the agent{how}"
        return Outcome("crash", message, message, log=log, stack=self.stack)

    def _started(self) -> Agent:
        with self._starting:
            self._cancel.check()
            if self._refusal is not None:
                raise self._refusal
            if self._agent is None or not self._agent.alive:
                self.close()
                try:
                    self._start()
                except MatrixError as error:
                    self._refusal = error
                    self.close()
                    raise
            assert self._agent is not None
            return self._agent

    def _start(self) -> None:
        env, gpus = self._launch.env, self._launch.gpus
        self._agent = agent = Agent(self._backend.start(self._launch))
        try:
            with self._cancel.calling(agent.close):
                stack = agent.stack()
        except AgentLostError:
            self._cancel.check()
            self._backend.check()
            log = agent.channel.errors()
            cause = last_exception(log) or last_line(log) or "it gave no reason"
            kind = BuildError if env.is_given else MatrixError
            remedy = "It needs Python 3.6 or later, and an image needs `sh`." * env.is_given
            raise kind(f"the agent did not start in {env.name}: {cause}", remedy) from None
        for note in verify(env, stack, gpus):
            self._progress.note(note)
        stack.pop("gpu_uuids", None)
        stack["variables"] = public_variables(stack["variables"])
        self.stack = ({"driver": gpus[0].driver} if gpus else {}) | stack
