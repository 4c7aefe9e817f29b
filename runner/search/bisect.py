"""A bisect, step by step: check both ends, then follow the bad end's signature between them."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from packaging.version import Version

from runner.analysis.findings import signature_of
from runner.analysis.release_search import Boundary
from runner.analysis.release_trials import ReleaseTrials, Runs
from runner.analysis.repeats import MAX_RUNS, MAX_SECONDS, attempts_of
from runner.errors import InputError, MatrixError
from runner.execute.options import Options
from runner.model.environment import Environment
from runner.model.result import FAILING, MEASURED, RETRIED, Result
from runner.search.one_test import changed_tests, find_test, result_of_test
from runner.search.subjects import Subject
from runner.search.trials import Trials
from runner.util.text import one_line
from runner.workspace import Workspace


@dataclass(frozen=True)
class Step:
    """One release that was tried."""

    release: str
    #: One that failed as the bad end does, else the first.
    result: Result
    runs: Runs


@dataclass
class Bisection:
    """All that a bisect measured."""

    subject: Subject
    #: The id of the test that was followed, or "" for the whole cell.
    test: str
    signature: str
    is_fix: bool
    #: None where the failure is intermittent and the runs do not show where it starts.
    boundary: Boundary | None
    #: Repeats rule out that the boundary is chance.
    confirmed: bool
    #: In the order of release.
    steps: list[Step]
    #: Further cells that pass at the good end and fail at the bad one.
    others: list[Subject]
    ran: int
    reused: int
    repeats: int


class Bisect:
    """Searches a list of releases for the one at which a case starts to fail."""

    def __init__(
        self,
        workspace: Workspace,
        environment: Callable[[str], Environment],
        options: Options,
        test: str = "",
    ) -> None:
        """`test` names the test of a suite to follow."""
        self._wanted_test, self._test = test, ""
        self._workspace, self._environment, self._options = workspace, cache(environment), options
        # A release's first run is shared with `matrix run`. Repeats have a folder of their own, so
        # that the table of a run stays as it is.
        self._trials = Trials(workspace, "bisect", options.fresh)
        self._ran = self._reused = 0
        self._results: dict[tuple[Subject, str], list[Result]] = {}
        self._seconds_left: float = MAX_SECONDS

    def run(self, releases: Sequence[str], subjects: Sequence[Subject]) -> Bisection:
        """Search `releases`, which lead from the good end to the bad one."""
        good, bad = releases[0], releases[-1]
        subject, *others = self._changing(good, bad, subjects)
        signature = signature_of(_first_failure(self._results[subject, bad]))

        def first(release: str) -> Runs:
            if (subject, release) not in self._results:
                self._measure([release], [subject])
            return _runs(release, self._results[subject, release], signature)

        def again(times: Mapping[str, int]) -> dict[str, Runs]:
            more = self._repeat(subject, times)
            return {release: _runs(release, more[release], signature) for release in more}

        trials = ReleaseTrials(releases, first, again)
        answer = trials.search()
        steps = []
        for release in sorted(trials.runs, key=Version):
            results = self._results[subject, release]
            shown = next((result for result in results if _shows(result, signature)), results[0])
            steps.append(Step(release, shown, trials.runs[release]))
        return Bisection(
            subject=subject,
            test=self._test,
            signature=signature,
            is_fix=Version(good) > Version(bad),
            boundary=answer.boundary,
            confirmed=answer.confirmed,
            steps=steps,
            others=others,
            ran=self._ran,
            reused=self._reused,
            repeats=self._trials.count,
        )

    def _changing(self, good: str, bad: str, subjects: Sequence[Subject]) -> list[Subject]:
        """Return the subjects that pass on the good end and ever fail on the bad one."""
        self._measure([good, bad], subjects)
        subjects = self._choose_test(good, bad, subjects)
        ends = {s: [self._results[s, good][0], self._results[s, bad][0]] for s in subjects}
        passing = [subject for subject in subjects if ends[subject][0].status == "pass"]
        if changing := [subject for subject in passing if ends[subject][1].status in FAILING]:
            return changing
        for subject in passing:
            result = ends[subject][1]
            times = MAX_RUNS - len(attempts_of(result))
            if result.status == "pass" and times > 0:
                self._repeat(subject, {bad: times})
                if _first_failure(self._results[subject, bad]).status in FAILING:
                    return [subject]
        raise _not_as_stated(good, bad, ends)

    def _choose_test(self, good: str, bad: str, subjects: Sequence[Subject]) -> Sequence[Subject]:
        """Pick the test that was asked for, or one that changes in a suite that never passes."""
        ends = {s: (self._results[s, good][0], self._results[s, bad][0]) for s in subjects}
        if not any(result.status in MEASURED for pair in ends.values() for result in pair):
            return subjects
        subject = max(subjects, key=lambda one: bool(changed_tests(*ends[one])))
        if self._wanted_test:
            self._test = find_test(self._wanted_test, *ends[subject])
        elif all(result.status != "pass" for result, _ in ends.values()):
            self._test = next(iter(changed_tests(*ends[subject])), "")
        if not self._test:
            return subjects
        self._results = {key: [self._followed(r[0])] for key, r in self._results.items()}
        return [subject]

    def _followed(self, result: Result) -> Result:
        return result_of_test(result, self._test) if self._test else result

    def _measure(self, releases: list[str], subjects: Sequence[Subject]) -> None:
        cells = {(s, r): s.cell(self._environment(r)) for s in subjects for r in releases}
        tally = self._workspace.run_cells(list(cells.values()), self._options)
        self._ran += tally.ran
        self._reused += tally.reused
        self._results |= {key: [self._followed(tally.results[cell])] for key, cell in cells.items()}

    def _repeat(self, subject: Subject, times: Mapping[str, int]) -> dict[str, Sequence[Result]]:
        """Run releases so many more times, in new processes; none where time does not allow all."""
        needed = sum(n * self._results[subject, r][-1].seconds for r, n in times.items())
        if needed > self._seconds_left:
            return {}
        began = time.monotonic()
        more: dict[str, Sequence[Result]] = {}
        for release, count in times.items():
            runs = self._trials.run(self._environment(release), [subject], count)
            more[release] = [self._followed(result) for result in runs[subject].results]
            self._results[subject, release] += more[release]
        self._seconds_left -= time.monotonic() - began
        return more


def _first_failure(results: Sequence[Result]) -> Result:
    return next((result for result in results if result.status in FAILING), results[0])


def _shows(result: Result, signature: str) -> bool:
    return result.status in FAILING and signature_of(result) == signature


def _runs(release: str, results: Sequence[Result], signature: str) -> Runs:
    """Judge each run as `git bisect` does. An unrelated failure tells nothing."""
    runs: Runs = []
    for result in results:
        if result.status == "error":  # Not this release's trouble: the next would have it too.
            raise MatrixError(
                f"could not run torch {release}: {result.message}",
                "What was measured is kept; run again to resume.",
            )
        if result.status == "pass" or _shows(result, signature):
            runs += [status == "pass" for status in attempts_of(result)]
        else:
            runs.append(None)
    return runs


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
