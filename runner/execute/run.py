"""A run, step by step: what is known already, what must be measured, and what can be predicted."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import closing, nullcontext
from dataclasses import dataclass, field

from runner.backends.recipe import disk_needed
from runner.errors import HostError
from runner.execute.hosts import HERE, Host
from runner.execute.ledger import Ledger
from runner.execute.options import Progress
from runner.execute.outcome import Outcome
from runner.execute.scheduler import Record, Scheduler
from runner.execute.sessions import Sessions
from runner.files import show_size
from runner.plan.cells import Cell
from runner.plan.conditions import why_skipped
from runner.plan.environment import Environment
from runner.store.results import MEASURED, RETRIED, Result

#: Runs cells somewhere, and records each one.
Dispatch = Callable[[Sequence[Host], Ledger, Progress, Record, Sequence[Cell]], None]


@dataclass
class Tally:
    """The results of the selected cells."""

    results: dict[Cell, Result] = field(default_factory=dict)
    ran: int = 0
    #: When each result that was reused had finished.
    reused_from: list[str] = field(default_factory=list)

    @property
    def reused(self) -> int:
        return len(self.reused_from)

    @property
    def measured(self) -> int:
        return sum(result.status in MEASURED for result in self.results.values())

    @property
    def exit_status(self) -> int:
        results = self.results.values()
        if not self.measured or any(result.status in RETRIED for result in results):
            return 3
        return 0 if all(result.as_expected for result in results) else 1


def on_hosts(
    hosts: Sequence[Host],
    ledger: Ledger,
    progress: Progress,
    record: Record,
    cells: Sequence[Cell],
    sessions: Sessions | None = None,
) -> None:
    """Run cells on these hosts. With `sessions`, their agents stay up for later cells."""
    with nullcontext(sessions) if sessions else closing(Sessions()) as agents:
        Scheduler(hosts, ledger.options, progress, record, agents).run(cells)


def run_cells(
    cells: Sequence[Cell],
    hosts: Sequence[Host],
    ledger: Ledger,
    progress: Progress,
    dispatch: Dispatch = on_hosts,
) -> Tally:
    tally = Tally()
    waiting = []
    for cell in cells:
        if cell.env.missing:
            tally.results[cell] = ledger.record(cell, Outcome("unavailable", cell.env.missing))
        elif not cell.column.present:
            continue
        elif reason := skip_reason(cell, hosts):
            tally.results[cell] = ledger.record(cell, Outcome("skipped", reason))
        elif stored := stored_result(cell, hosts, ledger):
            tally.results[cell] = stored
            if stored.status in MEASURED:
                tally.reused_from.append(stored.finished)
        else:
            waiting.append(cell)

    def record(cell: Cell, outcome: Outcome, host: Host | None) -> None:
        tally.results[cell] = ledger.record(cell, outcome, host)
        progress.finished(tally.results[cell])

    progress.begin(len(waiting))
    if waiting:
        _warn_of_disk({cell.env for cell in waiting}, hosts, ledger, progress)
        dispatch(hosts, ledger, progress, record, waiting)
    tally.ran = sum(tally.results[cell].status in MEASURED for cell in waiting)
    for cell in cells:
        if cell not in tally.results:
            tally.results[cell] = ledger.predict(cell)
    return tally


def skip_reason(cell: Cell, hosts: Sequence[Host]) -> str:
    """What can be told without building the environment."""
    env = cell.env
    gpus = max((len(h.gpus_of(cell.column)) for h in hosts if env.backend in h.backends), default=0)
    return why_skipped(cell, gpus, env.torch, env.cuda)


def stored_result(cell: Cell, hosts: Sequence[Host], ledger: Ledger) -> Result | None:
    backend = cell.env.backend
    for host in hosts:
        if (
            host.serves(backend, cell.column, cell.case.file.needs.gpus)
            and backend not in host.down
        ):
            try:
                if result := ledger.reuse(cell, host):
                    return result
            except HostError as error:
                host.down[backend] = error
    return None


def unbuilt(envs: Sequence[Environment] | set[Environment], host: Host) -> list[Environment]:
    mine = [env for env in envs if env.backend in host.backends and env.backend not in host.down]
    return [env for env in mine if not env.missing and not host.backends[env.backend].is_built(env)]


def _warn_of_disk(
    envs: set[Environment], hosts: Sequence[Host], ledger: Ledger, progress: Progress
) -> None:
    here = next((host for host in hosts if host.name == HERE), None)
    try:
        needed = sum(map(disk_needed, unbuilt(envs, here))) if here else 0
    except HostError:
        return  # The scheduler meets this too, and deals with it.
    if needed and needed > (free := shutil.disk_usage(ledger.settings.cache("wheels")).free):
        progress.note(
            f"The builds need about {show_size(needed)}, and the disk of "
            f"{ledger.settings.cache_dir} has {show_size(free)} free. They may not fit: free some "
            "space with `matrix clean`, set MATRIX_CACHE_DIR, or pick fewer with --env."
        )
