"""Decides how often a diff runs each cell, and whether chance could explain what it saw."""

from collections.abc import Callable, Mapping

from torch_matrix.analysis.cell_runs import CellRuns, differ, paired
from torch_matrix.analysis.printed import Printed, compare_printed
from torch_matrix.analysis.repeats import MAX_CHANCE, MAX_RUNS, MAX_SECONDS, Counts, chance_of_split
from torch_matrix.analysis.suite_runs import flaky_tests
from torch_matrix.search.subjects import Subject

#: Runs of every cell on each side, and of every cell if the rest takes at most `QUICK_SECONDS`.
FIRST_RUNS = 3
QUICK_RUNS = 5
QUICK_SECONDS = 10
#: Runs on each side after which a cell that is flaky on one side only is left open.
MAX_FLAKY_RUNS = 40
_BATCH = 4

Pair = tuple[CellRuns, CellRuns]


def sample(
    first: Mapping[Subject, Pair],
    run: Callable[[list[Subject], int], Mapping[Subject, Pair]],
    repeat: int,
) -> dict[Subject, Pair]:
    """Add to each cell's first runs those that tell a difference from chance.

    `run` runs some cells so many more times on both sides.
    """
    pairs = {subject: paired(*pair) for subject, pair in first.items()}

    def run_again(subjects: list[Subject], times: int) -> None:
        if subjects and times > 0:
            for subject, (a, b) in run(subjects, times).items():
                pairs[subject] = paired(pairs[subject][0] + a, pairs[subject][1] + b)

    def where(test: Callable[[CellRuns, CellRuns], object]) -> list[Subject]:
        return [s for s, pair in pairs.items() if is_compared(*pair) and test(*pair)]

    def seconds(subjects: list[Subject], times: int) -> float:
        return times * sum(e.results[-1].seconds for s in subjects for e in pairs[s])

    runs = min(repeat, FIRST_RUNS)
    run_again(where(is_compared), runs - 1)
    more = min(repeat, QUICK_RUNS) - runs
    if seconds(where(is_compared), more) <= QUICK_SECONDS:
        run_again(where(is_compared), more)
        runs += more
    run_again(where(lambda a, b: differ(a, b) or a.flaky != b.flaky), repeat - runs)

    # One run at a time, since a batch leaves one log.
    while printing := where(
        lambda a, b: len(a.logs) < min(repeat, QUICK_RUNS) and printed(a, b).differs
    ):
        run_again(printing, 1)

    left: float = MAX_SECONDS
    while repeat >= MAX_RUNS:  # A lower --repeat asks for few runs.
        undecided = where(lambda a, b: a.flaky != b.flaky and len(a.results) < MAX_FLAKY_RUNS)
        undecided = [subject for subject in undecided if not is_confirmed(subject, pairs)]
        left -= seconds(undecided, _BATCH)
        if not undecided or left < 0:
            break
        run_again(undecided, _BATCH)
    return pairs


def is_compared(a: CellRuns, b: CellRuns) -> bool:
    return not a.trouble and not b.trouble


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
