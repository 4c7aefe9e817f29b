"""Bisects a failure, a test or a number: checks both ends, then follows the bad end's signature."""

import time
from collections.abc import Mapping, Sequence
from statistics import median

from torch_matrix.analysis.cell_runs import numbers_apart
from torch_matrix.analysis.findings import signature_of
from torch_matrix.analysis.release_search import next_release
from torch_matrix.analysis.release_trials import ReleaseTrials, Runs, judge
from torch_matrix.analysis.repeats import MAX_RUNS, MAX_SECONDS, MIN_RUNS, attempts_of
from torch_matrix.errors import MatrixError
from torch_matrix.model.environment import Environment
from torch_matrix.model.result import FAILING, MEASURED, Result
from torch_matrix.search.bisect import ends
from torch_matrix.search.bisect.answer import Bisection, RunCounts, Step, oldest_first
from torch_matrix.search.bisect.candidates import Candidates
from torch_matrix.search.bisect.first_runs import first_runs
from torch_matrix.search.bisect.one_test import changed_tests, find_test, result_of_test
from torch_matrix.search.bisect.one_value import FollowedValue, find_value, numbers_of
from torch_matrix.search.bisect.prefetch import Prefetch
from torch_matrix.search.subjects import Subject
from torch_matrix.search.trials import Trials
from torch_matrix.trials.options import Options
from torch_matrix.workspace import Workspace


