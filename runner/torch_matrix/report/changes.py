"""What broke and what was fixed since an earlier run."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from torch_matrix.analysis.endings import error_of
from torch_matrix.analysis.error_text import signature
from torch_matrix.analysis.repeats import attempts_of
from torch_matrix.analysis.suites import Suite
from torch_matrix.model.result import MEASURED, Result, Run, Status
from torch_matrix.report.counterparts import counterparts
from torch_matrix.report.grid import limits_of
from torch_matrix.report.suite_changes import (
    SUITE_TITLES,
    ChangedTest,
    SuiteChange,
    SuiteKind,
    by_test,
    compare_tests,
    is_same_error,
)
from torch_matrix.util.text import counted
from torch_matrix.util.versions import minor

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
    #: None where the earlier run did not measure the cell.
    before: Result | None
    after: Result
    #: The ids of its tests that newly fail.
    broken_tests: tuple[str, ...] = ()
    #: It has a new failure that none of its tests accounts for.
    is_outside_tests: bool = False

    @property
    def was(self) -> Status | None:
        return self.before.status if self.before else None

    @property
    def detail(self) -> str:
        cell = self.after
        change = f"{self.was or 'not measured'} -> {cell.status}"
        if tests := self.broken_tests:
            change = f"{tests[0]} now fails"
            change += f", and {len(tests) - 1:,} more" if tests[1:] else ""
        if self.before and (moved := _moved(self.before, cell)):
            change += f" ({moved})"
        return ", ".join(
            [f"{cell.label} in {cell.env} on {cell.gpu}: {change}", *limits_of([cell])]
        )


@dataclass(frozen=True)
class Comparison:
    """Lists what changed since an earlier run."""

    #: How many cells were measured in both runs.
    compared: int
    changes: list[CellChange]
    #: How many cells the earlier run measured that this one does not have at all.
    absent: int = 0
    tests: list[SuiteChange] = field(default_factory=list)
    #: By a cell's place, the versions that it had before: `torch was 2.5.1`.
    moved: dict[tuple[str, ...], str] = field(default_factory=dict)
    #: The runs have a cell in common, and it is not another suite under the same name.
    is_related: bool = False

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
        added = sum(change.before is None for change in self.changes)
        new = f" and {added:,} measured only now" if added else ""
        return (
            f"Since the earlier run: {outcome}, "
            f"in {counted(self.compared, 'cell')} measured both times{new}."
        )


def _cells_are(number: int) -> str:
    return f"{counted(number, 'cell')} {'is' if number == 1 else 'are'}"


def compare(run: Run, earlier: Run) -> Comparison:
    """Compare cells by environment, GPU, case and parameters, whatever their versions."""
    names = counterparts(run.environments, earlier.environments)
    before = {cell.place: cell for cell in earlier.cells if cell.status in MEASURED}
    pairs, changes, tests = [], [], []
    for new in run.cells:
        old = before.get((names.get(new.env, new.env), *new.place[1:]))
        if old:
            pairs.append((old, new))
        if new.status in MEASURED:
            suites = Suite(old) if old else None, Suite(new)
            own = list(compare_tests(*suites))
            tests += own
            if change := _change(*suites, own):
                changes.append(change)
        elif old:
            changes.append(CellChange("no_longer_measured", old, new))
    return Comparison(
        compared=sum(new.status in MEASURED for _, new in pairs),
        changes=changes,
        absent=len(before.keys() - {old.place for old, _ in pairs}),
        tests=tests,
        moved={new.place: words for old, new in pairs if (words := _moved(old, new))},
        is_related=not all(_are_other_suites(old, new) for old, new in pairs),
    )


def _change(before: Suite | None, after: Suite, tests: list[SuiteChange]) -> CellChange | None:
    old, new = before.cell if before else None, after.cell
    broken = tuple(change.id for change in tests if change.kind == "newly_failing")
    outside = _change_outside_tests(before, after)
    kind: Kind
    if broken or outside == "newly_broken":
        kind = "newly_broken"
    elif outside or any(change.kind == "fails_differently" for change in tests):
        kind = "fails_differently"
    elif old and old.status != "pass" and new.status == "pass":
        kind = "newly_fixed"
    elif old and old.status == "pass" and new.status != "pass":  # Its failures used to be ignored.
        return CellChange("newly_broken", old, new, is_outside_tests=True)
    else:
        return None
    return CellChange(kind, old, new, broken, is_outside_tests=bool(outside))


def _change_outside_tests(before: Suite | None, after: Suite) -> Kind | None:
    """Compare what a cell's tests do not account for: all of a script, or a crash at exit."""
    new = after.cell
    if before is None or before.cell.status == "pass":
        return "newly_broken" if after.fails_outside_tests else None
    old = before.cell
    # A flaky cell shows only its first failure, and a later run may have ended worse.
    if new.status == "flaky" and set(attempts_of(new)) - {"pass", "fail", *attempts_of(old)}:
        return "fails_differently"
    if not after.fails_outside_tests:
        return None
    # The two runs may be of releases whose signatures leave out different numbers.
    errors = signature(error_of(old)), signature(error_of(new))
    if not before.fails_outside_tests or not is_same_error(errors, old, new):
        return "fails_differently"
    passed = ["pass" in attempts_of(cell) for cell in (old, new)]
    return "newly_broken" if passed == [True, False] else None


def _moved(old: Result, new: Result) -> str:
    """Say which versions of a cell were others before."""
    if new.status not in MEASURED:
        return ""
    were, are = (
        {"torch": cell.torch, "Python": minor(cell.python)} | cell.packages for cell in (old, new)
    )
    return ", ".join(f"{name} was {v}" for name, v in were.items() if v and are.get(name, v) != v)


def _are_other_suites(old: Result, new: Result) -> bool:
    """Return whether both cells pass some tests, and have no test's name in common."""
    if not all(any(test["status"] == "pass" for test in cell.tests) for cell in (old, new)):
        return False
    were, are = ({test["id"].rpartition("::")[2] for test in cell.tests} for cell in (old, new))
    return were.isdisjoint(are)
