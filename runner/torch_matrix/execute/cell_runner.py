"""Runs the cells of one environment and one column on one host, and tries again where the first
outcome may be our doing and not the case's.
"""

import os
import re
import threading
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from torch_matrix.agent.protocol import Answer, Done, Request
from torch_matrix.agent.stack import libraries_among
from torch_matrix.analysis.error_text import last_exception, without_release
from torch_matrix.backends.launch import Launch
from torch_matrix.backends.overlays import overlays_for
from torch_matrix.errors import BuildError
from torch_matrix.execute.agent_client import Agent, AgentLostError
from torch_matrix.execute.full_gpus import may_be_lack_of_memory, memory_warning
from torch_matrix.execute.hosts import Host
from torch_matrix.execute.judge import asks_for_gpu, judge, signal_name, with_secrets_hidden
from torch_matrix.execute.leases import Lease, Leases
from torch_matrix.execute.options import Options, Progress
from torch_matrix.execute.outcome import Outcome, combine
from torch_matrix.execute.requests import request_for, runs_tests, under_test_runner
from torch_matrix.execute.sessions import Session, Sessions
from torch_matrix.execute.suites import errors_of, only_the_failures, run_past_crashes
from torch_matrix.execute.verify import NO_TORCH
from torch_matrix.model.case import Case
from torch_matrix.model.cell import Cell
from torch_matrix.model.device import Column, Gpu, usable_together
from torch_matrix.model.environment import Environment
from torch_matrix.model.result import FAILING, HINT, MEASURED, Status
from torch_matrix.plan.conditions import why_skipped
from torch_matrix.project import left_out
from torch_matrix.util.cancel import Cancel

_BAD_FORK = "Cannot re-initialize CUDA in forked subprocess"
#: An overlay cannot rename every folder, link to another disk, or change other users' files.
_OVERLAY_LIMIT = re.compile(r"Invalid cross-device link|Value too large for defined data type")
#: Variables that no hint suggests passing on, since their values describe this machine.
_NOT_FOR_CONTAINERS = ("CUDA_VISIBLE_DEVICES", "CUDA_HOME", "LD_LIBRARY_PATH", "VIRTUAL_ENV")


@dataclass
class _Needs:
    """What the cells of one case turned out to need."""

    alone: bool = False
    copy: bool = False
    free_port: bool = False
    helper: bool = False


