"""Chooses the cells to repeat, so that a run names no cause that chance could explain."""

from collections.abc import Callable
from typing import NamedTuple

from torch_matrix.analysis.backend_pairs import compare_backends
from torch_matrix.analysis.curves import cells_to_repeat
from torch_matrix.analysis.findings import Finding, find
from torch_matrix.analysis.groups import grouped
from torch_matrix.analysis.repeats import MAX_RUNS, next_runs
from torch_matrix.model.result import FAILING, Result, Run


class Repeat(NamedTuple):
    """Asks for one more run of a cell."""

    cell: Result
    #: The tests that need it; none where the whole cell does.
    tests: frozenset[str]


def repeats_needed(run: Run, findings_of: Callable[[Run], list[Finding]] = find) -> list[Repeat]:
    """Return the cells that should each run once more now, the most important finding's first.

    Call it again with their new attempts until it returns none. It asks for no cell that has run
    `repeats.MAX_RUNS` times.
    """
    for_curves = [Repeat(cell, frozenset()) for cell in cells_to_repeat(run.cells)]
    if not any(cell.status in FAILING for cell in run.cells):
        return for_curves
    asked = [
        Repeat(c, frozenset(f.tests)) for f in findings_of(run) for c in next_runs(f.contrasts)
    ]
    if backends := compare_backends(run):
        tests = {c.cells[0].case: frozenset(c.tests) for c in backends.contrasts}
        asked += [Repeat(cell, tests[cell.case]) for cell in next_runs(backends.contrasts)]
    asked += for_curves
    # A finding on tests holds views of cells, which may have run less often than the cells.
    whole = {cell.place: cell for cell in run.cells if len(cell.attempts) < MAX_RUNS}
    places = grouped(asked, lambda repeat: repeat.cell.place)
    return [
        Repeat(whole[place], _all_tests(own)) for place, own in places.items() if place in whole
    ]


def _all_tests(repeats: list[Repeat]) -> frozenset[str]:
    if not all(repeat.tests for repeat in repeats):
        return frozenset()
    return frozenset(name for repeat in repeats for name in repeat.tests)
