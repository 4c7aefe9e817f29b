"""Runs the cells of one environment and one column on one host."""

import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial

from torch_matrix.agent.protocol import Answer, Done, Request
from torch_matrix.agent.stack import libraries_among
from torch_matrix.analysis.error_text import without_release
from torch_matrix.backends.beside_project import neighbours_of
from torch_matrix.backends.launch import Launch
from torch_matrix.backends.overlays import overlays_for
from torch_matrix.errors import BuildError
from torch_matrix.executors.agent_client import Agent, AgentLostError
from torch_matrix.executors.full_gpus import may_be_lack_of_memory, memory_warning
from torch_matrix.executors.hosts import Host
from torch_matrix.executors.leases import Lease, Leases
from torch_matrix.executors.sessions import Session, Sessions
from torch_matrix.executors.verify import NO_TORCH
from torch_matrix.model.case import Case
from torch_matrix.model.cell import Cell
from torch_matrix.model.device import Column, Gpu, usable_together
from torch_matrix.model.environment import Environment
from torch_matrix.model.result import FAILING, HINT, MEASURED
from torch_matrix.plan.case_rules import why_skipped
from torch_matrix.trials.attempt import Attempt, Outcome, outcome_of
from torch_matrix.trials.hints import hint_for
from torch_matrix.trials.judge import (
    AttemptFacts,
    attempt_with_lost_agent,
    attempt_without_tool,
    judge,
)
from torch_matrix.trials.options import Options, Progress
from torch_matrix.trials.redaction import with_secrets_hidden
from torch_matrix.trials.requests import (
    needs_test_runner,
    request_for,
    runs_tests,
    under_test_runner,
)
from torch_matrix.trials.retries import Trial, run_with_retries
from torch_matrix.trials.suite_parts import run_past_crashes
from torch_matrix.util.cancel import Cancel
from torch_matrix.util.logs import logger

#: So many of the cells that ran beside a failure are run again, to see if they bring it back.
_MOST_NEIGHBOURS = 3


