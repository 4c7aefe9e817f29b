"""Lays out the tests of a run: a row for each test, a column for each environment and GPU."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from torch_matrix.analysis.suites import is_expected, shown_tests
from torch_matrix.model.result import FAILING, MEASURED, Result, Status, Test
from torch_matrix.report.marks import MARKS
from torch_matrix.util.text import counted

#: The kinds of row, in the order in which they are shown.
_FAILS, _KNOWN, _SOMETIMES_RUNS, _NEVER_RUNS, _PASSES = range(5)


@dataclass
class SuiteColumn:
    """Holds the tests that ran in one environment on one GPU."""

    env: str
    gpu: str
    #: By label, the cells of the cases that have tests. One that could start none is here too.
    cells: dict[str, Result] = field(default_factory=dict)

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter([test["status"] for c in self.cells.values() for test in shown_tests(c)])


@dataclass(slots=True)
class SuiteRow:
    """Holds one test's outcome in each column; None where the column does not have it."""

    label: str
    id: str
    tests: list[Test | None]
    #: The id, after the label where another case has a test with that id.
    name: str = ""


class SuiteGrid:
    """Every test of a run. Rows are in order of need: new failures first, passes last."""

    def __init__(self, cells: Sequence[Result], envs: Iterable[str]) -> None:
        cases = {cell.case for cell in cells if cell.tests}
        columns: dict[tuple[str, str], SuiteColumn] = {}
        for cell in cells:
            if cell.tests or (cell.case in cases and cell.status in MEASURED):
                column = columns.setdefault((cell.env, cell.gpu), SuiteColumn(cell.env, cell.gpu))
                column.cells[cell.label] = cell
        order = {env: number for number, env in enumerate(envs)}
        self.columns = sorted(columns.values(), key=lambda c: (order[c.env], c.gpu != "cpu", c.gpu))
        ranked = sorted(((self._rank(row), row) for row in self._rows()), key=lambda pair: pair[0])
        self.rows = [row for _, row in ranked]
        #: The rows that fail somewhere, or pass in some columns only; they come first.
        self.uneven = [row for rank, row in ranked if rank[0] < _NEVER_RUNS]
        self.never_run = sum(rank[0] == _NEVER_RUNS for rank, _ in ranked)
        self.failing = sum(rank[0] <= _KNOWN for rank, _ in ranked)

    def _rows(self) -> list[SuiteRow]:
        by_label: dict[str, dict[str, SuiteRow]] = {}
        for number, column in enumerate(self.columns):
            for label, cell in column.cells.items():
                own = by_label.setdefault(label, {})
                for test in shown_tests(cell):
                    name = test["id"]
                    if name not in own:
                        own[name] = SuiteRow(label, name, [None] * len(self.columns))
                    own[name].tests[number] = test
        rows = [row for own in by_label.values() for row in own.values()]
        uses = Counter(row.id for row in rows)
        for row in rows:
            row.name = row.id if uses[row.id] == 1 else f"{row.label}: {row.id}"
        return rows

    def _rank(self, row: SuiteRow) -> tuple[int, int]:
        """Return a row's kind, and then minus the number of its failures."""
        statuses = [test["status"] if test else "" for test in row.tests]
        if statuses.count("pass") == len(statuses):
            return _PASSES, 0
        failing = [n for n, status in enumerate(statuses) if status in FAILING]
        if failing:
            is_known = all(self.is_expected(row, n) for n in failing)
            return _KNOWN if is_known else _FAILS, -len(failing)
        if "pass" not in statuses:
            return _NEVER_RUNS, 0
        pairs = zip(statuses, self.columns, strict=True)
        if all(status == "pass" for status, column in pairs if row.label in column.cells):
            return _PASSES, 0
        return _SOMETIMES_RUNS, 0

    def is_expected(self, row: SuiteRow, column: int) -> bool:
        """Return whether a test fails in a column as its case says that it will."""
        test = row.tests[column]
        if not test or test["status"] not in FAILING:
            return False
        return is_expected(test, self.columns[column].cells[row.label])

    @property
    def statuses(self) -> list[Status]:
        """Return the statuses that tests have: `pass`, then the others, the worst first."""
        seen = {status for column in self.columns for status in column.counts}
        return sorted((s for s in MARKS if s in seen), key=lambda status: status != "pass")

    @property
    def totals(self) -> str:
        """Return a line such as `120 tests: 96 pass everywhere, 24 fail somewhere.`"""
        counts = [
            (
                len(self.rows) - len(self.uneven) - self.never_run,
                "passes everywhere",
                "pass everywhere",
            ),
            (self.failing, "fails somewhere", "fail somewhere"),
            (len(self.uneven) - self.failing, "is not run somewhere", "are not run somewhere"),
            (self.never_run, "is skipped everywhere", "are skipped everywhere"),
        ]
        parts = [f"{n:,} {one if n == 1 else many}" for n, one, many in counts if n]
        return f"{counted(len(self.rows), 'test')}: {', '.join(parts)}."
