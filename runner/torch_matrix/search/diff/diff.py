"""A diff, step by step: run both sides, make sure of what differs, and look for its cause."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from torch_matrix.analysis.cell_runs import CellRuns, are_suites, differ, values_apart
from torch_matrix.analysis.differences import Difference, Side, differences
from torch_matrix.analysis.printed import Printed
from torch_matrix.analysis.suite_runs import passing_on_one_side
from torch_matrix.errors import InputError, MatrixError
from torch_matrix.model.environment import Environment
from torch_matrix.model.result import RETRIED
from torch_matrix.search.diff.causes import Explanation, Search
from torch_matrix.search.diff.sampling import (
    FIRST_RUNS,
    Pair,
    is_compared,
    is_confirmed,
    printed,
    sample,
)
from torch_matrix.search.diff.time_causes import TimeSearch
from torch_matrix.search.diff.times import Times, time_sides
from torch_matrix.search.subjects import Subject
from torch_matrix.search.timer import Timer
from torch_matrix.search.trials import Trials
from torch_matrix.search.twin import twin_backend, twin_of


@dataclass
class Diff:
    """All that a diff measured."""

    sides: tuple[Side, Side]
    pairs: dict[Subject, Pair]
    differences: list[Difference]
    #: The second side was built to match the first.
    is_twin: bool
    times: Times = field(default_factory=Times)
    #: What follows `matrix trace` to compare the same two sides, less the case.
    trace_words: Sequence[str] = ()
    explanations: list[Explanation] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    runs: int = 0

    @property
    def unmatched(self) -> list[Difference]:
        """What a twin was meant to share with its interpreter, and does not."""
        return [d for d in self.differences if self.is_twin and d.kind in ("build", "package")]

    @cached_property
    def printed(self) -> dict[Subject, Printed]:
        return {subject: printed(*pair) for subject, pair in self.pairs.items()}

    @cached_property
    def flaky(self) -> list[Subject]:
        return [s for s, (a, b) in self.pairs.items() if is_compared(a, b) and (a.flaky or b.flaky)]

    @cached_property
    def flaky_on_one_side(self) -> list[Subject]:
        """The flaky cells whose other side stayed steady for too long to be chance."""
        return [subject for subject in self.flaky if is_confirmed(subject, self.pairs)]

    @cached_property
    def not_compared(self) -> list[Subject]:
        """The cells that a side did not measure. One that both skip counts if its whole case is."""
        cases = {s.case.name for s, pair in self.pairs.items() if is_compared(*pair)}
        missed = []
        for subject, pair in self.pairs.items():
            skipped = all(e.trouble and e.trouble.status == "skipped" for e in pair)
            if not is_compared(*pair) and not (skipped and subject.case.name in cases):
                missed.append(subject)
        return missed

    @cached_property
    def one_sided_tests(self) -> dict[Subject, list[str]]:
        """The tests that pass on one side and do not run on the other, where a cell has any."""
        suites = {s: (a.tests, b.tests) for s, (a, b) in self.pairs.items() if are_suites(a, b)}
        return {s: names for s, pair in suites.items() if (names := passing_on_one_side(*pair))}

    @property
    def matters(self) -> bool:
        numbers_differ = any(output.numbers for output in self.printed.values())
        return bool(
            self.explanations or self.flaky_on_one_side or numbers_differ or self.other_memory
        )

    @property
    def other_memory(self) -> list[Subject]:
        """The cells whose peak memory differs, if `--time` asked: any two builds differ in it."""
        measures = ("peak_memory", "peak_gpu_memory") if self.times.is_asked else ()
        return list(dict.fromkeys(s for name in measures for s in self.times.differences(name)))

    @cached_property
    def drifting(self) -> dict[Subject, list[str]]:
        """The cells that pass on both sides with other losses or named values, and those names."""
        passing = {s: (a, b) for s, (a, b) in self.pairs.items() if a.passes and b.passes}
        printed = {
            subject: [name for name in values_apart(a, b) if a.prints(name) and b.prints(name)]
            for subject, (a, b) in passing.items()
        }
        return {subject: names for subject, names in printed.items() if names}

    @property
    def unconfirmed(self) -> list[Subject]:
        """The cells that differ, in too few runs to rule out chance."""
        found = [s for s, pair in self.pairs.items() if differ(*pair) or self.printed[s].differs]
        return [subject for subject in found if not is_confirmed(subject, self.pairs)]


def run_diff(
    trials: Trials,
    a: Environment,
    b: Environment | None,
    subjects: Sequence[Subject],
    repeat: int,
    timer: Timer | None = None,
) -> Diff:
    """Compare two environments. Without `b`, the second is a twin of `a` in a container.

    With a `timer`, every cell that passes on both sides is timed.
    """
    # The first run is forked, as in `matrix run`, for that also tells which libraries it loaded.
    ours = _first_run(trials, a, subjects, is_own=b is None)
    other = b or _twin(trials, a, ours)
    theirs = _first_run(trials, other, subjects)

    def run_both(some: list[Subject], times: int) -> dict[Subject, Pair]:
        here, there = (trials.run(env, some, times) for env in (a, other))
        return {subject: (here[subject], there[subject]) for subject in some}

    def sides_of(subject: Subject) -> tuple[Side, Side]:
        return trials.side(a, pairs[subject][0]), trials.side(other, pairs[subject][1])

    pairs = sample({s: (ours[s], theirs[s]) for s in subjects}, run_both, repeat)
    compared = _compared(pairs)
    unexplained = [subject for subject in compared if differ(*pairs[subject])]
    # A cell on a GPU has loaded the most.
    sides = sides_of(max(unexplained or compared, key=lambda subject: subject.column.is_gpu))
    times = Times()
    if timer or repeat >= FIRST_RUNS:  # A lower --repeat asks for few runs.
        times = time_sides(trials.workspace, (a, other), pairs, timer)
    diff = Diff(sides, pairs, differences(*sides), b is None, times)

    search = Search(trials, pairs)
    while unexplained:
        explanation = search.explain(unexplained, sides_of(unexplained[0]))
        diff.explanations.append(explanation)
        unexplained = [subject for subject in unexplained if subject not in explanation.subjects]
    notes = list(search.notes)
    for subject, ratio in times.differences().items():
        assert times.timer is not None
        slow = TimeSearch(trials, pairs, times.timer, ratio)
        if not any(subject in found.subjects for found in diff.explanations):
            diff.explanations.append(slow.explain([subject], sides_of(subject)))
        notes += slow.notes
    return replace(diff, notes=notes, runs=trials.count + (times.timer.count if times.timer else 0))


def _first_run(
    trials: Trials, env: Environment, subjects: Sequence[Subject], is_own: bool = False
) -> dict[Subject, CellRuns]:
    pairs = trials.run(env, subjects, fresh=False)
    troubles = [runs.trouble for runs in pairs.values() if runs.trouble]
    if len(troubles) < len(pairs):
        return pairs
    worst = max(troubles, key=lambda result: result.status in RETRIED)
    if is_own and worst.message.endswith("has no torch"):
        raise _no_torch(env)
    raise MatrixError(f"no case could run in {env.name}: {worst.message}")


def _twin(trials: Trials, env: Environment, pairs: dict[Subject, CellRuns]) -> Environment:
    side = trials.side(env, next(runs for runs in pairs.values() if not runs.trouble))
    if not side.torch:
        raise _no_torch(env)
    return twin_of(side, twin_backend(trials.workspace), trials.workspace)


def _no_torch(env: Environment) -> InputError:
    return InputError(
        f"{env.interpreter} has no torch",
        "Activate the virtualenv that has it, give --python, or name two environments.",
    )


def _compared(pairs: dict[Subject, Pair]) -> list[Subject]:
    compared = [s for s, (a, b) in pairs.items() if is_compared(a, b)]
    if not compared:
        trouble = next(e.trouble for pair in pairs.values() for e in pair if e.trouble)
        raise MatrixError(f"no case ran on both sides; in {trouble.env}: {trouble.message}")
    return compared
