"""Chooses the cells to repeat, so that a run names no cause that chance could explain."""

from runner.analysis.backend_pairs import compare_backends
from runner.analysis.findings import find
from runner.analysis.repeats import next_runs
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
    return list({cell.place: cell for cell in cells}.values())
