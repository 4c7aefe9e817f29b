"""Builds environments on the login node, submits or picks up jobs, and records outcomes."""

import os
import secrets
import signal
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from multiprocessing.pool import AsyncResult, ThreadPool
from pathlib import Path

from torch_matrix.analysis.error_text import last_exception
from torch_matrix.cache.holds import hold_for_job
from torch_matrix.errors import InputError, MatrixError
from torch_matrix.executors.base import Order
from torch_matrix.executors.scheduler import BUILDS_AT_ONCE, make_environment
from torch_matrix.executors.slurm import commands
from torch_matrix.executors.slurm.cluster import request_for, sbatch_parameters
from torch_matrix.executors.slurm.folder import JobFolder
from torch_matrix.executors.slurm.node import Work
from torch_matrix.model.cell import Cell
from torch_matrix.model.environment import Environment
from torch_matrix.model.result import RETRIED
from torch_matrix.settings import Settings
from torch_matrix.spec.matrix_file import Slurm
from torch_matrix.trials.attempt import Outcome
from torch_matrix.trials.judge import outcome_for_start_failure
from torch_matrix.util.cancel import Cancel
from torch_matrix.util.files import digest

#: Seconds: the longest wait between calls of squeue; for the controller to come back; for a
#: finished job's files to show on a network disk.
_SLOWEST_POLL = 30
_CONTROLLER_TIMEOUT = 600
_DISK_TIMEOUT = 90


class _Detached(KeyboardInterrupt):
    """The runner must end, but nobody asked for its jobs to end."""


@dataclass(eq=False)
class _Job:
    folder: JobFolder
    number: str
    #: By key, the cells that it has yet to answer for.
    cells: dict[str, Cell]
    #: False where it also has cells that this run did not select.
    all_selected: bool = True
    state: commands.State = field(default_factory=lambda: commands.State("PENDING"))
    changed: float = field(default_factory=time.monotonic)


