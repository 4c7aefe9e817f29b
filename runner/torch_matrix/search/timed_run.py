"""`matrix run --time`: times the passing cells of a run against each other."""

from dataclasses import replace

from torch_matrix.analysis.groups import grouped
from torch_matrix.executors.hosts import hosts_for_search
from torch_matrix.model.cell import Cell
from torch_matrix.report.merge import merge
from torch_matrix.runs.recorder import Recorder
from torch_matrix.runs.tally import Tally
from torch_matrix.search.timer import Timer
from torch_matrix.search.trials import Trials
from torch_matrix.store.writer import now
from torch_matrix.trials.attempt import Outcome
from torch_matrix.trials.options import Options
from torch_matrix.util.text import one_line
from torch_matrix.workspace import Workspace


def time_cells(workspace: Workspace, options: Options, tally: Tally) -> None:
    """Let the environments of each case and device take turns, and store what they took."""
    passing = [cell for cell, result in tally.results.items() if result.status == "pass"]
    if not passing:
        return
    workspace.progress.table(merge([workspace.store().run()]))
    workspace.progress.note("Timing the cells that pass, one at a time and in turns.")
    backends = {cell.env.backend for cell in passing}
    hosts, columns = hosts_for_search(workspace.hosts, backends, with_cpu=True)
    timer = Timer(Trials(workspace, "time", options, hosts))
    passing = [cell for cell in passing if cell.column in columns]
    for cells in grouped(passing, lambda cell: (cell.column, cell.label)).values():
        _time_group(timer, workspace.recorder("", options), tally, cells)


def _time_group(timer: Timer, table: Recorder, tally: Tally, cells: list[Cell]) -> None:
    progress, began = timer.trials.workspace.progress, now()
    while cells and (turns := timer.measure(cells)).failed:
        side, result = turns.failed
        cell, why = cells.pop(side), one_line(result.message or result.status, 200)
        progress.note(f"{cell.label} in {cell.env.name} was not timed: {why}")
        outcome = Outcome(result.status, result.message, result.signature, log=result.read_log())
        outcome = replace(
            outcome, attempts=result.attempts, tests=result.tests, location=result.location
        )
        tally.results[cell] = table.add_run(cell, tally.results[cell], outcome)
    for side, cell in enumerate(cells):
        timed = replace(tally.results[cell], timing=turns.timing(side), timed=began)
        tally.results[cell] = table.store.add(timed)