class CellRunner:
    """Sends each trial to an agent once it has its turn and its GPUs, and has the reply judged."""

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
        has_neighbours: bool = False,
    ) -> None:
        """`has_neighbours` says that other environments have cells to run too."""
        self._host, self._env, self._column, self._gpus = host, env, column, host.gpus_of(column)
        backend = host.backends[env.backend]
        self._projects_of = {
            own: [*own, *backend.projects(env, own)] for own in (case.projects for case in cases)
        }
        self._projects = tuple(dict.fromkeys(p for own in self._projects_of.values() for p in own))
        self._python_path = cases[0].python_path
        self._idle, self._leases, self._options = sessions, leases, options
        self._progress, self._cancel = progress, cancel
        #: Cells that listen on a port may run side by side.
        self._shares_ports = (options.jobs or len(self._gpus) * options.share_gpu) > 1
        #: Only where suites will run side by side: alone, threads that spin long are quicker.
        self._spins_briefly = (
            has_neighbours and not self._gpus and options.jobs != 1 and all(map(runs_tests, cases))
        )
        self._lock = threading.Lock()
        self._said_it_waits = False
        #: The GPUs whose free memory has been looked at.
        self._looked_at: set[Gpu] = set()
        #: By whether its cells see the project through an overlay, where one can be had.
        self._sessions: dict[bool, Session] = {}
        #: The cases that were seen to get in the way of others, and the cells that need a copy.
        self._run_alone = {case for case in cases if case.file.exclusive}
        self._need_copy: set[str] = set()
        self._neighbours: dict[Cell, list[tuple[CellRunner, Trial]]] = {}
        self._is_released = False

    def run(self, cell: Cell) -> Outcome:
        """Run a cell as often as its case asks, with the retries of each run.

        Raise HostError if the host is gone, and another MatrixError if the cell cannot start.
        """
        failure = self._host.compile_failure(cell, self._progress, self._cancel)
        session = self._session()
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
            return Outcome("skipped", reason, stack=stack)
        attempts: list[Attempt] = []
        for number in range(self._options.repeats(cell.case)):
            # Forks share a hash seed and an address layout, which could hide that a case is flaky.
            request = self._request(cell)._replace(fresh=number > 0 or self._options.fresh_cells)
            attempts += self._run_script_or_tests(cell, request)
            shown = outcome_of(attempts).artifacts
            for attempt in (attempt for attempt in attempts if attempt.artifacts != shown):
                attempt.discard_artifacts()
            if attempts[-1].status not in MEASURED:
                break
        outcome = outcome_of(attempts)
        if outcome.message == NO_TORCH == stack.get("import_error"):
            raise BuildError(f"{cell.env.name} has no torch", log=outcome.log)
        return outcome

    def _run_script_or_tests(self, cell: Cell, request: Request) -> list[Attempt]:
        """Run the command. A script that only defines tests must not pass by being imported."""
        case, packages = cell.case, self._session().stack["packages"]
        if case.script is None:
            for tool in set(case.tools) - set(packages):
                return [attempt_without_tool(cell, tool)]
        if case.script is None or case.outline.has_main or not case.outline.has_tests:
            attempts = self._run_trial(cell, request)
            if not needs_test_runner(case, attempts[-1]):
                return attempts
        if tests := under_test_runner(request, case, packages):
            return self._run_trial(cell, tests)
        return [attempt_without_tool(cell, "pytest")]

    def _run_trial(self, cell: Cell, request: Request) -> list[Attempt]:
        on_overlay = cell.label not in self._need_copy and bool(self._session().launch.overlays)
        place = cell.env.name, cell.column.name, cell.label
        known = frozenset(mark for at, mark in self._options.known_failures if at == place)
        trial = Trial(cell, request, not self._may_share(cell.case), on_overlay, own_failures=known)
        attempts, trial = run_with_retries(trial, self)
        if on_overlay and not trial.on_overlay:
            self._need_copy.add(cell.label)
        return attempts

    def _may_share(self, case: Case) -> bool:
        """Whether other cells may run beside one of this case. Scripts keep all the processors."""
        if self._gpus:
            return True
        if self._options.jobs is None:
            return runs_tests(case)
        return self._options.jobs > 1

    def attempt(self, trial: Trial) -> Attempt:
        """Wait for the trial's turn and its GPUs, and run it once."""
        case, session = trial.cell.case, self._session_for(trial)
        alone = trial.alone or case in self._run_alone or session.files_changed
        free_port = trial.request.free_port or (not alone and self._shares_ports)
        trial = trial.asking(free_port=free_port, may_pause=not alone)
        with self._turn(trial, session, alone) as lease:
            wait = partial(self._leases.wait_for_processors, lease)
            attempt, done = self._run_once(trial, session, lease.gpus, wait)
            is_suspect = attempt.status in FAILING and may_be_lack_of_memory(attempt.message)
            if is_suspect and (warning := self._memory_warning(lease)):
                attempt = replace(attempt, message=f"{attempt.message}\n{HINT}{warning}")
        if lease.alone and not alone:  # It was paused, since it needs every processor.
            self._run_alone.add(case)
        if done and done.left_changed:
            session.files_changed = True
            if done.found_changed or lease.neighbours:
                attempt = replace(attempt, excuse="another cell changed the files that it saw")
            else:
                self._run_alone.add(case)
        if attempt.status in FAILING and lease.neighbours:
            self._neighbours[trial.cell] = lease.neighbours[:_MOST_NEIGHBOURS]
        return replace(attempt, ran_beside_others=bool(lease.neighbours))

    def attempt_beside_neighbours(self, trial: Trial) -> list[Attempt]:
        """Run a trial with the cells that ran beside its last failure. Its attempt comes first."""
        session, neighbours = self._session_for(trial), self._neighbours.pop(trial.cell)
        trial = trial.asking(may_pause=False)
        with ExitStack() as stack:
            for runner, _ in neighbours:
                stack.enter_context(self._host.stay(runner._env).using())
            # On a small disk, a neighbour's environment may have made room for another.
            neighbours = [pair for pair in neighbours if self._host.has_built(pair[0]._env)]
            lease = stack.enter_context(self._turn(trial, session, alone=True))
            pool = stack.enter_context(ThreadPoolExecutor())
            for runner, other in neighbours:
                runner._session_for(other).agent(self._progress, self._cancel)
            others = [pool.submit(runner._as_neighbour, t, lease) for runner, t in neighbours]
            own, done = self._run_once(trial, session, lease.gpus)
            session.files_changed |= bool(done and done.left_changed)
            return [own, *(attempt for other in others for attempt in other.result())]

    def _as_neighbour(self, trial: Trial, lease: Lease) -> list[Attempt]:
        """Run a trial again for another's sake, unless that one's GPUs are not of its kind."""
        session = self._session_for(trial)
        gpus = [gpu for gpu in lease.gpus if gpu in self._gpus]
        try:
            if self._gpus and not gpus:
                return []
            attempt, done = self._run_once(trial.asking(may_pause=False), session, gpus)
            attempt.discard_artifacts()
            session.files_changed |= bool(done and done.left_changed)
            return [attempt]
        finally:
            if self._is_released:
                self.release()

    @contextmanager
    def _turn(self, trial: Trial, session: Session, alone: bool) -> Iterator[Lease]:
        count = min(usable_together(self._gpus), trial.cell.case.most_gpus)
        most = self._options.jobs
        if most is None and not self._gpus:
            most = self._session().stack.get("cpus")
        wait, work = self._wait_for_another_run, (self, trial)
        with self._leases.hold(self._gpus, count, alone, most, wait, work) as lease:
            if new := set(lease.gpus) - self._looked_at:
                self._looked_at |= new
                if warning := self._memory_warning(lease):
                    self._progress.note(warning)
            if alone and session.files_changed:
                session.close()  # The next agent gets the files anew.
            yield lease

    def _wait_for_another_run(self) -> None:
        self._cancel.check()
        if not self._said_it_waits:
            self._said_it_waits = True
            self._progress.note(f"Another run is using the {self._column.name}; they take turns.")

    def _memory_warning(self, lease: Lease) -> str:
        may_be_our_own = self._options.share_gpu > 1 and lease.neighbours
        return "" if may_be_our_own or not lease.gpus else memory_warning(self._host, lease.gpus)

    def _run_once(
        self,
        trial: Trial,
        session: Session,
        gpus: Sequence[Gpu],
        while_paused: Callable[[], None] = lambda: None,
    ) -> tuple[Attempt, Done | None]:
        cell, agent = trial.cell, session.agent(self._progress, self._cancel)
        request = trial.request._replace(gpus=[gpu.uuid for gpu in gpus])
        try:
            with self._cancel.calling(agent.close):
                run = partial(agent.run, while_paused=while_paused)
                if cell.tracing:
                    done = run(request, reply_to=cell.tracing.reply_to)
                else:
                    done = run_past_crashes(run, request)
                if isinstance(done, Answer):
                    return Attempt("error", f"could not start the cell: {done.problem}"), None
                if done.why_fresh:
                    logger.debug("%s got a new process: %s", cell.label, done.why_fresh)
                done = with_secrets_hidden(done, cell.redactor)
                has_gpu_column = self._options.has_gpu_column
                attempt = judge(
                    AttemptFacts(cell, done, session.ready, has_gpu_column, agent.driver_problem)
                )
        except AgentLostError as lost:
            self._cancel.check()
            session.backend.check()
            log, code = cell.redactor(agent.channel.errors()), lost.code or 0
            return attempt_with_lost_agent(code, log, session.stack, trial.had_trouble), None
        self._cancel.check()
        return _with_observations(attempt, done, cell, session), done

    def _request(self, cell: Cell) -> Request:
        projects = [str(project.root) for project in self._projects_of[cell.case.projects]]
        neighbours = [] if self._env.kind.is_container else neighbours_of(cell.case)
        return request_for(cell, self._options)._replace(projects=projects, neighbours=neighbours)

    def request_beside(self, cell: Cell) -> Request:
        """Return a request with the cell's variables and first GPU, for `agent` to run."""
        return self._request(cell)._replace(gpus=[gpu.uuid for gpu in self._gpus[:1]])

    def agent(self) -> Agent:
        """Return the running agent, for commands that are no cells."""
        return self._session().agent(self._progress, self._cancel)

    def release(self) -> None:
        """Hand the agents back, to be kept warm or closed."""
        with self._lock:
            sessions, self._sessions, self._is_released = self._sessions, {}, True
        for may_overlay, session in sessions.items():
            self._idle.put_back(self._key(may_overlay), session)

    def _key(self, may_overlay: bool) -> Hashable:
        place = self._host, self._env, tuple(self._gpus)
        return *place, self._projects, self._python_path, self._options.fresh, may_overlay

    def _session_for(self, trial: Trial) -> Session:
        return self._session(trial.on_overlay or not self._session().launch.overlays)

    def _session(self, may_overlay: bool = True) -> Session:
        with self._lock:
            if may_overlay not in self._sessions:
                may_spin_briefly = self._spins_briefly or self._options.fresh_cells
                idle = self._idle.take(self._key(may_overlay), may_spin_briefly)
                self._sessions[may_overlay] = idle or self._new_session(may_overlay)
            return self._sessions[may_overlay]

    def _new_session(self, may_overlay: bool) -> Session:
        overlays: Sequence[str] = ()
        if may_overlay and not self._env.kind.is_container:
            overlays = overlays_for(self._projects, self._env.mounts)
        launch = Launch(
            self._env,
            self._projects,
            self._gpus,
            preload=not self._options.fresh,
            python_path=self._python_path,
            overlays=overlays,
            spins_briefly=self._spins_briefly,
        )
        return Session(self._host.backends[self._env.backend], launch)


def _with_observations(attempt: Attempt, done: Done, cell: Cell, session: Session) -> Attempt:
    """Add what the cell loaded, and a hint if it failed for something that was not brought."""
    stack = dict(session.stack)
    if libraries := libraries_among(done.seen.libraries):
        stack["libraries"] = libraries
    files = [library["file"] for library in stack.get("extensions", ())]
    if loaded := [f for f in files if any(p.endswith(f"/{f}") for p in done.seen.libraries)]:
        stack["loaded_extensions"] = loaded
    if done.seen.tf32:
        stack["tf32"] = done.seen.tf32
    message = attempt.message
    if attempt.status == "fail":
        message += hint_for(message, done, cell, stack)
    mark = without_release(attempt.signature, stack.get("torch", ""))
    return replace(attempt, message=message, signature=mark, stack=stack)
