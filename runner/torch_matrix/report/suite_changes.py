"""Which tests of a cell broke, were fixed, went or came since an earlier run."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from torch_matrix.analysis.error_text import without_release
from torch_matrix.analysis.groups import grouped
from torch_matrix.analysis.repeats import MAX_CHANCE, Counts, chance_of_split
from torch_matrix.analysis.suites import Suite, TestOutcome
from torch_matrix.analysis.wording import some
from torch_matrix.model.device import with_gpu
from torch_matrix.model.result import Result
from torch_matrix.report.scrub import are_one_signature

SuiteKind = Literal["newly_failing", "fixed", "fails_differently", "gone", "new"]
SUITE_TITLES: dict[SuiteKind, str] = {
    "newly_failing": "Newly failing",
    "fixed": "Fixed",
    "fails_differently": "Failing differently",
    "gone": "Gone",
    "new": "New",
}
#: The changes that keep a run from passing.
WORSE: tuple[SuiteKind, ...] = ("newly_failing", "fails_differently")


@dataclass(frozen=True, slots=True)
class SuiteChange:
    """Says how one test of one cell changed."""

    kind: SuiteKind
    id: str
    #: Its status in the earlier run; None where that did not have it.
    was: str | None
    cell: Result


@dataclass(frozen=True)
class ChangedTest:
    """Holds the cells in which one test changed in one way."""

    id: str
    cells: list[Result]

    @property
    def detail(self) -> str:
        places = (with_gpu(cell.env, cell.gpu) for cell in self.cells)
        return f"{self.id} in {some(list(dict.fromkeys(places)), 2)}"


def compare_tests(before: Suite | None, after: Suite) -> Iterator[SuiteChange]:
    """Yield the changes between two measurements of a cell. Of a new cell, only its failures."""
    if before is None:
        yield from (SuiteChange("newly_failing", name, None, after.cell) for name in after.failures)
        return
    old, new = before.statuses, after.statuses
    suspects = {name: None for name, _ in new.items() - old.items()} | after.failures
    names = [name for name in new if name in suspects] + [name for name in old if name not in new]
    for name in names:
        if kind := _kind(name, before, after):
            outcome = before.outcome(name)
            yield SuiteChange(kind, name, outcome.status if outcome else old.get(name), after.cell)


def is_same_error(signatures: tuple[str, str], old: Result, new: Result) -> bool:
    """Return whether two cells' signatures are of one error, though it names their releases."""
    before, now = signatures
    return are_one_signature(before, now) or are_one_signature(
        without_release(before, old.torch), without_release(now, new.torch)
    )


def _kind(name: str, before: Suite, after: Suite) -> SuiteKind | None:
    old, new = before.outcome(name), after.outcome(name)
    if new and new.failed:
        if not old or not old.failed:
            return "newly_failing"
        if not is_same_error((old.signature, new.signature), before.cell, after.cell):
            return "fails_differently"
        has_stopped_passing = old.status == "flaky" and new.status != "flaky"
        return "newly_failing" if has_stopped_passing else None
    if old and new:
        return "fixed" if _is_fixed(old, new) else None
    if old:  # It is absent or skipped now, which is no fix.
        return "gone"
    if new and name in after.statuses:
        return "new"
    return None


def _is_fixed(old: TestOutcome, passing: TestOutcome) -> bool:
    """Return whether a test failed before. A flaky one must now pass more often than by chance."""
    if old.status != "flaky":
        return old.failed > 0
    return (
        chance_of_split(Counts(1, old.runs, old.failed), Counts(1, passing.runs, 0)) <= MAX_CHANCE
    )


def by_test(changes: Iterable[SuiteChange]) -> dict[SuiteKind, list[ChangedTest]]:
    """Return the tests of each kind of change that there is, the most urgent kind first."""
    kinds = grouped(changes, lambda change: change.kind)
    return {
        kind: [
            ChangedTest(name, [change.cell for change in own])
            for (_, name), own in grouped(kinds[kind], lambda c: (c.cell.case, c.id)).items()
        ]
        for kind in SUITE_TITLES
        if kind in kinds
    }