class CellRunner:
    def __init__(
        self,
        host: Host,
        env: Environment,
        column: Column,
        cases: Sequence[Case],
        sessions: Sessions,
        leases: Leases,
        options: Options,
        progress: Progress,
        cancel: Cancel,
    ) -> None:
        self._host, self._env, self._column, self._gpus = host, env, column, host.gpus_of(column)
        backend = host.backends[env.backend]
        self._projects_of = {
            case: [*case.projects, *backend.projects(env, case.projects)] for case in cases
        }
        self._projects = tuple(dict.fromkeys(p for case in cases for p in self._projects_of[case]))
        self._python_path = cases[0].python_path
        self._idle, self._leases, self._options = sessions, leases, options
        self._progress, self._cancel = progress, cancel
        #: Cells that listen on a port may run side by side.
        self._shares_ports = (options.jobs or len(self._gpus) * options.share_gpu) > 1
        self._lock = threading.Lock()
        self._said_it_waits = False
        #: The GPUs whose free memory has been looked at.
        self._looked_at: set[Gpu] = set()
        #: By whether its cells must get a copy of the project.
        self._sessions: dict[bool, Session] = {}
        self._needs = {case: _Needs(alone=case.file.exclusive) for case in cases}

    def run(self, cell: Cell) -> Outcome:
        """Raise HostError if the host is gone, another MatrixError if the cell cannot start."""
        failure = self._host.compile_failure(cell, self._progress, self._cancel)
        session = self._session(copy=False)
        if session.lacks_project and not failure:
            session.close()  # A repeat of the build has worked.
        session.lacks_project = failure is not None
        session.agent(self._progress, self._cancel)
        stack = session.stack
        if failure:
            mark = without_release(failure.signature, stack.get("torch", ""))
            return replace(failure, signature=mark, stack=stack)
        loaded = stack.get("torch", ""), stack.get("cuda", ""), stack["packages"]
        if reason := why_skipped(cell, usable_together(self._gpus), *loaded):
            return Outcome("skipped", reason, stack=stack, loaded=[], opened=[], variables=[])
        repeats: list[Outcome] = []
        for number in range(self._options.repeats(cell.case)):
            # Forks share a hash seed and an address layout, which could hide that a case is flaky.
            request = self._request(cell)._replace(fresh=number > 0 or self._options.fresh_cells)
            repeats.append(self._run_script_or_tests(cell, request))
            if repeats[-1].status not in MEASURED:
                break
        outcome = combine(repeats)
        if outcome.message == NO_TORCH == stack.get("import_error"):
            raise BuildError(f"{cell.env.name} has no torch", log=outcome.log)
        return outcome

    def _request(self, cell: Cell) -> Request:
        projects = [str(project.root) for project in self._projects_of[cell.case]]
        return request_for(cell)._replace(projects=projects)

    def request_beside(self, cell: Cell) -> Request:
        """Return a request with the cell's variables and first GPU, for `agent` to run."""
        return self._request(cell)._replace(gpus=[gpu.uuid for gpu in self._gpus[:1]])

    def agent(self) -> Agent:
        """Return the running agent, for commands that are no cells."""
        return self._session(copy=False).agent(self._progress, self._cancel)

    def release(self) -> None:
        """Hand the agents back, to be kept warm or closed."""
        with self._lock:
            sessions, self._sessions = self._sessions, {}
        for copy, session in sessions.items():
            self._idle.put_back(self._key(copy), session)

    def _key(self, copy: bool) -> Hashable:
        place = self._host, self._env, tuple(self._gpus)
        return *place, self._projects, self._python_path, self._options.fresh, copy

    def _session(self, copy: bool) -> Session:
        with self._lock:
            if copy not in self._sessions:
                self._sessions[copy] = self._idle.take(self._key(copy)) or self._new_session(copy)
            return self._sessions[copy]

    def _new_session(self, copy: bool) -> Session:
        overlays = None
        if not self._env.kind.is_container and not copy:
            overlays = overlays_for(self._projects)
        preload = not self._options.fresh
        launch = Launch(self._env, self._projects, self._gpus, preload, self._python_path, overlays)
        return Session(self._host.backends[self._env.backend], launch)

    def _run_script_or_tests(self, cell: Cell, request: Request) -> Outcome:
        """Run the command. A script that only defines tests must not pass by being imported."""
        code, packages = cell.case.outline, self._session(copy=False).stack["packages"]
        if cell.case.script is None:
            for tool in set(cell.case.tools) - set(packages):
                return _lacks(cell, tool)
            return self._run_fairly(cell, request)[0]
        if code.has_main or not code.has_tests:
            outcome, done = self._run_fairly(cell, request)
            if outcome.status != "pass" or not done or not _left_tests_unrun(cell.case, done):
                return outcome
        if tests := under_test_runner(request, cell.case, packages):
            return self._run_fairly(cell, tests)[0]
        return _lacks(cell, "pytest")

    def _run_fairly(self, cell: Cell, request: Request) -> tuple[Outcome, Done | None]:
        """Run a request until its outcome is one that the user's own terminal would give."""
        needs, retried = self._needs[cell.case], False
        alone = not self._may_share(cell.case)
        while True:
            session = self._session(needs.copy)
            alone = alone or needs.alone or session.files_changed
            request = request._replace(
                helper=request.helper or needs.helper,
                free_port=needs.free_port or (not alone and self._shares_ports),
                may_pause=not alone,
            )
            outcome, done, lease = self._run_leased(cell, session, request, alone, retried)

            if done and done.left_changed:
                session.files_changed = True
                if done.found_changed or lease.ran_beside_others:
                    alone = True
                    continue
                needs.alone = True
            if lease.alone and not alone:  # It was paused, since it needs every processor.
                needs.alone = True
            if outcome.status == "error" and not retried:
                alone = retried = True
            elif outcome.status not in FAILING:
                return outcome, done
            elif lease.ran_beside_others and not self._fails_alone_too(cell, request, outcome):
                alone = retried = True
            elif _BAD_FORK in outcome.message and not request.fresh:
                request = request._replace(fresh=True)
            elif not _found_a_need(needs, outcome, request, bool(session.launch.overlays)):
                return outcome, done

    def _may_share(self, case: Case) -> bool:
        """Whether other cells may run beside one of this case. Scripts keep all the processors."""
        if self._gpus:
            return True
        if self._options.jobs is None:
            return runs_tests(case)
        return self._options.jobs > 1

    def _fails_alone_too(self, cell: Cell, request: Request, outcome: Outcome) -> bool:
        """Try just a suite's failed tests alone, which is quicker than the whole cell."""
        again = only_the_failures(request, outcome)
        if again is None:
            return False
        session = self._session(self._needs[cell.case].copy)
        alone, done, _ = self._run_leased(cell, session, again, alone=True, retried=False)
        if done and done.left_changed:
            session.files_changed = True
        return errors_of(outcome.tests) == errors_of(alone.tests)

    def _run_leased(
        self, cell: Cell, session: Session, request: Request, alone: bool, retried: bool
    ) -> tuple[Outcome, Done | None, Lease]:
        """Wait for the cell's turn and its GPUs, and run a request once."""
        file = cell.case.file
        count = min(usable_together(self._gpus), max(file.needs.gpus, file.max_gpus))
        most = self._options.jobs
        if most is None and not self._gpus:
            most = self._session(copy=False).stack.get("cpus")
        with self._leases.hold(self._gpus, count, alone, most, self._wait_for_another_run) as lease:
            if new := set(lease.gpus) - self._looked_at:
                self._looked_at |= new
                if warning := self._memory_warning(lease):
                    self._progress.note(warning)
            if alone and session.files_changed:
                session.close()  # The next agent gets the files anew.
            request = request._replace(gpus=[gpu.uuid for gpu in lease.gpus])
            outcome, done = self._run_once(cell, session, request, lease, retried)
            is_suspect = outcome.status in FAILING and may_be_lack_of_memory(outcome.message)
            if is_suspect and (warning := self._memory_warning(lease)):
                outcome = replace(outcome, message=f"{outcome.message}\n{HINT}{warning}")
            return outcome, done, lease

    def _wait_for_another_run(self) -> None:
        self._cancel.check()
        if not self._said_it_waits:
            self._said_it_waits = True
            self._progress.note(f"Another run is using the {self._column.name}; they take turns.")

    def _memory_warning(self, lease: Lease) -> str:
        may_be_our_own = self._options.share_gpu > 1 and lease.ran_beside_others
        return "" if may_be_our_own or not lease.gpus else memory_warning(self._host, lease.gpus)

    def _run_once(
        self, cell: Cell, session: Session, request: Request, lease: Lease, retried: bool
    ) -> tuple[Outcome, Done | None]:
        agent, hide = session.agent(self._progress, self._cancel), cell.redactor
        try:
            with self._cancel.calling(agent.close):
                wait = partial(self._leases.wait_for_processors, lease)
                run = partial(agent.run, while_paused=wait)
                if cell.tracing:
                    done = run(request, reply_to=cell.tracing.reply_to)
                else:
                    done = run_past_crashes(run, request)
                if isinstance(done, Answer):
                    return Outcome("error", f"could not start the cell: {done.problem}"), None
                done = with_secrets_hidden(done, hide)
                outcome = self._with_device_checked(cell, session, agent, done)
        except AgentLostError as lost:
            self._cancel.check()
            session.backend.check()
            return _after_loss(lost, hide(agent.channel.errors()), session, retried), None
        self._cancel.check()
        return _with_observations(outcome, done, cell, session), done

    def _with_device_checked(
        self, cell: Cell, session: Session, agent: Agent, done: Done
    ) -> Outcome:
        """Judge a reply, and make sure that it speaks for the device of its column."""
        outcome, observed = judge(done, cell.case), done.observed

        def instead(status: Status, message: str) -> Outcome:
            return replace(outcome, status=status, message=message, signature="")

        others = set(done.torch_files) - set(session.ready.torch_files)
        if others and "torch" in session.stack:
            folder = min(others).rpartition("/torch/")[0]
            message = f"the command loaded the torch in {folder}, and not that of {cell.env.name}"
            return instead("unavailable", f"{message}\nLet it start plain `python`, from PATH.")
        used_gpu = done.children.used_gpu or bool(observed and observed.used_gpu)
        if not self._gpus:
            is_expected = any(
                e.signature and e.signature in outcome.message for e in cell.case.file.expect
            )
            if asks_for_gpu(done, outcome) and not is_expected:
                return instead("skipped", f"needs a GPU: {outcome.message}")
            if used_gpu and outcome.status in MEASURED:
                return instead("skipped", "the script took a GPU for itself, so this is no CPU run")
            return outcome

        own_problem = observed.gpu_problem if observed else ""
        if not used_gpu:
            own_problem = own_problem or done.children.gpu_problem
        is_doubtful = outcome.status in FAILING or own_problem or observed is None
        if is_doubtful and (problem := agent.driver_problem()):
            agent.close()  # A new container may get the GPU back.
            return instead("error", f"the GPU was lost during the run: {problem}")
        if outcome.status == "pass" and session.ready.torch_problem:
            problem = session.ready.torch_problem
            return instead(
                "unavailable", f"torch cannot use this GPU, so nothing ran on it: {problem}"
            )
        if outcome.status == "pass" and own_problem:
            return instead("skipped", f"the script left torch without a GPU: {own_problem}")
        return outcome


