"""Builds environments and runs cells at the same time, on every host that can take them.

Cells wait in batches: one environment, one column, one number of GPUs. Each host has builders,
which make the environments that waiting batches need, and for each column workers, which take
cells of the environments that are ready there. A cell belongs to no host until it starts, so
when a host drops out its cells are simply left for the others.
"""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial

from torch_matrix.errors import CancelledError, HostError, MatrixError
from torch_matrix.executors.cell_runner import CellRunner
from torch_matrix.executors.hosts import Host
from torch_matrix.executors.leases import Leases
from torch_matrix.executors.sessions import Sessions
from torch_matrix.model.case import Case
from torch_matrix.model.cell import Cell
from torch_matrix.model.device import Column
from torch_matrix.model.environment import Environment
from torch_matrix.trials.attempt import Outcome
from torch_matrix.trials.judge import outcome_for_start_failure
from torch_matrix.trials.options import Options, Progress
from torch_matrix.util.cancel import Cancel

BUILDS_AT_ONCE = 3
#: Without `--jobs`, the most environments that are at work on the CPU. Their suites run side by
#: side. Their scripts take turns, while the next environments import torch.
ENVIRONMENTS_AT_ONCE = 4

#: Stores an outcome. The host is None where none had a part in it.
Record = Callable[[Cell, Outcome, Host | None], None]
#: What one `CellRunner` serves.
_RunnerKey = tuple[Host, Environment, Column]


@dataclass(eq=False)
class _Batch:
    env: Environment
    column: Column
    gpus: int
    cells: deque[Cell] = field(default_factory=deque)
    #: Why a host that could take it will not.
    refusals: dict[Host, MatrixError] = field(default_factory=dict)


def make_environment(
    host: Host, env: Environment, name: str, progress: Progress, cancel: Cancel
) -> None:
    """Build an environment unless the host has it, and report the build under `name`."""
    if host.has_built(env):
        return
    began = time.monotonic()
    try:
        host.backends[env.backend].build(env, partial(progress.building, name), cancel)
    except (MatrixError, OSError) as error:
        if not cancel.is_set():
            progress.built(name, time.monotonic() - began, str(error))
        if isinstance(error, MatrixError):
            raise
        raise MatrixError(f"could not build {env.name}: {error}") from error
    progress.built(name, time.monotonic() - began, "")


