"""What broke and what was fixed since an earlier run."""

from dataclasses import dataclass
from typing import Literal

from runner.analysis.error_text import signature
from runner.analysis.findings import signature_of
from runner.model.result import MEASURED, Result, Run, failed_tests
from runner.report.scrub import could_stand_for
from runner.util.text import counted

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

    @property
    def detail(self) -> str:
        cell = self.after
        upgraded = self.before.torch != cell.torch and cell.status in MEASURED
        moved = f" (torch was {self.before.torch})" if upgraded else ""
        change = f"{self.before.status} -> {cell.status}"
        if tests := _newly_failing_tests(self.before, cell):
            change = f"{tests[0]} passed, and now fails"
            change += f", as do {len(tests) - 1} more" if tests[1:] else ""
        return f"{cell.label} in {cell.env} on {cell.gpu}: {change}{moved}"


@dataclass(frozen=True)
class Comparison:
    """Lists what changed since an earlier run."""

    #: How many cells were measured in both runs.
    compared: int
    changes: list[CellChange]
    #: How many cells the earlier run measured that this one does not have at all.
    absent: int = 0

    def of_kind(self, kind: Kind) -> list[CellChange]:
        return [change for change in self.changes if change.kind == kind]

    @property
    def sentence(self) -> str:
        sentences = [self._of_those_compared()]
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
        return (
            f"Since the earlier run: {', '.join(counts) if self.changes else 'no change'}, "
            f"in {counted(self.compared, 'cell')} measured both times."
        )


def _cells_are(number: int) -> str:
    return f"{counted(number, 'cell')} {'is' if number == 1 else 'are'}"


def compare(run: Run, earlier: Run) -> Comparison:
    """Compare cells by environment name, GPU, case and parameters, whatever their torch."""
    before = {cell.place: cell for cell in earlier.cells if cell.status in MEASURED}
    pairs = [(old, cell) for cell in run.cells if (old := before.get(cell.place))]
    changes = [CellChange(kind, old, new) for old, new in pairs if (kind := _kind(old, new))]
    compared = sum(new.status in MEASURED for _, new in pairs)
    return Comparison(compared, changes, len(before) - len(pairs))


def _newly_failing_tests(old: Result, new: Result) -> list[str]:
    passed = {test["id"] for test in old.tests if test["status"] == "pass"}
    return [test["id"] for test in failed_tests(new.tests) if test["id"] in passed]


def _kind(old: Result, new: Result) -> Kind | None:
    if new.status not in MEASURED:
        return "no_longer_measured"
    if old.status == "pass":
        return None if new.status == "pass" else "newly_broken"
    if new.status == "pass":
        return "newly_fixed"
    if _newly_failing_tests(old, new):
        return "newly_broken"
    # Made again, since an earlier release kept counts in its signatures.
    a, b = signature(signature_of(old)), signature(signature_of(new))
    return None if a == b or could_stand_for(a, b) or could_stand_for(b, a) else "fails_differently"
