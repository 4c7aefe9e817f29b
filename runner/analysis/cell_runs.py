"""How a cell ends over several runs, and whether two environments end it in the same way."""

import math
from dataclasses import dataclass

from runner.analysis.findings import signature_of
from runner.model.result import MEASURED, Result, show_statuses

RELATIVE_TOLERANCE = 1e-5
ABSOLUTE_TOLERANCE = 1e-6
_PASS = ("pass", "")


def mark(result: Result) -> tuple[str, str]:
    """Return how a cell ended: its status and its signature."""
    return _PASS if result.status == "pass" else (result.status, signature_of(result))


@dataclass(frozen=True)
class CellRuns:
    """Holds the results of several runs of one cell."""

    #: One for each run of the same cell.
    results: tuple[Result, ...]
    #: The output of some of those runs.
    logs: tuple[str, ...] = ()

    def __add__(self, more: "CellRuns") -> "CellRuns":
        return CellRuns(self.results + more.results, self.logs + more.logs)

    @property
    def trouble(self) -> Result | None:
        """Return a run that says nothing about the case, if there is one."""
        return next((result for result in self.results if result.status not in MEASURED), None)

    @property
    def marks(self) -> set[tuple[str, str]]:
        return set(map(mark, self.results))

    @property
    def passes(self) -> bool:
        return self.marks == {_PASS}

    @property
    def flaky(self) -> bool:
        return _PASS in self.marks and not self.passes

    @property
    def names(self) -> set[str]:
        """Return the names of the recorded values, without timings."""
        return {n for result in self.results for n in result.values if not n.endswith("_seconds")}

    def values(self, name: str) -> list[float]:
        return [result.values[name] for result in self.results if name in result.values]

    @property
    def tally(self) -> str:
        return show_statuses(result.status for result in self.results)


def values_apart(a: CellRuns, b: CellRuns) -> list[str]:
    """Return the values that differ by more than rounding and than they vary between runs."""
    return [name for name in sorted(a.names | b.names) if _apart(a, b, name)]


def _apart(a: CellRuns, b: CellRuns, name: str) -> bool:
    low, high = sorted([a.values(name), b.values(name)])
    if not low:  # A NaN is not recorded.
        return len(high) == len((a if a.values(name) else b).results)
    gap, spread = min(high) - max(low), max(max(low) - min(low), max(high) - min(high))
    return gap > spread and not is_close(max(low), min(high))


def is_close(a: float, b: float) -> bool:
    return math.isclose(a, b, rel_tol=RELATIVE_TOLERANCE, abs_tol=ABSOLUTE_TOLERANCE)


def differ(a: CellRuns, b: CellRuns) -> bool:
    """Return whether two sides end differently. A flaky or unmeasured side never does."""
    if a.trouble or b.trouble or a.flaky or b.flaky:
        return False
    return a.marks.isdisjoint(b.marks) or bool(values_apart(a, b))


def flipped(probe: CellRuns, start: CellRuns, goal: CellRuns) -> bool | None:
    """Return True if a probe ends as `goal`, False if as `start`, and None if as neither."""
    if probe.trouble:
        return None
    names = [] if start.marks.isdisjoint(goal.marks) else values_apart(start, goal)
    for answer, side in ((True, goal), (False, start)):
        if probe.marks <= side.marks and all(_among(probe, side, name) for name in names):
            return answer
    return None


def _among(probe: CellRuns, side: CellRuns, name: str) -> bool:
    found, known = probe.values(name), side.values(name)
    if not found or not known:
        return not found and not known
    margin = (max(known) - min(known)) / 2
    return all(
        min(known) - margin <= value <= max(known) + margin or is_close(value, known[0])
        for value in found
    )
