"""What broke and what was fixed since an earlier run."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from torch_matrix.analysis.endings import ending_of, signature_of
from torch_matrix.analysis.error_text import signature
from torch_matrix.analysis.suites import Suite
from torch_matrix.model.result import MEASURED, Result, Run
from torch_matrix.report.scrub import are_one_signature
from torch_matrix.report.suite_changes import (
    SUITE_TITLES,
    ChangedTest,
    SuiteChange,
    SuiteKind,
    by_test,
    compare_tests,
)
from torch_matrix.util.text import counted

Kind = Literal["newly_broken", "newly_fixed", "fails_differently", "no_longer_measured"]
TITLES: dict[Kind, str] = {
    "newly_broken": "Newly broken",
    "newly_fixed": "Newly fixed",
    "fails_differently": "Fails differently",
    "no_longer_measured": "No longer measured",
}


@dataclass(frozen=True)
class CellChange:
    """Holds a cell's results in two runs that disagree."""

    kind: Kind
    before: Result
    after: Result
    #: The ids of its tests that newly fail.
    broken_tests: tuple[str, ...] = ()

    @property
    def detail(self) -> str:
        cell = self.after
        old, new = ({"torch": c.torch} | c.packages for c in (self.before, cell))
        were = [f"{name} was {v}" for name, v in old.items() if new.get(name, v) != v]
        moved = f" ({', '.join(were)})" if were and cell.status in MEASURED else ""
        change = f"{self.before.status} -> {cell.status}"
        if tests := self.broken_tests:
            change = f"{tests[0]} now fails"
            change += f", and {len(tests) - 1:,} more" if tests[1:] else ""
        return f"{cell.label} in {cell.env} on {cell.gpu}: {change}{moved}"


@dataclass(frozen=True)
class Comparison:
    """Lists what changed since an earlier run."""

    #: How many cells were measured in both runs.
    compared: int
    changes: list[CellChange]
    #: How many cells the earlier run measured that this one does not have at all.
    absent: int = 0
    tests: list[SuiteChange] = field(default_factory=list)

    @cached_property
    def changed_tests(self) -> dict[SuiteKind, list[ChangedTest]]:
        return by_test(self.tests)

    def of_kind(self, kind: Kind) -> list[CellChange]:
        return [change for change in self.changes if change.kind == kind]

    @property
    def sentence(self) -> str:
        sentences = [self._of_those_compared()]
        if self.tests:
            kinds = self.changed_tests.items()
            counts = [f"{len(own):,} {SUITE_TITLES[kind].lower()}" for kind, own in kinds]
            sentences.append(f"Tests: {', '.join(counts)}.")
        if lost := len(self.of_kind("no_longer_measured")):
            sentences.append(f"{_cells_are(lost)} no longer measured.")
        if self.absent:
            sentences.append(f"{_cells_are(self.absent)} only in the earlier run.")
        return " ".join(sentences)

    def _of_those_compared(self) -> str:
        if not self.compared:
            return "No cell was measured in both this run and the earlier one."
        kinds: list[Kind] = ["newly_broken", "newly_fixed"]
        if self.of_kind("fails_differently"):
            kinds.append("fails_differently")
        counts = [f"{len(self.of_kind(kind)):,} {TITLES[kind].lower()}" for kind in kinds]
        outcome = ", ".join(counts) if self.changes or self.tests else "no change"
        return (
            f"Since the earlier run: {outcome}, "
            f"in {counted(self.compared, 'cell')} measured both times."
        )


def _cells_are(number: int) -> str:
    return f"{counted(number, 'cell')} {'is' if number == 1 else 'are'}"


def compare(run: Run, earlier: Run) -> Comparison:
    """Compare cells by environment name, GPU, case and parameters, whatever their torch."""
    before = {cell.place: cell for cell in earlier.cells if cell.status in MEASURED}
    pairs = [(old, cell) for cell in run.cells if (old := before.get(cell.place))]
    changes, tests = [], []
    for old, new in pairs:
        own = _changes_of_tests(old, new)
        tests += own
        if kind := _kind(old, new, own):
            broken = tuple(change.id for change in own if change.kind == "newly_failing")
            changes.append(CellChange(kind, old, new, broken))
    compared = sum(new.status in MEASURED for _, new in pairs)
    return Comparison(compared, changes, len(before) - len(pairs), tests)


def _changes_of_tests(old: Result, new: Result) -> list[SuiteChange]:
    if new.status not in MEASURED or not (old.tests or new.tests):
        return []
    return list(compare_tests(Suite(old), Suite(new)))


def _kind(old: Result, new: Result, tests: list[SuiteChange]) -> Kind | None:
    if new.status not in MEASURED:
        return "no_longer_measured"
    if old.status == "pass":
        return None if new.status == "pass" else "newly_broken"
    if new.status == "pass":
        return "newly_fixed"
    kinds = {change.kind for change in tests}
    if "newly_failing" in kinds:
        return "newly_broken"
    if "fails_differently" in kinds:
        return "fails_differently"
    # A suite's own signature is that of its first failure, and changes when that one is fixed.
    if not any(ending_of(Suite(cell)).error for cell in (old, new)):
        return None
    # The two runs may be of releases whose signatures leave out different numbers.
    before, now = (signature(signature_of(cell)) for cell in (old, new))
    return None if are_one_signature(before, now) else "fails_differently"
