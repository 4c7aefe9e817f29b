"""The steps that give each cell a result. `api/run.py` lists them among those of a whole run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from torch_matrix.errors import HostError
from torch_matrix.executors.base import Executor, Order
from torch_matrix.executors.hosts import Host
from torch_matrix.model.cell import Cell
from torch_matrix.model.result import MEASURED, Result
from torch_matrix.plan.case_rules import why_skipped
from torch_matrix.runs.before_building import notes_on_builds
from torch_matrix.runs.recorder import Recorder
from torch_matrix.runs.tally import Tally
from torch_matrix.runs.updates import update_environments
from torch_matrix.settings import Settings
from torch_matrix.trials.attempt import Outcome
from torch_matrix.trials.options import Progress


@dataclass
class CellRun:
    """Cells on their way to a result each. Every step takes this, and adds to `tally`."""

    cells: Sequence[Cell]
    hosts: Sequence[Host]
    recorder: Recorder
    progress: Progress
    executor: Executor
    tally: Tally = field(default_factory=Tally)

    @property
    def waiting(self) -> list[Cell]:
        """The cells that have no result yet, and whose device is here."""
        return [c for c in self.cells if c not in self.tally.results and c.column.present]


Step = Callable[[CellRun], None]


def resolve_open_versions(run: CellRun) -> None:
    """Find out what `latest` and unpinned packages stand for today."""
    envs = (cell.env for cell in run.waiting)
    update_environments(envs, run.hosts, run.progress, anew=run.recorder.options.rerun)


def record_what_cannot_run(run: CellRun) -> None:
    for cell in run.cells:
        if outcome := outcome_without_running(cell, run.hosts):
            run.tally.results[cell] = run.recorder.record(cell, outcome)


def reuse_stored_results(run: CellRun) -> None:
    for cell in run.waiting:
        if stored := stored_result(cell, run.hosts, run.recorder):
            run.tally.results[cell] = stored
            if stored.status in MEASURED:
                run.tally.reused_from.append(stored.finished)


def build_and_run(run: CellRun) -> None:
    """Hand the waiting cells to the executor, and store each outcome as it comes."""
    recorder, results, waiting = run.recorder, run.tally.results, run.waiting

    def record(cell: Cell, outcome: Outcome, host: Host | None) -> None:
        results[cell] = recorder.record(cell, outcome, host)
        run.progress.finished(results[cell])

    run.progress.begin(len(waiting))
    if waiting:
        key, folder = partial(recorder.key, host=run.hosts[0]), recorder.store.folder
        order = Order(waiting, run.hosts, recorder.options, run.progress, record, folder, key)
        attempt_cells(order, recorder.settings, run.executor)
    for cell in run.cells:  # They end in any order, and later steps go by the matrix's.
        if cell in results:
            results[cell] = results.pop(cell)
    run.tally.ran = sum(results[cell].status in MEASURED for cell in waiting)


def predict_absent_gpus(run: CellRun) -> None:
    for cell in run.cells:
        if cell not in run.tally.results:
            run.tally.results[cell] = run.recorder.predict(cell)


CELL_STEPS: tuple[Step, ...] = (
    resolve_open_versions,
    record_what_cannot_run,
    reuse_stored_results,
    build_and_run,
    predict_absent_gpus,
)


def attempt_cells(order: Order, settings: Settings, executor: Executor) -> None:
    """Give each cell of an order a new outcome, whatever is stored."""
    waiting = []
    for cell in order.cells:
        if outcome := outcome_without_running(cell, order.hosts):
            order.record(cell, outcome, None)
        else:
            waiting.append(cell)
    if waiting:
        envs = list(dict.fromkeys(cell.env for cell in waiting))
        for note in notes_on_builds(envs, order.hosts, settings):
            order.progress.note(note)
        executor.run(replace(order, cells=waiting))


def outcome_without_running(cell: Cell, hosts: Sequence[Host]) -> Outcome | None:
    if cell.env.missing:
        return Outcome("unavailable", cell.env.missing)
    reason = cell.column.present and skip_reason(cell, hosts)
    return Outcome("skipped", reason) if reason else None


def skip_reason(cell: Cell, hosts: Sequence[Host]) -> str:
    """Return why a cell is skipped, as far as that is known before anything is built."""
    env = cell.env
    gpus = max((len(h.gpus_of(cell.column)) for h in hosts if env.backend in h.backends), default=0)
    return why_skipped(cell, gpus, env.torch, env.cuda)


def stored_result(cell: Cell, hosts: Sequence[Host], recorder: Recorder) -> Result | None:
    """Return a result of the cell that still holds on one of the hosts, if there is one."""
    backend = cell.env.backend
    for host in hosts:
        if host.can_reach(backend) and host.serves(backend, cell.column, cell.case.file.needs.gpus):
            try:
                if result := recorder.reuse(cell, host):
                    return result
            except HostError as error:
                host.down[backend] = error
    return None
