"""Runs a job's cells on its node, and sends the outcomes to the job's folder."""

import queue
import signal
import socket
import threading
import time
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from torch_matrix.backends.apptainer import ApptainerBackend
from torch_matrix.backends.hardware import local_gpus, usable_cpus
from torch_matrix.backends.local import LocalBackend
from torch_matrix.errors import MatrixError
from torch_matrix.executors.hosts import Host
from torch_matrix.executors.scheduler import Scheduler
from torch_matrix.executors.sessions import Sessions
from torch_matrix.executors.slurm.folder import JobFolder
from torch_matrix.install.backend import Installed
from torch_matrix.model.cell import Cell
from torch_matrix.model.device import Column, Gpu
from torch_matrix.plan.exclude import gpu_is
from torch_matrix.settings import Settings
from torch_matrix.trials.attempt import Outcome
from torch_matrix.trials.judge import outcome_for_start_failure
from torch_matrix.trials.options import Options, Progress

#: Seconds that an outcome is held back. Slurm signals a job's processes in no set order, so a
#: cell may die of the signal, or catch it and exit as it likes, before this process hears of it.
_SEND_DELAY = 1.5


@dataclass(frozen=True)
class Work:
    """Runs cells that share one environment and one column. submitit pickles it."""

    folder: Path
    cells: dict[Cell, str]
    gpus: int
    settings: Settings
    options: Options
    #: For the apptainer backend.
    image: Path | None
    #: What the login node installed on the environment.
    installed: Installed | None = None

    def __call__(self) -> None:
        outbox = _Outbox(JobFolder(self.folder))
        # submitit's handlers ignore SIGTERM, and take SIGUSR2 as a wish to be requeued.
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR2):
            signal.signal(number, outbox.on_terminate)
        signal.signal(signal.SIGCONT, outbox.on_resume)

        def record(cell: Cell, outcome: Outcome, _: Host | None) -> None:
            outbox.add(self.cells[cell], outcome)

        try:
            host = self._host()
        except MatrixError as error:
            for cell in self.cells:
                record(cell, outcome_for_start_failure(error), None)
        else:
            with closing(Sessions()) as sessions:
                Scheduler([host], self.options, outbox, record, sessions).run(list(self.cells))
        outbox.drain()

    def _host(self) -> Host:
        first = next(iter(self.cells))
        env, node = first.env, socket.gethostname()
        base = self.installed.base if self.installed else env
        backend = (
            ApptainerBackend(self.settings, {base: self.image})
            if self.image
            else LocalBackend(self.settings)
        )
        if not backend.is_built(base):
            raise MatrixError(
                f"the node {node} does not see the environment {env.name}",
                "Keep it, and MATRIX_CACHE_DIR, on a disk that the nodes share.",
            )
        gpus = allocated_gpus(local_gpus(), first.column, self.gpus) if self.gpus else []
        host = Host(node, usable_cpus(), gpus).add({env.backend: backend}, self.settings)
        if self.installed:
            host.backends[env.backend].installed[env] = self.installed
        return host


def allocated_gpus(visible: list[Gpu], column: Column, count: int) -> list[Gpu]:
    """Return the job's GPUs under the column's name, or raise if they are of another kind."""
    matching = [
        gpu for gpu in visible if not column.arch or gpu_is(column.name, gpu.name, gpu.arch)
    ]
    if len(matching) < count:
        given = ", ".join(gpu.name for gpu in visible) or "no GPU"
        raise MatrixError(
            f"the job asked for {count} of {column.name}, and Slurm gave it {given}",
            "Give that kind a `gres`, `constraint` or `partition` of its own under `slurm`.",
        )
    return [replace(gpu, name=column.name, arch=column.arch) for gpu in matching[:count]]


class _Outbox(Progress):
    """Sends only the outcomes that Slurm had no hand in."""

    def __init__(self, folder: JobFolder) -> None:
        self._folder = folder
        self._held: queue.SimpleQueue[tuple[float, str, Outcome] | None] = queue.SimpleQueue()
        self._terminating = False
        self._resumed = float("-inf")
        self._sender = threading.Thread(target=self._send, daemon=True)
        self._sender.start()

    def on_terminate(self, number: int, _: object) -> None:
        if not self._terminating:
            self._terminating = True
            raise SystemExit(128 + number)

    def on_resume(self, *_: object) -> None:
        self._resumed = time.monotonic()

    def note(self, text: str) -> None:
        self._folder.send("", text)

    def add(self, key: str, outcome: Outcome) -> None:
        self._held.put((time.monotonic(), key, outcome))

    def drain(self) -> None:
        self._held.put(None)
        while self._sender.is_alive():
            self._sender.join(0.1)

    def _send(self) -> None:
        for ended, key, outcome in iter(self._held.get, None):
            time.sleep(max(0, ended + _SEND_DELAY - time.monotonic()))
            if self._terminating:
                return
            began = ended - outcome.seconds * max(len(outcome.attempts), 1)
            if "timeout" in outcome.attempts and self._resumed > began:
                outcome = Outcome("error", "Slurm suspended the job while this cell was running")
            self._folder.send(key, outcome)
