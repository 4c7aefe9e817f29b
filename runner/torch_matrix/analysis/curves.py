"""Finds printed numbers, such as losses, that differ between environments."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

from torch_matrix.agent.series import Point
from torch_matrix.analysis.endings import is_close, numbers_apart
from torch_matrix.analysis.groups import grouped
from torch_matrix.analysis.repeats import MAX_CASES
from torch_matrix.model.device import with_gpu
from torch_matrix.model.result import Result
from torch_matrix.util.text import counted

#: Runs a side with which chance puts all of one side's numbers above the other's 1 time in 126.
RUNS_TO_CONFIRM = 5
#: Environments of one case that are compared pair by pair.
_MOST_COMPARED = 30

NO_PROOF = (
    "Other numbers prove no bug, since the shuffling or the random numbers may have changed. "
    "To find the call at which they part:"
)


@dataclass(frozen=True)
class Drift:
    """A number that two passing cells of one case print differently."""

    name: str
    cells: tuple[Result, Result]
    #: The last point, on each side, at which they differ.
    points: tuple[Point, Point]
    is_last: bool

    @property
    def runs(self) -> int:
        return min(len(cell.series) for cell in self.cells)

    @property
    def confirmed(self) -> bool:
        return self.runs >= RUNS_TO_CONFIRM

    @property
    def sentence(self) -> str:
        a, b = self.cells
        title = with_gpu(a.label, a.gpu)
        ours, theirs = (show_number(number) for _, number in self.points)
        which = "the last" if self.is_last else f"number {self.points[0][0] + 1:,}"
        more = " by more than between repeats" if self.runs > 1 else ""
        return (
            f"The {self.name} of {title} differs between environments{more}: "
            f"{which} is {ours} in {a.env}, and {theirs} in {b.env}."
        )

    @property
    def advice(self) -> str:
        if self.confirmed:
            return NO_PROOF
        runs = counted(self.runs, "run")
        return f"With {runs} a side, chance is not ruled out: give --repeat 5. {NO_PROOF}"


def show_number(number: float | None) -> str:
    return "not finite" if number is None else f"{number:.7g}"


def drifts(cells: Iterable[Result]) -> list[Drift]:
    """Return one drift for each case and device that has any, the best confirmed first."""
    printing = (cell for cell in cells if cell.status == "pass" and cell.series)
    found = []
    for group in grouped(printing, lambda cell: (cell.gpu, cell.label)).values():
        if drift := _clearest(group[:_MOST_COMPARED]):
            found.append(drift)
    return sorted(found, key=lambda drift: not drift.confirmed)


def _clearest(group: Sequence[Result]) -> Drift | None:
    """Compare the cells that ran most often, and of those the two that are furthest apart."""
    found = [drift for a, b in combinations(group, 2) if (drift := _drift(a, b))]
    # Cells that ran once must be further apart than the repeats of the others have been.
    spreads = {name: max(_spread(c, name) for c in group) for name in {d.name for d in found}}
    found = [d for d in found if d.runs > 1 or _gap(d) > 2 * spreads[d.name]]
    return max(found, key=lambda d: (min(d.runs, RUNS_TO_CONFIRM), _gap(d)), default=None)


def _gap(drift: Drift) -> float:
    (_, a), (_, b) = drift.points
    return math.inf if a is None or b is None else abs(a - b)


def _spread(cell: Result, name: str) -> float:
    ends = [run[name][-1][1] for run in cell.series if run.get(name)]
    finite = [number for number in ends if number is not None]
    return max(finite) - min(finite) if finite else 0.0


def _drift(a: Result, b: Result) -> Drift | None:
    names = [name for name in a.series[0] if not name.endswith("_seconds")]
    for name in names:
        ours, theirs = ([run.get(name, []) for run in cell.series] for cell in (a, b))
        if not all(ours + theirs):
            continue
        if _differ([run[-1][1] for run in ours], [run[-1][1] for run in theirs]):
            return Drift(name, (a, b), (ours[0][-1], theirs[0][-1]), True)
        if at := _last_steady_difference(ours, theirs):
            return Drift(name, (a, b), (ours[0][at - 1], theirs[0][at - 1]), False)
    return None


def _last_steady_difference(ours: list[list[Point]], theirs: list[list[Point]]) -> int:
    """Count the points up to the last that each side repeats and that differs; 0 if none does.

    Among hundreds of points that vary, one would lie apart by chance.
    """
    if len({run[-1][0] for run in ours + theirs}) > 1 or ours[0] == theirs[0]:
        return 0
    points = list(zip(zip(*ours, strict=False), zip(*theirs, strict=False), strict=False))
    numbers = [[[number for _, number in side] for side in point] for point in points]
    if not all(_is_steady(side) for point in numbers for side in point):
        return 0
    return max((count for count, point in enumerate(numbers, 1) if _differ(*point)), default=0)


def _is_steady(numbers: Sequence[float | None]) -> bool:
    finite = [number for number in numbers if number is not None]
    if len(finite) < len(numbers):
        return not finite
    return all(is_close(number, finite[0]) for number in finite)


def _differ(a: Sequence[float | None], b: Sequence[float | None]) -> bool:
    ours, theirs = ([number for number in side if number is not None] for side in (a, b))
    if ours and theirs:
        return len(ours) + len(theirs) == len(a) + len(b) and numbers_apart(ours, theirs)
    return len(ours) == len(a) or len(theirs) == len(b)


def cells_to_repeat(cells: Iterable[Result]) -> list[Result]:
    """Return the cells that must run once more before their drift is confirmed or gone."""
    return [
        cell
        for drift in drifts(cells)[:MAX_CASES]
        if not drift.confirmed
        for cell in drift.cells
        # A cell that prints the number in some runs only would be asked for without end.
        if len(cell.series) == drift.runs == len(cell.attempts)
    ]


def never_printed(cells: Iterable[Result]) -> dict[tuple[str, str], list[Result]]:
    """Return, by case and name under `values`, the passing cells that did not print it."""
    missing: dict[tuple[str, str], list[Result]] = {}
    for cell in cells:
        if cell.status == "pass" and cell.series:
            for name in (name for name, points in cell.series[0].items() if not points):
                missing.setdefault((cell.case, name), []).append(cell)
    return missing
