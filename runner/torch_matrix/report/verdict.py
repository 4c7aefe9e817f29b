"""Decides whether a run may pass, given what changed since its baseline."""

from collections.abc import Iterator
from dataclasses import dataclass

from torch_matrix.analysis.groups import grouped
from torch_matrix.analysis.suites import Suite, signature_of_test
from torch_matrix.analysis.wording import some
from torch_matrix.errors import InputError
from torch_matrix.model.device import with_gpu
from torch_matrix.model.result import FAILING, MEASURED, RETRIED, Result, Run
from torch_matrix.report.changes import CellChange, Comparison
from torch_matrix.report.suite_changes import WORSE, SuiteChange
from torch_matrix.util.text import counted, one_line

_MOST_NAMED = 5


@dataclass(frozen=True)
class Breakage:
    """A test, or a case outside its tests, that fails as it did not in the baseline."""

    #: The test's id; "" for a failure that no test accounts for.
    test: str
    message: str
    #: The innermost line of the user's own code, as `app.py:7`; "" if it is not known.
    location: str
    cells: list[Result]
    #: What the baseline says of it, such as `passed before`.
    history: str

    @property
    def name(self) -> str:
        return self.test or self.cells[0].label

    @property
    def places(self) -> str:
        return some(list(dict.fromkeys(with_gpu(cell.env, cell.gpu) for cell in self.cells)), 3)

    @property
    def sentence(self) -> str:
        return f"{self.name} in {self.places} ({self.history})"

    @property
    def error(self) -> str:
        """Return its line and its error, as `app.py:7: KeyError: 3`."""
        first, _, rest = self.message.partition("\n")
        error = f"{first} {rest}" if first.endswith(":") else first
        return ": ".join(filter(None, (self.location, one_line(error, 230))))


@dataclass(frozen=True)
class Verdict:
    """What stands in the way of a run, and what does not since the baseline has it too."""

    broken: list[Breakage]
    #: Says of each cell that could not show whether something broke, why not.
    untested: list[str]
    #: How many tests and cases fail, and are not among `broken`.
    known: int
    #: Some cells are `error` or `unavailable`, or none was measured.
    could_not_run: bool

    @property
    def by_error(self) -> list[list[Breakage]]:
        """Group what is broken by its line and error, so that one wide failure hides no other."""
        return list(grouped(self.broken, lambda one: (one.location, _error(one))).values())

    @property
    def exit_status(self) -> int:
        """Return 1 for what is newly broken, and 3 if that cannot be known of everything."""
        if self.could_not_run or (self.untested and not self.broken):
            return 3
        return 1 if self.broken else 0

    @property
    def headline(self) -> str:
        tests = {(one.cells[0].case, one.test) for one in self.broken if one.test}
        cases = {one.name for one in self.broken if not one.test}
        counts = [
            counted(len(own), noun) for own, noun in ((tests, "test"), (cases, "case")) if own
        ]
        sentences = [f"Newly broken: {' and '.join(counts)}."] if counts else []
        if self.untested:
            sentences.append(f"Not tested in full: {counted(len(self.untested), 'cell')}.")
        elif self.could_not_run:
            sentences.append("No case ran.")
        sentences = sentences or ["Nothing is newly broken."]
        if self.known:
            verb = "does" if self.known == 1 else "do"
            sentences.append(f"{counted(self.known, 'known failure')} {verb} not count.")
        return " ".join(sentences)


def first_sentences(alike: list[Breakage]) -> list[str]:
    """Name the first few of a group that has one error, and count the rest."""
    sentences = [one.sentence for one in alike[:_MOST_NAMED]]
    rest = len(alike) - _MOST_NAMED
    return [*sentences, f"and {rest:,} more"] if rest > 0 else sentences


def verdict_on(run: Run, comparison: Comparison) -> Verdict:
    found = [*_broken_tests(comparison), *_broken_cases(comparison)]
    alike = grouped(found, lambda one: (one.cells[0].label, one.test, one.history, _error(one)))
    broken = [
        Breakage(first.test, first.message, first.location, cells, first.history)
        for first, cells in ((own[0], [one.cells[0] for one in own]) for own in alike.values())
    ]
    new = {(id(one.cells[0]), one.test) for one in found}
    known = {
        (cell.label, name)
        for cell in run.cells
        for name in _failures_in(cell)
        if (id(cell), name) not in new
    }
    statuses = {cell.status for cell in run.cells}
    could_not_run = bool(statuses & RETRIED) or not statuses & MEASURED
    return Verdict(broken, list(_untested(run, comparison)), len(known), could_not_run)


