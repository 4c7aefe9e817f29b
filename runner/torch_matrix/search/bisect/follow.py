"""Runs the two ends of a bisect, and chooses what to follow: a failure, a number or the time."""

from collections.abc import Callable, Sequence
from functools import partial
from statistics import median

from torch_matrix.analysis.endings import error_of, numbers_apart, signature_of
from torch_matrix.analysis.repeats import MAX_RUNS, MIN_RUNS, attempts_of
from torch_matrix.errors import MatrixError
from torch_matrix.model.cell import Cell
from torch_matrix.model.result import FAILING, MEASURED, Result
from torch_matrix.search.bisect import ends
from torch_matrix.search.bisect.answer import Bisection
from torch_matrix.search.bisect.candidates import Candidates
from torch_matrix.search.bisect.one_test import changed_tests, find_test, result_of_test
from torch_matrix.search.bisect.one_value import FollowedValue, find_value, numbers_of
from torch_matrix.search.oracle import FailureOracle, TimeOracle, halfway
from torch_matrix.search.subjects import Subject
from torch_matrix.search.timer import Timer
from torch_matrix.search.trials import CellSampler, Trials

#: A cell's time includes its start, so a step that is twice as slow makes it a little less so.
_SLACK = 1.1


class Follow:
    """Each method begins a search on the first subject that shows a change between the ends."""

    def __init__(
        self, sampler: CellSampler, candidates: Candidates, subjects: Sequence[Subject]
    ) -> None:
        self._sampler, self._candidates = sampler, candidates
        self._names = candidates.names[0], candidates.names[-1]
        sampler.start(cell for subject in subjects for cell in self._cells(subject))
        self._first = {s: self._first_runs(s, lambda result: result) for s in subjects}

    def failure(self, wanted_test: str) -> Bisection:
        """Follow a cell, or a test of it, that passes on the good end and ever fails on the bad."""
        test, subjects = self._choose_test(wanted_test)
        view = partial(result_of_test, test) if test else lambda result: result
        first = {subject: self._first_runs(subject, view) for subject in subjects}
        passing = [subject for subject in subjects if first[subject][0].status == "pass"]
        changing = [subject for subject in passing if first[subject][1].status in FAILING]
        for subject in changing or passing:
            if (result := first[subject][1]).status == "pass":
                self._sampler.spend({self._cells(subject)[1]: MAX_RUNS - len(attempts_of(result))})
            if found := self._bisection(subject, view):
                found.test, found.others = test, changing[1:]
                return found
        raise ends.no_failure_to_follow(self._candidates, first)

    def value(self, wanted: str) -> Bisection:
        """Follow a number that differs between the ends by more than between repeats."""
        for subject in self._passing("--value"):
            name, cells = self._value_name(wanted, subject), self._cells(subject)
            for runs in range(2, MIN_RUNS + 1):
                seen = {cell: numbers_of(name, self._sampler.runs[cell]) for cell in cells}
                if numbers_apart(*seen.values()):
                    # An unseeded script differs from anything, so one repeat is made at any cost.
                    repeat = self._sampler.add if runs == 2 else self._sampler.spend
                    repeat({cell: 1 for cell, numbers in seen.items() if len(numbers) < runs})
            good, bad = (numbers_of(name, self._sampler.runs[cell]) for cell in cells)
            view = FollowedValue(name, median(good), median(bad)).result
            if numbers_apart(good, bad) and (found := self._bisection(subject, view)):
                found.value = name
                return found
        raise ends.no_value_to_follow(self._candidates, subject, name, good, bad)

    def time(self, trials: Trials, factor: float, clock: str) -> Bisection:
        """Follow a slow-down by `factor`. `clock` names a value that stands for the time."""
        for subject in self._passing("--slower"):
            timer = Timer(trials, clock and self._value_name(clock, subject))
            good, bad = self._cells(subject)
            turns = timer.measure([good, bad])
            ratio = turns.difference()
            if ratio and ratio.value > 1 and ratio.high * _SLACK >= factor:
                # If the ends differ by just the factor, a slow candidate would often miss it.
                limit = min(factor, halfway(ratio))
                oracle = TimeOracle(timer, good, limit, turns={(good, bad): turns})
                return Bisection(self._candidates, subject, oracle, value=timer.clock)
        if turns.failed:
            raise MatrixError(f"{subject.title} fails at times: {turns.failed[1].message}")
        raise ends.no_slowdown_to_follow(self._candidates, subject, ratio, factor)

    def _cells(self, subject: Subject) -> list[Cell]:
        return [self._candidates.cell(subject, name) for name in self._names]

    def _first_runs(
        self, subject: Subject, view: Callable[[Result], Result]
    ) -> tuple[Result, Result]:
        good, bad = (view(self._sampler.runs[cell][0]) for cell in self._cells(subject))
        return good, bad

    def _bisection(self, subject: Subject, view: Callable[[Result], Result]) -> Bisection | None:
        """Begin a search for the first failure of the bad end, if it has one."""
        for result in map(view, self._sampler.runs[self._cells(subject)[1]]):
            if result.status in FAILING:
                oracle = FailureOracle(self._sampler, error_of(result), view)
                return Bisection(self._candidates, subject, oracle, signature_of(result))
        return None

    def _choose_test(self, wanted: str) -> tuple[str, list[Subject]]:
        """Pick the test that was asked for, or one that changes in a suite that never passes."""
        first, test = self._first, ""
        subject = max(first, key=lambda one: bool(changed_tests(*first[one])))
        if wanted and any(result.status in MEASURED for pair in first.values() for result in pair):
            test = find_test(wanted, *first[subject])
        elif all(good.status != "pass" for good, _ in first.values()):
            test = next(iter(changed_tests(*first[subject])), "")
        return test, [subject] if test else list(first)

    def _passing(self, flag: str) -> list[Subject]:
        passing = [s for s, pair in self._first.items() if all(r.status == "pass" for r in pair)]
        if not passing:
            raise ends.not_both_passing(self._candidates, self._first, flag)
        return passing

    def _value_name(self, name: str, subject: Subject) -> str:
        for end, result in zip(self._names, self._first[subject], strict=True):
            name = find_value(name, result, self._candidates.short(end))
        return name
