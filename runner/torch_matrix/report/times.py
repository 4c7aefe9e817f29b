"""The table of `matrix run --time`, for every format."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median

from torch_matrix.analysis.groups import grouped
from torch_matrix.analysis.ratios import LEAST_GAPS, STEP_SECONDS, Ratio, difference, show_step_time
from torch_matrix.analysis.wording import listed
from torch_matrix.model.device import with_gpu
from torch_matrix.model.result import Result
from torch_matrix.util.files import show_size
from torch_matrix.util.text import one_line

_HEADINGS = {
    "seconds": "Time",
    STEP_SECONDS: "One step",
    "peak_memory": "Peak memory",
    "peak_gpu_memory": "On the GPU",
}
_MOST_OWN_TIMES = 3
LEGEND = (
    "Medians. A ratio is to the least of its column, with its confidence interval, and is left out "
    "where no difference was shown. The time and memory of a forked cell leave out the import of "
    "torch, and no other. The time of one step leaves out all start-up."
)


@dataclass(frozen=True)
class TimeTable:
    """The cells of one case and device that took turns, the fastest first."""

    cells: Sequence[Result]

    @property
    def clock(self) -> str:
        """The measure that stands for the time: under a step limit, that of one step."""
        return STEP_SECONDS if self._is_shared(STEP_SECONDS) else "seconds"

    def ratio(self, cell: Result, measure: str = "") -> Ratio | None:
        """Return a cell's measure over the least of all cells, if they were shown to differ."""
        measure = measure or self.clock
        pairs = max(len(self.cells) * (len(self.cells) - 1) // 2, 1)
        least = self.ranked(measure)[0]
        return difference(least.timing[measure], cell.timing[measure], measure, pairs)

    def ranked(self, measure: str) -> list[Result]:
        return sorted(self.cells, key=lambda cell: median(cell.timing[measure]))

    @property
    def title(self) -> str:
        first = self.cells[0]
        return f"{with_gpu(first.label, first.gpu)}, {len(first.timing['seconds'])} turns"

    @property
    def _shared_times(self) -> list[str]:
        """The values named `*_seconds` that all cells have in every turn."""
        return [n for n in self.cells[0].timing if n.endswith("_seconds") and self._is_shared(n)]

    def _is_shared(self, measure: str) -> bool:
        turns = len(self.cells[0].timing["seconds"])
        return all(len(cell.timing.get(measure, ())) == turns for cell in self.cells)

    @property
    def _own_times(self) -> list[str]:
        return [name for name in self._shared_times if name != self.clock][:_MOST_OWN_TIMES]

    @property
    def _measures(self) -> list[str]:
        memories = ("peak_memory", "peak_gpu_memory")
        used = [name for name in memories if any(any(c.timing[name]) for c in self.cells)]
        return [self.clock, *self._own_times, *used]

    @property
    def headings(self) -> list[str]:
        return [_HEADINGS.get(measure) or one_line(measure, 40) for measure in self._measures]

    def entries(self, cell: Result) -> list[str]:
        entries = []
        for measure in self._measures:
            middle, ratio = median(cell.timing[measure]), self.ratio(cell, measure)
            entry = f"{middle:,.3f} s" if measure == "seconds" else f"{middle:.4g} s"
            if measure == STEP_SECONDS:
                entry = show_step_time(middle)
            elif not measure.endswith("seconds"):
                entry = show_size(int(middle))
            entries.append(f"{entry}, {ratio}" if ratio else entry)
        return entries

    @property
    def slowest(self) -> Result | None:
        """The last cell that was shown to be slower than the first."""
        return next((cell for cell in reversed(self.cells) if self.ratio(cell)), None)

    @property
    def sentence(self) -> str:
        if len(self.cells) < 2:
            return ""
        whole = self._fastest(self.clock)
        own = [f"By {one_line(name, 40)}, {self._fastest(name)}" for name in self._own_times]
        return " ".join([whole[0].upper() + whole[1:], *own])

    def _fastest(self, measure: str) -> str:
        level = [cell.env for cell in self.ranked(measure) if not self.ratio(cell, measure)]
        if len(level) == len(self.cells):
            return "no environment was shown to be faster than another."
        return f"the fastest {'are' if level[1:] else 'is'} {listed(level, 'and')}."


def time_tables(cells: Iterable[Result]) -> list[TimeTable]:
    """Return a table for each set of cells that took turns with each other."""
    timed = (cell for cell in cells if cell.status == "pass" and _is_whole(cell.timing))
    groups = grouped(timed, lambda c: (c.gpu, c.label, c.timed, len(c.timing["seconds"])))
    return [TimeTable(table.ranked(table.clock)) for table in map(TimeTable, groups.values())]


def _is_whole(timing: dict[str, list[float]]) -> bool:
    counts = {len(timing.get(measure, ())) for measure in LEAST_GAPS}
    return len(counts) == 1 and min(counts) > 1
