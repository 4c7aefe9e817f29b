"""A bisect, step by step: check both ends, then follow the bad end's signature between them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from packaging.version import Version

from runner.analysis.findings import signature_of
from runner.analysis.release_search import Boundary, find_boundary
from runner.errors import InputError, MatrixError
from runner.execute.hosts import Host
from runner.execute.ledger import Ledger
from runner.execute.options import Progress
from runner.execute.run import run_cells
from runner.experiments.setup import Subject
from runner.plan.environment import Environment
from runner.report.text import one_line
from runner.store.results import FAILING, MEASURED, RETRIED, Result


@dataclass(frozen=True)
class Step:
    release: str
    result: Result
    #: None where it neither passed nor failed as the bad end does.
    good: bool | None


@dataclass
class Bisection:
    subject: Subject
    signature: str
    boundary: Boundary
    #: In the order of release.
    steps: list[Step]
    #: Further cells that pass at the good end and fail at the bad one.
    others: list[Subject] = field(default_factory=list)
    ran: int = 0
    reused: int = 0

    @property
    def is_fix(self) -> bool:
        return Version(self.boundary.good) > Version(self.boundary.bad)


class Bisect:
    def __init__(
        self,
        environment: Callable[[str], Environment],
        hosts: Sequence[Host],
        ledger: Ledger,
        progress: Progress,
    ) -> None:
        self._environment, self._hosts = environment, hosts
        self._ledger, self._progress = ledger, progress
        self._ran = self._reused = 0

    def run(self, releases: Sequence[str], subjects: Sequence[Subject]) -> Bisection:
        """`releases` lead from the good end to the bad one."""
        good, bad = releases[0], releases[-1]
        ends = dict(zip(subjects, self._measure([good, bad], subjects), strict=True))
        changing = [s for s, (a, b) in ends.items() if a.status == "pass" and b.status in FAILING]
        if not changing:
            raise _not_as_stated(good, bad, ends)
        subject, *others = changing
        signature = signature_of(ends[subject][1])
        steps = [Step(good, ends[subject][0], True), Step(bad, ends[subject][1], False)]

        def is_good(release: str) -> bool | None:
            [[result]] = self._measure([release], [subject])
            if result.status == "error":  # Not this release's trouble: the next would have it too.
                raise MatrixError(
                    f"could not run torch {release}: {result.message}",
                    "What was measured is kept; run again to resume.",
                )
            same = result.status in FAILING and signature_of(result) == signature
            steps.append(Step(release, result, False if same else result.status == "pass" or None))
            return steps[-1].good

        boundary = find_boundary(releases, is_good)
        steps.sort(key=lambda step: Version(step.release))
        return Bisection(subject, signature, boundary, steps, others, self._ran, self._reused)

    def _measure(self, releases: list[str], subjects: Sequence[Subject]) -> list[list[Result]]:
        """For each subject, its result on each release."""
        envs = list(map(self._environment, releases))
        rows = [[subject.cell(env) for env in envs] for subject in subjects]
        cells = [cell for row in rows for cell in row]
        tally = run_cells(cells, self._hosts, self._ledger, self._progress)
        self._ran += tally.ran
        self._reused += tally.reused
        return [[tally.results[cell] for cell in row] for row in rows]


def _not_as_stated(good: str, bad: str, ends: dict[Subject, list[Result]]) -> MatrixError:
    for pair in ends.values():
        for release, result in zip((good, bad), pair, strict=True):
            if result.status in RETRIED:
                return MatrixError(f"could not run torch {release}: {result.message}")
    subject, (a, b) = max(ends.items(), key=lambda end: sum(r.status in MEASURED for r in end[1]))
    if a.status in FAILING and b.status == "pass":
        remedy = "Swap --good and --bad."
    elif "skipped" in (a.status, b.status):
        remedy = "Give releases, and a --gpu, that the case applies to."
    elif a.status == "pass":
        remedy = "Give --bad a release on which it fails, or --repeat N if it fails only at times."
    else:
        remedy = "Give --good a release on which it passes."
    return InputError(
        f"the ends are not as stated: {subject.title} {_told(a)} on {good} (--good) "
        f"and {_told(b)} on {bad} (--bad)",
        remedy,
    )


def _told(result: Result) -> str:
    if result.status == "pass":
        return "passes"
    verb = "is skipped" if result.status == "skipped" else "fails"
    return f"{verb} ({one_line(result.message, 120)})"
