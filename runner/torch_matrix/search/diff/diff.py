"""A diff, step by step: run both sides, make sure of what differs, and look for its cause."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from torch_matrix.analysis.differences import Difference, Side, differences
from torch_matrix.catalog.surveys import NoTorchError, import_path
from torch_matrix.errors import InputError, MatrixError
from torch_matrix.model.environment import Environment
from torch_matrix.model.result import MEASURED, RETRIED, Result
from torch_matrix.search.diff.causes import CauseSearch, Explanation
from torch_matrix.search.diff.cell_runs import are_suites, differ, is_compared, values_apart
from torch_matrix.search.diff.printed import Printed
from torch_matrix.search.diff.sampling import FIRST_RUNS, Pair, is_confirmed, printed, sample
from torch_matrix.search.diff.suite_runs import passing_on_one_side
from torch_matrix.search.diff.times import Times, time_sides
from torch_matrix.search.subjects import Subject
from torch_matrix.search.trials import Trials
from torch_matrix.search.twin import twin_of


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
    time: bool = False,
) -> Diff:
    """Compare two environments. Without `b`, the second is a twin of `a` in a container.

    With `time`, every cell that passes on both sides is timed.
    """
    sampler, ours = trials.sampler(), [subject.cell(a) for subject in subjects]
    sampler.start(ours)
    other = b or _twin(trials, a, [sampler.runs[cell][0] for cell in ours])
    _one_that_ran([sampler.runs[cell][0] for cell in ours])
    theirs = [subject.cell(other) for subject in subjects]
    sampler.start(theirs)
    _one_that_ran([sampler.runs[cell][0] for cell in theirs])
    pairs = sample(
        sampler, dict(zip(subjects, zip(ours, theirs, strict=True), strict=True)), repeat
    )

    def sides_of(subject: Subject) -> tuple[Side, Side]:
        here, there = pairs[subject]
        return trials.side(a, here.results[0]), trials.side(other, there.results[0])

    compared = _compared(pairs)
    unexplained = [subject for subject in compared if differ(*pairs[subject])]
    # A cell on a GPU has loaded the most.
    sides = sides_of(max(unexplained or compared, key=lambda subject: subject.column.is_gpu))
    times = Times()
    if time or repeat >= FIRST_RUNS:  # A lower --repeat asks for few runs.
        times = time_sides(trials, (a, other), pairs, time)
    diff = Diff(sides, pairs, differences(*sides), b is None, times)

    search = CauseSearch(trials, pairs)
    while unexplained:
        explanation = search.explain(unexplained, sides_of(unexplained[0]))
        diff.explanations.append(explanation)
        unexplained = [subject for subject in unexplained if subject not in explanation.subjects]
    for subject, ratio in times.differences().items():
        if not any(subject in found.subjects for found in diff.explanations):
            diff.explanations.append(search.explain([subject], sides_of(subject), ratio))
    return replace(diff, notes=list(search.notes), runs=trials.ran + trials.repeats)


def _one_that_ran(results: list[Result]) -> Result:
    """Return the first of a side's results that was measured, or say why there is none."""
    for result in results:
        if result.status in MEASURED:
            return result
    worst = max(results, key=lambda result: result.status in RETRIED)
    raise MatrixError(f"no case could run in {worst.env}: {worst.message}")


def _twin(trials: Trials, env: Environment, results: list[Result]) -> Environment:
    no_torch = InputError(
        f"{env.interpreter} has no torch",
        "Activate the virtualenv that has it, give --python, or name two environments.",
    )
    if not any(result.status in MEASURED for result in results):
        try:
            import_path(env.interpreter)
        except NoTorchError:
            raise no_torch from None
    side = trials.side(env, _one_that_ran(results))
    if not side.torch:
        raise no_torch
    return twin_of(side, trials.workspace.spec.container_backend, trials.workspace)


def _compared(pairs: dict[Subject, Pair]) -> list[Subject]:
    compared = [s for s, (a, b) in pairs.items() if is_compared(a, b)]
    if not compared:
        trouble = next(e.trouble for pair in pairs.values() for e in pair if e.trouble)
        raise MatrixError(f"no case ran on both sides; in {trouble.env}: {trouble.message}")
    return compared