class Bisect:
    """Searches a list of candidates for the one at which a case starts to end otherwise."""

    def __init__(
        self,
        workspace: Workspace,
        candidates: Candidates,
        options: Options,
        counts: RunCounts,
        test: str = "",
        value: str = "",
    ) -> None:
        """`test` names a test of a suite to follow, and `value` a number."""
        self._wanted_test, self._test = test, ""
        self._wanted_value = value
        self._value: FollowedValue | None = None
        self._workspace, self._candidates, self._options = workspace, candidates, options
        self._good, self._bad = candidates.names[0], candidates.names[-1]
        # Repeats have a folder of their own, so that the table of a run stays as it is.
        self._trials = Trials(workspace, "bisect", options.fresh)
        self._prefetch = Prefetch(workspace, candidates)
        self._counts = counts
        self._results: dict[tuple[Subject, str], list[Result]] = {}
        self._seconds_left: float = 0 if options.repeat == 1 else MAX_SECONDS

    def run(self, subjects: Sequence[Subject]) -> Bisection:
        try:
            return self._search(subjects)
        finally:
            self._prefetch.stop()

    def _search(self, subjects: Sequence[Subject]) -> Bisection:
        names = self._candidates.names
        self._measure([self._good, self._bad], subjects)
        subject, *others = self._changing(subjects)
        self._subject = subject
        self._signature = signature_of(_first_failure(self._results[subject, self._bad]))

        def first(name: str) -> Runs:
            if (subject, name) not in self._results:
                self._prefetch.wait_for(name)
                known = {tried: judge(runs) for tried, runs in trials.runs.items()}
                following = (next_release(names, known | {name: end}) for end in (True, False))
                self._prefetch.start(filter(None, following))
                self._measure([name], [subject])
            return self._runs(name, self._results[subject, name])

        def again(times: Mapping[str, int]) -> dict[str, Runs]:
            return {
                name: self._runs(name, more) for name, more in self._repeat(subject, times).items()
            }

        trials = ReleaseTrials(names, first, again)
        answer = trials.search()
        self._is_intermittent = trials.is_intermittent()
        self._runs_to_confirm = len(trials.runs[answer.boundary.good]) if answer.boundary else 1
        steps = {}
        for name, runs in trials.runs.items():
            results = self._results[subject, name]
            steps[name] = Step(name, next(filter(self._shows, results), results[0]), runs)
        return Bisection(
            self._candidates,
            subject,
            answer.boundary,
            answer.confirmed,
            oldest_first(self._candidates, steps),
            signature=self._signature,
            test=self._test,
            value=self._value.name if self._value else "",
            others=others,
        )

    def is_good(self, env: Environment, confirm: bool) -> bool | None:
        """Judge one more environment; to confirm, in as many runs as the last good one had."""
        times = self._runs_to_confirm if confirm or self._is_intermittent else 1
        results = self._trials.run(env, [self._subject], times, fresh=times > 1)[
            self._subject
        ].results
        self._counts.repeats += times
        runs = self._runs(env.name, list(map(self._followed, results)))
        return None if None in runs else judge(runs)

    def _changing(self, subjects: Sequence[Subject]) -> list[Subject]:
        """Return the subjects that pass on the good end and ever fail on the bad one."""
        subjects = (
            self._choose_value(subjects) if self._wanted_value else self._choose_test(subjects)
        )
        first = self._ends(subjects)
        passing = [subject for subject in subjects if first[subject][0].status == "pass"]
        if changing := [subject for subject in passing if first[subject][1].status in FAILING]:
            return changing
        for subject in passing:
            result = first[subject][1]
            times = MAX_RUNS - len(attempts_of(result))
            if result.status == "pass" and times > 0:
                self._repeat(subject, {self._bad: times})
                if _first_failure(self._results[subject, self._bad]).status in FAILING:
                    return [subject]
        raise ends.no_failure_to_follow(self._candidates, first)

    def _ends(self, subjects: Sequence[Subject]) -> dict[Subject, tuple[Result, Result]]:
        results = self._results
        return {s: (results[s, self._good][0], results[s, self._bad][0]) for s in subjects}

    def _choose_test(self, subjects: Sequence[Subject]) -> Sequence[Subject]:
        """Pick the test that was asked for, or one that changes in a suite that never passes."""
        first = self._ends(subjects)
        if not any(result.status in MEASURED for pair in first.values() for result in pair):
            return subjects
        subject = max(subjects, key=lambda one: bool(changed_tests(*first[one])))
        if self._wanted_test:
            self._test = find_test(self._wanted_test, *first[subject])
        elif all(result.status != "pass" for result, _ in first.values()):
            self._test = next(iter(changed_tests(*first[subject])), "")
        if not self._test:
            return subjects
        self._results = {key: [self._followed(r[0])] for key, r in self._results.items()}
        return [subject]

    def _choose_value(self, subjects: Sequence[Subject]) -> Sequence[Subject]:
        """Pick a subject whose value differs between the ends by more than between repeats."""
        both, first = (self._good, self._bad), self._ends(subjects)
        passing = [s for s in subjects if all(result.status == "pass" for result in first[s])]
        if not passing:
            raise ends.not_both_passing(self._candidates, first, "--value")
        for subject in passing:
            name = self._wanted_value
            for end, result in zip(both, first[subject], strict=True):
                name = find_value(name, result, self._candidates.short(end))

            def numbers(subject: Subject = subject, name: str = name) -> dict[str, list[float]]:
                return {end: numbers_of(name, self._results[subject, end]) for end in both}

            for runs in range(2, MIN_RUNS + 1):
                if numbers_apart(*numbers().values()):
                    # An unseeded script differs from anything, so one repeat is made at any cost.
                    few = {end: 1 for end, found in numbers().items() if len(found) < runs}
                    self._repeat(subject, few, at_any_cost=runs == 2)
            good, bad = numbers().values()
            if numbers_apart(good, bad):
                self._value = FollowedValue(name, median(good), median(bad))
                self._results = {k: list(map(self._followed, r)) for k, r in self._results.items()}
                return [subject]
        raise ends.no_value_to_follow(self._candidates, subject, name, good, bad)

    def _followed(self, result: Result) -> Result:
        if self._value:
            return self._value.result(result)
        return result_of_test(result, self._test) if self._test else result

    def _measure(self, names: list[str], subjects: Sequence[Subject]) -> None:
        found = first_runs(
            self._workspace, self._candidates, names, subjects, self._options, self._counts
        )
        self._results |= {key: [self._followed(result)] for key, result in found.items()}

    def _repeat(
        self, subject: Subject, times: Mapping[str, int], at_any_cost: bool = False
    ) -> dict[str, Sequence[Result]]:
        """Run candidates so many more times, in new processes; none if time is too short."""
        needed = sum(n * self._results[subject, name][-1].seconds for name, n in times.items())
        if needed >= self._seconds_left and not at_any_cost:
            return {}
        began = time.monotonic()
        more: dict[str, Sequence[Result]] = {}
        for name, count in times.items():
            own = self._candidates.subject(subject, name)
            runs = self._trials.run(self._candidates.environment(name), [own], count)
            more[name] = [self._followed(result) for result in runs[own].results]
            self._results[subject, name] += more[name]
            self._counts.repeats += count
        self._seconds_left -= time.monotonic() - began
        return more

    def _shows(self, result: Result) -> bool:
        """Return whether a run has the bad end's failure. A full stop comes with added advice."""
        is_alike = signature_of(result).rstrip(".") == self._signature.rstrip(".")
        return result.status in FAILING and is_alike

    def _runs(self, name: str, results: Sequence[Result]) -> Runs:
        """Judge each run as `git bisect` does. An unrelated failure tells nothing."""
        runs: Runs = []
        for result in results:
            # Not this candidate's trouble: the next would have it too.
            if result.status == "error":
                raise MatrixError(
                    f"could not run {self._candidates.title(name)}: {result.message}",
                    "What was measured is kept; run again to resume.",
                )
            if result.status == "pass" or self._shows(result):
                runs += [status == "pass" for status in attempts_of(result)]
            else:
                runs.append(None)
        return runs


def _first_failure(results: Sequence[Result]) -> Result:
    return next((result for result in results if result.status in FAILING), results[0])