class Dispatcher:
    """Runs one list of cells as Slurm jobs."""

    def __init__(self, slurm: Slurm, settings: Settings, order: Order) -> None:
        self._slurm, self._settings, self._order = slurm, settings, order
        self._host, self._progress, self._record = order.hosts[0], order.progress, order.record
        self._jobs: list[_Job] = []
        self._began = self._answered = self._next_poll = time.monotonic()

    def run(self, cells: Sequence[Cell]) -> None:
        """Wait until every cell is recorded. Only Ctrl-C cancels the jobs."""
        commands.require()
        self._root = self._jobs_folder()
        cancel = Cancel()
        try:
            with _detaching():
                self._submit_and_wait(self._adopt_jobs(cells), cancel)
        except _Detached:
            self._progress.note("The Slurm jobs go on. The same command picks them up.")
            raise
        except KeyboardInterrupt:
            self._cancel_jobs()
            raise
        finally:
            cancel.set()

    def _jobs_folder(self) -> Path:
        """Return a folder in the cache: it holds variables, and results get published."""
        cache = self._settings.cache_dir
        if not str(cache).isprintable() or set(str(cache)) & set("%\\'\"#"):
            raise InputError(
                f"sbatch cannot write under {str(cache)!r}",
                "Set MATRIX_CACHE_DIR to a path without %, #, quotes or backslashes.",
            )
        owner = digest(os.path.realpath(self._order.folder))
        root = self._settings.cache("jobs") / owner
        root.mkdir(mode=0o700, exist_ok=True)
        return root

    def _cell_keys(self, cells: Sequence[Cell]) -> dict[Cell, str]:
        """Give each cell a key by which a later run knows it. A search's repeats are numbered."""
        keys, seen = {}, Counter[str]()
        for cell in cells:
            repeats = self._order.options.repeats(cell.case)
            key = digest(self._order.key(cell), repeats)
            keys[cell] = f"{key}-{seen[key]}"
            seen[key] += 1
        return keys

    def _adopt_jobs(self, cells: Sequence[Cell]) -> list[Cell]:
        """Take over the jobs of a runner that was killed, and return the cells that have none."""
        folders = [JobFolder(path) for path in sorted(self._root.iterdir())]
        if not folders:
            return list(cells)
        left = {key: cell for cell, key in self._cell_keys(cells).items()}
        states = commands.states([folder.name for folder in folders])
        for folder in folders:
            number, keys = folder.description()
            state = states[folder.name]
            if not number:  # The runner died while submitting it.
                commands.cancel(folder.name)
                folder.remove()
            elif state.end_reason:
                self._record_finished_job(folder, left)
            elif mine := {key: left.pop(key) for key in keys if key in left}:
                all_selected = not set(keys) - set(mine) - folder.recorded()
                self._jobs.append(_Job(folder, number, mine, all_selected, state))
                self._progress.note(f"Picked up Slurm job {number} again.")
            else:
                self._progress.note(f"Slurm job {number} has no cell of this run; leaving it.")
        return list(left.values())

    def _record_finished_job(self, folder: JobFolder, left: dict[str, Cell]) -> None:
        """Record what a finished job measured. The rest is submitted again."""
        recorded, wanted_later = folder.recorded(), False
        for key, outcome in folder.receive():
            if isinstance(outcome, str) or key in recorded or outcome.status in RETRIED:
                continue
            if key in left:
                self._record(left.pop(key), outcome, self._host)
                folder.mark_recorded(key)
            else:
                wanted_later = True
        if not wanted_later:
            folder.remove()

    def _submit_and_wait(self, cells: Sequence[Cell], cancel: Cancel) -> None:
        unbuilt: dict[Environment, list[Cell]] = {}
        for cell in cells:
            unbuilt.setdefault(cell.env, []).append(cell)

        def build(env: Environment) -> None:
            cancel.check()
            make_environment(self._host, env, env.name, self._progress, cancel)

        with ExitStack() as stays, ThreadPool(BUILDS_AT_ONCE) as pool:
            for env in unbuilt:
                stays.enter_context(self._host.stay(env).using())
            builds = {env: pool.apply_async(build, [env]) for env in unbuilt}
            while unbuilt or self._jobs:
                time.sleep(0.25)
                for env in [env for env in unbuilt if builds[env].ready()]:
                    self._start(unbuilt.pop(env), builds[env], cancel)
                if self._jobs and time.monotonic() >= self._next_poll:
                    self._poll()
                for job in list(self._jobs):
                    self._collect(job)

    def _start(self, cells: Sequence[Cell], build: AsyncResult[None], cancel: Cancel) -> None:
        """Submit the jobs of one environment, unless its build failed."""
        for column in dict.fromkeys(cell.column for cell in cells):
            mine = [cell for cell in cells if cell.column == column]
            try:
                build.get()
                for cell in list(mine):
                    if failure := self._host.compile_failure(cell, self._progress, cancel):
                        self._record(cell, failure, self._host)
                        mine.remove(cell)
                if mine:
                    self._submit(mine)
            except MatrixError as error:
                for cell in mine:
                    self._record(cell, outcome_for_start_failure(error), None)

    def _submit(self, cells: Sequence[Cell]) -> None:
        env, column = cells[0].env, cells[0].column
        backend = self._host.backends[env.backend]
        keys = list(self._cell_keys(cells).values())
        folder = JobFolder(self._root / f"matrix-{env.name[:40]}-{secrets.token_hex(4)}")
        work = Work(
            folder.path,
            dict(zip(folder.with_copies(cells), keys, strict=True)),
            len(self._host.gpus_of(column)),
            self._settings,
            self._order.options,
            backend.image(env),
            backend.installed.get(env),
        )
        hold_for_job(self._host.stay(env).hold.names, folder.path)
        parameters = sbatch_parameters(request_for(self._slurm, column.name))
        job = _Job(folder, "", dict(zip(keys, cells, strict=True)))
        self._jobs.append(job)  # First, so that Ctrl-C during sbatch cancels it too.
        try:
            job.number = commands.submit(folder.name, folder.path, parameters, work)
        except MatrixError:
            self._jobs.remove(job)
            folder.remove()
            raise
        folder.describe(job.number, keys)
        self._answered = time.monotonic()
        self._progress.note(f"Submitted Slurm job {job.number}: {env.name} on {column.name}.")

    def _poll(self) -> None:
        now = time.monotonic()
        self._next_poll = now + min(max((now - self._began) / 20, 2), _SLOWEST_POLL)
        try:
            states = commands.states([job.folder.name for job in self._jobs])
        except MatrixError as error:
            if now - self._answered > _CONTROLLER_TIMEOUT:
                remedy = "The jobs may go on. The same command picks them up."
                raise MatrixError(error.message, remedy) from None
            self._progress.note(f"{error}; trying again.")
            return
        self._answered = now
        for job in self._jobs:
            state = states[job.folder.name]
            if state != job.state and not job.state.end_reason:
                job.state, job.changed = state, now
                if state.name == "PENDING" and state.reason != "None":
                    self._progress.note(f"Slurm job {job.number} waits: {state.reason}.")

    def _collect(self, job: _Job) -> None:
        self._receive(job)
        if job.cells and job.state.end_reason:
            if job.state.name == "COMPLETED" and time.monotonic() - job.changed < _DISK_TIMEOUT:
                return
            outcome = _unfinished(job)
            for cell in job.cells.values():
                self._record(cell, outcome, None)
            job.cells.clear()
        if job.cells:
            return
        if not job.all_selected:
            self._jobs.remove(job)
        elif job.state.end_reason or job.folder.has_result():
            self._jobs.remove(job)
            job.folder.remove()

    def _receive(self, job: _Job) -> None:
        for key, message in job.folder.receive():
            if isinstance(message, str):
                self._progress.note(message)
            elif cell := job.cells.pop(key, None):
                self._record(cell, message, self._host)
                job.folder.mark_recorded(key)

    def _cancel_jobs(self) -> None:
        for job in self._jobs:
            try:
                commands.cancel(job.folder.name)
            except MatrixError as error:
                self._progress.note(f"Slurm job {job.number} may still run: {error}")
            else:
                self._progress.note(f"Cancelled Slurm job {job.number}.")
                self._receive(job)
                job.folder.remove()


def _unfinished(job: _Job) -> Outcome:
    log = job.folder.log()
    message = f"Slurm job {job.number} {job.state.end_reason} before this cell ended"
    if job.state.name == "TIMEOUT":
        message += "\nRun again to resume, or raise `time` under `slurm`."
    elif job.state.name == "FAILED" and not log:
        message += "\nIt left no log. MATRIX_CACHE_DIR must be on a disk that the nodes share."
    elif job.state.name == "FAILED" and (cause := last_exception(log)):
        message += f": {cause}"
    return Outcome("error", message, log=log, was_interrupted=job.state.name != "FAILED")


@contextmanager
def _detaching() -> Iterator[None]:
    """Turn SIGTERM and SIGHUP into `_Detached`, so that the jobs stay in the queue."""

    def detach(*_: object) -> None:
        raise _Detached

    numbers = [n for n in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) != signal.SIG_IGN]
    in_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, detach) for number in numbers if in_main}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