def _lacks(cell: Cell, tool: str) -> Outcome:
    message = f"{cell.case.name} is run by {tool}, and {cell.env.name} has no {tool}"
    return Outcome("unavailable", f"{message}\nInstall it, or add it to `packages`.")


def _left_tests_unrun(case: Case, done: Done) -> bool:
    if done.tests is not None:
        return False
    defined = done.observed.defined_tests if done.observed else {}
    return case.outline.has_tests or any(
        (is_sure or case.outline.named_as_tests) and name not in case.outline.used_names
        for name, is_sure in defined.items()
    )


def _found_a_need(needs: _Needs, outcome: Outcome, request: Request, overlaid: bool) -> bool:
    """Note what a failure shows its case to lack. Return whether another try could differ."""
    if overlaid and _OVERLAY_LIMIT.search(outcome.log[-20_000:] + outcome.message):
        needs.copy = True
    elif not request.free_port and "MASTER_PORT" in outcome.log[-5000:]:
        needs.free_port = True
    elif not request.helper and "No module named 'matrix_case'" in outcome.log[-5000:]:
        needs.helper = True
    else:
        return False
    return True


def _after_loss(lost: AgentLostError, log: str, session: Session, retried: bool) -> Outcome:
    """Blame the case only on its second try, alone: a connection may just drop."""
    if not retried or (lost.code or 0) > 0:
        return Outcome("error", f"the agent stopped: {last_exception(log)}", log=log)
    how = f" with {signal_name(-lost.code)}" if lost.code else ""
    message = f"the case killed the agent{how}"
    return Outcome("crash", message, message, log=log, stack=session.stack)


