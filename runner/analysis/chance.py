"""Chooses the cells to repeat, so that a run names no cause that chance could explain."""

from runner.analysis.backend_pairs import compare_backends
from runner.analysis.findings import find
from runner.analysis.repeats import MAX_RUNS, next_runs
from runner.model.result import FAILING, Result, Run


def cells_to_repeat(run: Run) -> list[Result]:
    """Return the cells that should each run once more now, the most important finding's first.

    Call it again with their new attempts until it returns none. It asks for no cell that has run
    `repeats.MAX_RUNS` times.
    """
    if not any(cell.status in FAILING for cell in run.cells):
        return []
    cells = [cell for finding in find(run) for cell in next_runs(finding.contrasts)]
    if backends := compare_backends(run):
        cells += next_runs(backends.contrasts)
    # A finding on tests holds views of cells, which may have run less often than the cells.
    whole = {cell.place: cell for cell in run.cells if len(cell.attempts) < MAX_RUNS}
    places = dict.fromkeys(cell.place for cell in cells)
    return [whole[place] for place in places if place in whole]
