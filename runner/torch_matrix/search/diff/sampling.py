"""Decides how often a diff runs each cell, and whether chance could explain what it saw."""

from collections import defaultdict
from collections.abc import Callable, Mapping

from torch_matrix.analysis.repeats import MAX_CHANCE, MAX_RUNS, Counts, chance_of_split
from torch_matrix.model.cell import Cell
from torch_matrix.search.diff.cell_runs import CellRuns, differ, is_compared, paired
from torch_matrix.search.diff.printed import Printed, compare_printed
from torch_matrix.search.diff.suite_runs import flaky_tests
from torch_matrix.search.subjects import Subject
from torch_matrix.search.trials import CellSampler

#: Runs of every cell on each side, and of every cell if the rest takes at most `QUICK_SECONDS`.
FIRST_RUNS = 3
QUICK_RUNS = 5
QUICK_SECONDS = 10
#: Runs on each side after which a cell that is flaky on one side only is left open.
MAX_FLAKY_RUNS = 40
_BATCH = 4

Pair = tuple[CellRuns, CellRuns]


def sample(
    sampler: CellSampler, cells: Mapping[Subject, tuple[Cell, Cell]], repeat: int
) -> dict[Subject, Pair]:
    """Add to each cell's first run on both sides those that tell a difference from chance."""
    logs: defaultdict[Cell, list[str]] = defaultdict(list)
    pairs: dict[Subject, Pair] = {}

    def look() -> None:
        for subject, both in cells.items():
            if subject not in pairs or len(pairs[subject][0].results) < len(sampler.runs[both[0]]):
                for cell in both:  # The runs of a cell share one log, which each overwrites.
                    logs[cell].append(sampler.runs[cell][-1].read_log())
                sides = (CellRuns(tuple(sampler.runs[c]), tuple(logs[c])) for c in both)
                pairs[subject] = paired(*sides)

    def more(times: int, test: Callable[[Subject, CellRuns, CellRuns], object]) -> dict[Cell, int]:
        """Ask for so many more runs of both sides of the subjects that pass a test."""
        look()
        chosen = [s for s, pair in pairs.items() if is_compared(*pair) and test(s, *pair)]
        return {cell: times for subject in chosen for cell in cells[subject]}

    def is_undecided(subject: Subject, a: CellRuns, b: CellRuns) -> bool:
        is_open = a.flaky != b.flaky and len(a.results) < MAX_FLAKY_RUNS
        return is_open and not is_confirmed(subject, pairs)

    runs, quick_runs = min(repeat, FIRST_RUNS), min(repeat, QUICK_RUNS)
    sampler.add(more(runs - 1, lambda *_: True))
    if sampler.cost(rest := more(quick_runs - runs, lambda *_: True)) <= QUICK_SECONDS:
        sampler.add(rest)
        runs = quick_runs
    sampler.add(more(repeat - runs, lambda _, a, b: differ(a, b) or a.flaky != b.flaky))
    # One run at a time, since a batch leaves one log.
    while sampler.add(more(1, lambda _, a, b: len(a.logs) < quick_runs and printed(a, b).differs)):
        pass
    if repeat >= MAX_RUNS:  # A lower --repeat asks for few runs.
        sampler.repeat(lambda: more(_BATCH, is_undecided))
    return pairs


def printed(a: CellRuns, b: CellRuns) -> Printed:
    """Compare the output of a cell that passes on both sides and differs in nothing else."""
    if a.passes and b.passes and not differ(a, b):
        return compare_printed(a.logs, b.logs)
    return Printed()


def is_confirmed(subject: Subject, pairs: Mapping[Subject, Pair]) -> bool:
    """Return whether a cell differs, or is flaky on one side only, by more than chance."""
    a, b = pairs[subject]
    if not is_compared(a, b) or (a.flaky and b.flaky):
        return False
    if b.flaky:
        a, b = b, a
    if a.flaky:
        unlike = a.failures if b.passes else len(a.results) - a.failures
        # Of many flaky cells or tests, one will be steady on one side by luck.
        tries = sum(max(x.flaky or y.flaky, _count_flaky_tests(x, y)) for x, y in pairs.values())
    elif differ(a, b) or printed(a, b).differs:
        unlike, tries = len(a.results), 1 + _count_flaky_tests(a, b)
    else:
        return False
    chance = chance_of_split(Counts(1, len(a.results), unlike), Counts(1, len(b.results), 0))
    return chance * tries <= MAX_CHANCE


def _count_flaky_tests(a: CellRuns, b: CellRuns) -> int:
    return len(flaky_tests(a.tests, b.tests)) if a.followed else 0