def _variable_left_out(error: str, env: Environment) -> str:
    """Return a variable of the user's shell that an error names, and that a container lacks."""
    names = re.findall(r"\b[A-Z][A-Z0-9]*_\w+", error) if env.kind.is_container else []
    lacking = [name for name in names if name in os.environ and name not in env.variables]
    return next((name for name in lacking if name not in _NOT_FOR_CONTAINERS), "")


def _with_observations(outcome: Outcome, done: Done, cell: Cell, session: Session) -> Outcome:
    """Add what the cell loaded, and a hint if it failed for something that was not brought."""
    observed, stack = done.observed, dict(session.stack)
    files = [*done.libraries, *(observed.files if observed else ())]
    if libraries := libraries_among(files):
        stack["libraries"] = libraries
    if observed and observed.tf32:
        stack["tf32"] = observed.tf32
    message = outcome.message
    if outcome.status == "fail" and not session.launch.overlays:
        ending = observed.exception if observed else ""
        error = "\n".join([message, *ending.splitlines()[2:]])  # With the line that raised it.
        if hint := left_out.hint(error, cell.case.folder, cell.case.projects):
            message += f"\n{HINT}{hint}"
        elif name := _variable_left_out(error, cell.env):
            message += (
                f"\n{HINT}{name} is set in your shell, and a container does not get it. Write "
                f"`-- {name}=VALUE COMMAND`, or set it under `env`."
            )
    return replace(
        outcome,
        message=message,
        signature=without_release(outcome.signature, stack.get("torch", "")),
        stack=stack,
        loaded=[*session.ready.files, *files] if observed else None,
        opened=done.opened,
        variables=observed.variables if observed else None,
    )