def unrelated_baseline(run_has: str, baseline_has: str) -> InputError:
    """Return the error for a baseline with which nothing can be compared."""
    return InputError(
        f"the baseline has nothing in common with this run: it has {one_line(baseline_has)}, "
        f"and this run has {one_line(run_has)}",
        "Give --against a run of the same matrix and command, or leave it out.",
    )


def check_related(run: Run, earlier: Run, comparison: Comparison) -> None:
    """Refuse a baseline that shares nothing with the run. A shard may hold only new cells."""
    if run.shards or comparison.is_related or not any(c.status in MEASURED for c in run.cells):
        return
    raise unrelated_baseline(first_measured(run), first_measured(earlier))


def first_measured(run: Run) -> str:
    """Name something that a run measured, for an error message."""
    for cell in run.cells:
        if cell.status in MEASURED:
            test = f" ({cell.tests[0]['id']})" if cell.tests else ""
            return f"{cell.label}{test} in {cell.env} on {cell.gpu}"
    return "no cell that ran"


def _error(one: Breakage) -> str:
    return signature_of_test(one.message, "")


def _failures_in(cell: Result) -> list[str]:
    """Return the ids of a cell's failing tests, and "" for a failure beyond theirs."""
    if cell.status not in FAILING:
        return []
    suite = Suite(cell)
    return [*suite.failures, ""] if suite.fails_outside_tests else list(suite.failures)


def _broken_tests(comparison: Comparison) -> Iterator[Breakage]:
    worse = (c for c in comparison.tests if c.kind in WORSE)
    for changes in grouped(worse, lambda change: id(change.cell)).values():
        suite = Suite(changes[0].cell)
        for change in changes:
            outcome = suite.failures[change.id]
            if not outcome.expected:
                view = suite.view(change.id, outcome)
                history = _history(change, comparison)
                if outcome.status == "flaky":
                    history += "; flaky now"
                yield Breakage(change.id, view.message, view.location, [change.cell], history)


def _broken_cases(comparison: Comparison) -> Iterator[Breakage]:
    for change in comparison.changes:
        cell = change.after
        if change.is_outside_tests and cell.expectation != "still_broken":
            yield Breakage("", cell.message, cell.location, [cell], _history(change, comparison))


def _history(change: SuiteChange | CellChange, comparison: Comparison) -> str:
    cell = change.cell if isinstance(change, SuiteChange) else change.after
    if change.kind == "fails_differently":
        words = "failed in another way before"
    elif change.was == "flaky":
        words = "was flaky, and now fails every time"
    elif change.was == "pass":
        words = "passed before"
    else:
        words = "not in the baseline"
    moved = comparison.moved.get(cell.place)
    return f"{words}; {moved}" if moved else words


def _untested(run: Run, comparison: Comparison) -> Iterator[str]:
    def say(cell: Result, why: str) -> str:
        return f"{cell.label} in {with_gpu(cell.env, cell.gpu)}: {one_line(why, 230)}"

    for cell in run.cells:
        if cell.status in RETRIED:
            yield say(cell, f"{cell.status}: {cell.message}")
    for change in comparison.of_kind("no_longer_measured"):
        if change.after.status == "skipped" and change.before and _has_a_pass(change.before):
            yield say(change.after, f"it ran before, and is skipped now: {change.after.message}")
    gone = (change for change in comparison.tests if change.kind == "gone" and change.was == "pass")
    for changes in grouped(gone, lambda change: id(change.cell)).values():
        cell = changes[0].cell
        suite = Suite(cell)
        missing = [change.id for change in changes if change.id not in suite.statuses]
        if missing and _may_have_stopped_early(suite):
            tests = some(missing, 2)
            yield say(cell, f"it ended at a failure, without running {tests}, which passed before")


def _has_a_pass(cell: Result) -> bool:
    return cell.status == "pass" or any(test["status"] == "pass" for test in cell.tests)


def _may_have_stopped_early(suite: Suite) -> bool:
    """Return whether a failure was the last that a suite did, so that no deletion is proven."""
    tests = suite.cell.tests
    if suite.fails_outside_tests:
        return True
    has_passes = any(test["status"] == "pass" for test in tests)
    return bool(suite.failures) and (tests[-1]["id"] in suite.failures or not has_passes)
