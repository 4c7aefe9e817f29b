"""A diff, step by step: run both sides, make sure of what differs, and look for its cause."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from runner.analysis.differences import Difference, Side, differences
from runner.analysis.endings import Ending, differ
from runner.errors import InputError, MatrixError
from runner.experiments.bench import Bench
from runner.experiments.causes import Explanation, Search
from runner.experiments.setup import Subject
from runner.experiments.twin import twin_of
from runner.plan.environment import Environment
from runner.store.results import RETRIED

#: Runs of every cell on each side. Only cells that then differ get the rest of `repeat`.
FIRST_RUNS = 3


@dataclass
class Diff:
    sides: tuple[Side, Side]
    endings: dict[Subject, tuple[Ending, Ending]]
    differences: list[Difference]
    #: The second side was built to match the first.
    is_twin: bool
    explanations: list[Explanation] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    runs: int = 0

    @property
    def unmatched(self) -> list[Difference]:
        """What a twin was meant to share with its interpreter, and does not."""
        return [d for d in self.differences if self.is_twin and d.kind in ("build", "package")]


def run_diff(
    bench: Bench, a: Environment, b: Environment | None, subjects: Sequence[Subject], repeat: int
) -> Diff:
    """Without `b`, the second side is a twin of `a` in Docker."""
    # The first run is forked, as in `matrix run`, for that also tells which libraries it loaded.
    ours = _first_run(bench, a, subjects, is_own=b is None)
    other = b or _twin(bench, a, ours)
    theirs = _first_run(bench, other, subjects)
    endings = {subject: (ours[subject], theirs[subject]) for subject in subjects}

    def run_again(some: list[Subject], times: int) -> None:
        if some and times > 0:
            more = [bench.run(env, some, times) for env in (a, other)]
            for s in some:
                endings[s] = endings[s][0] + more[0][s], endings[s][1] + more[1][s]

    def sides_of(subject: Subject) -> tuple[Side, Side]:
        return bench.side(a, endings[subject][0]), bench.side(other, endings[subject][1])

    run_again(_compared(endings), min(repeat, FIRST_RUNS) - 1)
    run_again([s for s in subjects if differ(*endings[s])], repeat - FIRST_RUNS)
    compared = _compared(endings)
    unexplained = [subject for subject in compared if differ(*endings[subject])]
    # A cell on a GPU has loaded the most.
    sides = sides_of(max(unexplained or compared, key=lambda subject: subject.column.is_gpu))
    diff = Diff(sides, endings, differences(*sides), b is None)

    search = Search(bench, endings)
    while unexplained:
        explanation = search.explain(unexplained, sides_of(unexplained[0]))
        diff.explanations.append(explanation)
        unexplained = [subject for subject in unexplained if subject not in explanation.subjects]
    return replace(diff, notes=list(search.notes), runs=bench.runs)


def _first_run(
    bench: Bench, env: Environment, subjects: Sequence[Subject], is_own: bool = False
) -> dict[Subject, Ending]:
    endings = bench.run(env, subjects, fresh=False)
    troubles = [ending.trouble for ending in endings.values() if ending.trouble]
    if len(troubles) < len(endings):
        return endings
    worst = max(troubles, key=lambda result: result.status in RETRIED)
    if is_own and worst.message.endswith("has no torch"):
        raise _no_torch(env)
    raise MatrixError(f"no case could run in {env.name}: {worst.message}")


def _twin(bench: Bench, env: Environment, endings: dict[Subject, Ending]) -> Environment:
    side = bench.side(env, next(ending for ending in endings.values() if not ending.trouble))
    if not side.torch:
        raise _no_torch(env)
    return twin_of(side, "docker", bench.setup)


def _no_torch(env: Environment) -> InputError:
    return InputError(
        f"{env.interpreter} has no torch",
        "Activate the virtualenv that has it, give --python, or name two environments.",
    )


def _compared(endings: dict[Subject, tuple[Ending, Ending]]) -> list[Subject]:
    compared = [s for s, (a, b) in endings.items() if not a.trouble and not b.trouble]
    if not compared:
        trouble = next(e.trouble for pair in endings.values() for e in pair if e.trouble)
        raise MatrixError(f"no case ran on both sides; in {trouble.env}: {trouble.message}")
    return compared
