"""Defines what every executor provides. Nothing outside this package knows which one it has."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from torch_matrix.catalog import Catalog
from torch_matrix.executors.hosts import Host, Site
from torch_matrix.executors.scheduler import Record, Scheduler
from torch_matrix.executors.sessions import Sessions
from torch_matrix.model.cell import Cell
from torch_matrix.settings import Settings
from torch_matrix.spec.matrix_file import Spec
from torch_matrix.trials.options import Options, Progress


@dataclass(frozen=True)
class Order:
    """Cells to run, and where their outcomes go."""

    cells: Sequence[Cell]
    hosts: Sequence[Host]
    options: Options
    progress: Progress
    record: Record
    #: The run folder, and each cell's key in it. By these a later runner knows work that goes on.
    folder: Path
    key: Callable[[Cell], str]


class Executor(Protocol):
    """Finds hosts, and runs the cells of an `Order` on them."""

    site: Site
    #: Says how cells wait, as `through Slurm`, if they do so in a queue and then run on whichever
    #: node is free. They cannot then be repeated cheaply, timed, or talked to. Else it is "".
    queue: str

    def find_hosts(self, backends: Collection[str], catalog: Catalog) -> list[Host]:
        """Return the hosts for these backends, with their GPUs."""

    def run(self, order: Order) -> None:
        """Return once every cell is recorded."""


class DirectExecutor:
    """Runs cells at once, on this machine and on the engines under `hosts`."""

    queue = ""

    def __init__(self, site: Site, sessions: Sessions) -> None:
        self.site, self._sessions = site, sessions

    def find_hosts(self, backends: Collection[str], catalog: Catalog) -> list[Host]:
        return self.site.hosts(backends)

    def run(self, order: Order) -> None:
        scheduler = Scheduler(
            order.hosts, order.options, order.progress, order.record, self._sessions
        )
        scheduler.run(order.cells)


def executor_for(spec: Spec, settings: Settings, sessions: Sessions, backend: str = "") -> Executor:
    """Return the executor that a matrix file asks for. `backend` is the default one."""
    if spec.file.slurm is None:
        return DirectExecutor(Site(settings, spec.file.hosts, backend), sessions)
    from torch_matrix.executors.slurm.executor import SlurmExecutor

    return SlurmExecutor(spec, Site(settings, spec.file.hosts, backend or "local"))