class Scheduler:
    """Runs one list of cells, with a thread for each build and each cell that may run at once."""

    def __init__(
        self,
        hosts: Sequence[Host],
        options: Options,
        progress: Progress,
        record: Record,
        sessions: Sessions,
    ) -> None:
        self._sessions = sessions
        self._hosts, self._options, self._progress, self._record = hosts, options, progress, record
        self._cancel = Cancel()
        self._changed = threading.Condition()
        self._leases = {host: Leases(options.share_gpu) for host in hosts}
        self._batches: list[_Batch] = []
        #: Each stays in the cache until its stack is closed.
        self._claimed: dict[tuple[Host, Environment], ExitStack] = {}
        self._ready: set[tuple[Host, Environment]] = set()
        self._runners: dict[_RunnerKey, CellRunner] = {}
        self._busy: Counter[_RunnerKey] = Counter()
        self._releasing: list[_RunnerKey] = []
        self._left = 0
        self._fatal: BaseException | None = None

    def run(self, cells: Sequence[Cell]) -> None:
        """Return once every cell is recorded. However it ends, no cell is left running."""
        batches: dict[tuple[Environment, Column, int], _Batch] = {}
        for cell in cells:
            key = cell.env, cell.column, cell.case.file.needs.gpus
            batches.setdefault(key, _Batch(*key)).cells.append(cell)
        self._batches, self._left = list(batches.values()), len(cells)
        #: An agent gets only its own cases' files: two commits have theirs at the same paths.
        self._cases: dict[Environment, dict[Case, None]] = {}
        for cell in cells:
            self._cases.setdefault(cell.env, {})[cell.case] = None

        tasks = [partial(self._build, host) for _ in range(BUILDS_AT_ONCE) for host in self._hosts]
        builders = len(tasks)
        for host in self._hosts:
            for column in dict.fromkeys(batch.column for batch in self._batches):
                workers = self._slots(host, column)
                if not column.is_gpu and not self._options.jobs:
                    workers = ENVIRONMENTS_AT_ONCE
                tasks += [partial(self._work, host, column)] * workers
        threads = [threading.Thread(target=self._guard, args=(t,), daemon=True) for t in tasks]
        try:
            for thread in threads:
                thread.start()
            with self._changed:
                self._give_up_on_stranded()
                while self._left and self._fatal is None:
                    self._changed.wait(0.5)
        finally:
            self._stop(threads[:builders], threads[builders:])
        if self._fatal is not None:
            raise self._fatal

    def _stop(self, builders: list[threading.Thread], workers: list[threading.Thread]) -> None:
        self._cancel.set()
        with self._changed:
            self._changed.notify_all()
        # A build may be deep in one silent step. It ends with this process, so it gets less time.
        for group, seconds in ((workers, 30), (builders, 2)):
            deadline = time.monotonic() + seconds
            for thread in group:
                if thread.is_alive():
                    thread.join(max(0, deadline - time.monotonic()))
        for runner in list(self._runners.values()):
            runner.release()
        for stay in list(self._claimed.values()):
            stay.close()

    def _slots(self, host: Host, column: Column) -> int:
        """Return how many cells of one environment a host runs at once."""
        if column.is_gpu:
            return len(host.gpus_of(column)) * self._options.share_gpu
        return self._options.jobs or 1

    def _guard(self, task: Callable[[], None]) -> None:
        try:
            task()
        except BaseException as error:
            with self._changed:
                if not self._cancel.is_set():
                    self._fatal = self._fatal or error
                self._changed.notify_all()

    def _can_take(self, host: Host, batch: _Batch) -> bool:
        return (
            host.serves(batch.env.backend, batch.column, batch.gpus)
            and batch.env.backend not in host.down
            and host not in batch.refusals
        )

    def _next_environment(self, host: Host) -> Environment | None:
        """Pick an environment that no other host builds, else one with enough cells to share."""
        shareable = None
        # Built ones come first: on a small disk, a build waits until their cells have ended.
        for batch in sorted(self._batches, key=lambda batch: not host.is_known_built(batch.env)):
            if not batch.cells or (host, batch.env) in self._claimed:
                continue
            if self._can_take(host, batch):
                others = [h for h in self._hosts if (h, batch.env) in self._claimed]
                slots = sum(
                    self._slots(h, batch.column) for h in others if self._can_take(h, batch)
                )
                if not slots:
                    return batch.env
                if len(batch.cells) > slots:
                    shareable = shareable or batch.env
        return shareable

    def _build(self, host: Host) -> None:
        while True:
            with self._changed:
                while (env := self._next_environment(host)) is None:
                    self._cancel.check()
                    self._changed.wait(1)
                stay = host.stay(env)
                stay.close_agents = partial(self._sessions.close_those_of, env)
                self._claimed[host, env] = stack = ExitStack()
                stack.enter_context(stay.using(runs_cells=True))
            try:
                self._make(host, env)
            except MatrixError as error:
                self._refuse(host, env, None, error)
            else:
                with self._changed:
                    self._ready.add((host, env))
                    self._changed.notify_all()
            self._leave_if_done(host, env)

    def _leave_if_done(self, host: Host, env: Environment) -> None:
        """Give up an environment that has nothing left to run, so that its room can be taken."""
        with self._changed:
            has_agent = any(key[:2] == (host, env) for key in (*self._runners, *self._releasing))
            if has_agent or any(
                b.cells and b.env is env and self._can_take(host, b) for b in self._batches
            ):
                return
            self._ready.discard((host, env))
            if stay := self._claimed.pop((host, env), None):
                stay.close()

    def _make(self, host: Host, env: Environment) -> None:
        hosts = sum(env.backend in other.backends for other in self._hosts)
        name = f"{env.name} on {host.name}" if hosts > 1 else env.name
        make_environment(host, env, name, self._progress, self._cancel)

    def _work(self, host: Host, column: Column) -> None:
        while True:
            with self._changed:
                while (batch := self._next_batch(host, column)) is None:
                    self._cancel.check()
                    self._changed.wait()
                cell, key = batch.cells.popleft(), (host, batch.env, column)
                if key not in self._runners:
                    self._runners[key] = CellRunner(
                        host,
                        batch.env,
                        column,
                        list(self._cases[batch.env]),
                        self._sessions,
                        self._leases[host],
                        self._options,
                        self._progress,
                        self._cancel,
                        has_neighbours=len(self._cases) > 1,
                    )
                runner = self._runners[key]
                self._busy[key] += 1
            try:
                outcome = runner.run(cell)
            except MatrixError as error:
                self._refuse(host, batch.env, column, error, give_back=(batch, cell))
            else:
                try:
                    self._finish(cell, outcome, host)
                except HostError as error:  # Recording may ask the host which image it ran.
                    self._refuse(host, batch.env, column, error, give_back=(batch, cell))
            finally:
                self._release(key)
                self._leave_if_done(host, batch.env)

    def _next_batch(self, host: Host, column: Column) -> _Batch | None:
        found = None
        for batch in self._batches:
            ready = batch.cells and batch.column == column and (host, batch.env) in self._ready
            is_one_at_a_time = not column.is_gpu and not self._options.jobs
            if is_one_at_a_time and self._busy[host, batch.env, column]:
                continue
            if ready and self._can_take(host, batch):
                if (host, batch.env, column) in self._runners:
                    return batch  # Its agent is up already.
                found = found or batch
        return found

    def _release(self, key: _RunnerKey) -> None:
        """Let go of an agent as soon as nothing is left for it."""
        host, env, column = key
        with self._changed:
            self._busy[key] -= 1
            wanted = self._busy[key] or any(
                b.cells and b.env is env and b.column == column and self._can_take(host, b)
                for b in self._batches
            )
            if wanted and not self._cancel.is_set():
                return
            runner = self._runners.pop(key, None)
            self._releasing.append(key)
        if runner is not None:
            runner.release()
        with self._changed:
            self._releasing.remove(key)

    def _finish(self, cell: Cell, outcome: Outcome, host: Host | None) -> None:
        self._record(cell, outcome, host)
        with self._changed:
            self._left -= 1
            if not self._left:
                self._changed.notify_all()

    def _refuse(
        self,
        host: Host,
        env: Environment,
        column: Column | None,
        error: MatrixError,
        give_back: tuple[_Batch, Cell] | None = None,
    ) -> None:
        """Take an environment, one column of it, or a whole backend away from a host."""
        if isinstance(error, CancelledError) or self._cancel.is_set():
            raise CancelledError
        with self._changed:
            if give_back:
                give_back[0].cells.appendleft(give_back[1])
            if not isinstance(error, HostError):
                for batch in self._batches:
                    if batch.env is env and column in (None, batch.column):
                        batch.refusals[host] = error
            elif env.backend not in host.down:
                host.down[env.backend] = error
                self._progress.note(str(error))
            self._give_up_on_stranded()
            self._changed.notify_all()

    def _give_up_on_stranded(self) -> None:
        """Record the cells that no host can take any more."""
        for batch in self._batches:
            if not batch.cells or any(self._can_take(host, batch) for host in self._hosts):
                continue
            backend = batch.env.backend
            able = [host for host in self._hosts if host.serves(backend, batch.column, batch.gpus)]
            downs = [host.down[backend] for host in able if backend in host.down]
            outcome = outcome_for_start_failure([*batch.refusals.values(), *downs][0])
            while batch.cells:
                self._finish(batch.cells.popleft(), outcome, None)
