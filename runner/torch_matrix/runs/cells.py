"""A run, step by step: what is known already, what must be measured, and what can be predicted."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from torch_matrix.errors import HostError
from torch_matrix.executors.base import Executor, Order
from torch_matrix.executors.hosts import Host
from torch_matrix.model.cell import Cell
from torch_matrix.model.result import MEASURED, Result
from torch_matrix.plan.conditions import why_skipped
from torch_matrix.runs.before_building import notes_on_builds
from torch_matrix.runs.recorder import Recorder
from torch_matrix.runs.tally import Tally
from torch_matrix.runs.updates import update_environments
from torch_matrix.settings import Settings
from torch_matrix.trials.attempt import Outcome
from torch_matrix.trials.options import Progress


def run_cells(
    cells: Sequence[Cell],
    hosts: Sequence[Host],
    recorder: Recorder,
    progress: Progress,
    executor: Executor,
) -> Tally:
    """Give each cell a result: a stored one, a new one from `executor`, or a prediction."""
    here = (cell.env for cell in cells if cell.column.present)
    for note in update_environments(here, hosts, anew=recorder.options.rerun):
        progress.note(note)
    tally = Tally()
    waiting = []
    for cell in cells:
        if outcome := outcome_without_running(cell, hosts):
            tally.results[cell] = recorder.record(cell, outcome)
        elif not cell.column.present:
            continue
        elif stored := stored_result(cell, hosts, recorder):
            tally.results[cell] = stored
            if stored.status in MEASURED:
                tally.reused_from.append(stored.finished)
        else:
            waiting.append(cell)

    def record(cell: Cell, outcome: Outcome, host: Host | None) -> None:
        tally.results[cell] = recorder.record(cell, outcome, host)
        progress.finished(tally.results[cell])

    progress.begin(len(waiting))
    if waiting:
        key = partial(recorder.key, host=hosts[0])
        order = Order(
            waiting, hosts, recorder.options, progress, record, recorder.store.folder, key
        )
        attempt_cells(order, recorder.settings, executor)
    tally.ran = sum(tally.results[cell].status in MEASURED for cell in waiting)
    for cell in cells:
        if cell not in tally.results:
            tally.results[cell] = recorder.predict(cell)
    return tally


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
