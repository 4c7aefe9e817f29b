"""Counts what a run measured and reused, and gives its exit status."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from torch_matrix.model.cell import Cell
from torch_matrix.model.result import MEASURED, RETRIED, Result, show_age


@dataclass
class Tally:
    """The results of the cells that a run selected."""

    results: dict[Cell, Result] = field(default_factory=dict)
    ran: int = 0
    #: When each result that was reused had finished.
    reused_from: list[str] = field(default_factory=list)

    @property
    def reused(self) -> int:
        return len(self.reused_from)

    def describe(self, table: Iterable[Result]) -> str:
        """Say what was run and what was reused, and how much of `table` is from earlier runs."""
        measured = _count_measured(self.results.values())
        text = f"{self.ran} run, {self.reused} reused." if measured else "No case ran."
        if self.reused:
            newest, oldest = show_age(max(self.reused_from)), show_age(min(self.reused_from))
            ages = oldest if newest == oldest else f"{newest} to {oldest}"
            text += f" Reused results are {ages} old; --rerun runs them again."
        if others := _count_measured(table) - measured:
            text += f" {others:,} more in the table are of earlier runs, and set no exit status."
        return text


def exit_status(results: Collection[Result]) -> int:
    """Return 3 if any cell, or every cell, could not run; 1 if one fails unexpectedly; else 0."""
    if not _count_measured(results) or any(result.status in RETRIED for result in results):
        return 3
    return 0 if all(result.as_expected for result in results) else 1


def _count_measured(results: Iterable[Result]) -> int:
    return sum(result.status in MEASURED for result in results)
