"""A run on the terminal: the findings, then the tables. Its length does not grow with the run."""

import string
from collections.abc import Iterator, Sequence
from typing import TypeVar

from rich.console import Console
from rich.table import Table
from rich.text import Text

from torch_matrix.analysis.findings import Finding
from torch_matrix.analysis.groups import grouped
from torch_matrix.analysis.wording import some
from torch_matrix.model.result import FAILING, Result, Run, Status
from torch_matrix.report.changes import TITLES, Comparison
from torch_matrix.report.commands import repeat_command
from torch_matrix.report.grid import GpuColumn, entry_for, limits_of
from torch_matrix.report.logs import log_path
from torch_matrix.report.marks import EXPECTATIONS, MARKS, MAX_REASON, prediction_of
from torch_matrix.report.suite_changes import SUITE_TITLES, WORSE
from torch_matrix.report.suite_grid import SuiteRow
from torch_matrix.report.summary import Summary, size_of
from torch_matrix.report.times import LEGEND
from torch_matrix.report.verdict import Verdict, first_sentences
from torch_matrix.util.text import counted, one_line

MAX_FINDINGS = 8
MAX_LISTED = 6
MAX_DRIFTS = 3
MAX_CAVEATS = 3
MAX_ROWS = 30
MAX_COLUMNS = 12
MAX_TESTS = 15

_STYLES: dict[Status, str] = {
    "pass": "green",
    "fail": "bold red",
    "wrong": "bold magenta",
    "crash": "bold red",
    "timeout": "yellow",
    "flaky": "yellow",
    "error": "cyan",
    "unavailable": "dim",
    "skipped": "dim",
    "not_run": "dim italic",
}
_SUFFIXES = {"still_broken": "*", "fixed": "^", "broken_otherwise": "#"}
_GAP = 2
_Item = TypeVar("_Item")


def print_run(run: Run, console: Console, against: Run | None = None, tables: bool = True) -> None:
    _Printer(Summary(run, against), console).print(tables)


def print_tables(run: Run, console: Console) -> None:
    """Print how each cell ended, and name no cause."""
    printer = _Printer(Summary(run), console)
    printer.print_statuses()
    printer.print_legend()


class _Printer:
    """Prints one summary, and collects the legend for the signs that it uses."""

    def __init__(self, summary: Summary, console: Console) -> None:
        self.summary = summary
        self.console = console
        #: The entries of the legend, for the signs that were printed.
        self.legend: dict[str, str] = {}

    def print(self, tables: bool) -> None:
        summary = self.summary
        if summary.verdict and summary.comparison:
            self._verdict(summary.verdict)
            self._changes(summary.comparison)
        for finding in summary.findings[:MAX_FINDINGS]:
            self._finding(finding)
        if not summary.findings:
            self._line(summary.no_failure_sentence, "bold")
        self._more(len(summary.findings) - MAX_FINDINGS, "finding")
        for drift in summary.drifts[:MAX_DRIFTS]:
            self._line(drift.sentence, "bold")
            self._line(drift.advice, "yellow", indent=2)
            self._command(summary.trace_command(drift))
        self._more(len(summary.drifts) - MAX_DRIFTS, "differing number")
        for remark in summary.remarks[:MAX_LISTED]:
            self._line(remark.sentence, "bold")
            self._line(remark.detail, indent=2)
            self._log(remark.example)
        self._more(len(summary.remarks) - MAX_LISTED, "remark")
        for kind in summary.caveats:
            for remark in kind[:MAX_CAVEATS]:
                self._line(remark.sentence, "yellow")
                self._line(remark.detail, indent=2)
            self._more(len(kind) - MAX_CAVEATS, "note")
        if summary.run.cells:
            has_notes = summary.remarks or summary.drifts or summary.findings[MAX_FINDINGS:]
            if not summary.findings or has_notes or summary.caveats:
                self.console.print()
            if tables:
                self.print_statuses()
            self._times()
            if tables:
                self.print_legend()
            words, command = summary.backend_parts
            self._line(f"{words}; run" if command else words, "bold")
            if command:
                self._command(command)
            self._line(summary.totals)
            if summary.tests.rows:
                self._line(summary.tests.totals)
        if count := len(summary.deprecations):
            self._line(f"The HTML report lists {counted(count, 'deprecation warning')}.", "dim")
        for warning in summary.run.warnings[:MAX_LISTED]:
            self._line(f"Warning: {warning}", "yellow")

    def print_statuses(self) -> None:
        envs, rows = self._environments(), self._case_rows()
        self._by_environment(envs, numbered=bool(rows))
        self._by_case(envs, rows)
        if self.summary.tests.rows:
            self._tests()

    def _text(self, text: str, style: str = "", limit: int = MAX_REASON) -> Text:
        """Return one line that the console can encode, and will not read as markup."""
        encoding = self.console.encoding
        return Text(one_line(text, limit).encode(encoding, "replace").decode(encoding), style)

    def _line(self, text: str, style: str = "", indent: int = 0) -> None:
        if text:
            for line in self._text(text, style).wrap(self.console, self.console.width - indent):
                line.rstrip()
                self.console.print(Text(" " * indent) + line, soft_wrap=True)

    def _more(self, number: int, noun: str) -> None:
        if number > 0:
            self._line(f"... and {counted(number, f'more {noun}')} in the HTML report.", "dim")

    def _verdict(self, verdict: Verdict) -> None:
        self._line(verdict.headline, "bold red" if verdict.exit_status else "bold green")
        groups = verdict.by_error
        for alike in groups[:MAX_FINDINGS]:
            for sentence in first_sentences(alike):
                self._line(sentence, indent=2)
            self._line(alike[0].error, "red", indent=4)
        self._more(len(groups) - MAX_FINDINGS, "error")
        for reason in verdict.untested[:MAX_LISTED]:
            self._line(reason, "yellow", indent=2)
        self._more(len(verdict.untested) - MAX_LISTED, "cell")
        self.console.print()

    def _changes(self, comparison: Comparison) -> None:
        self._line(comparison.sentence, "bold")
        for kind, title in TITLES.items():
            if changes := comparison.of_kind(kind):
                self._line(f"{title}:", "green" if kind == "newly_fixed" else "red")
                for change in changes[:MAX_LISTED]:
                    self._line(change.detail, indent=2)
                self._more(len(changes) - MAX_LISTED, "cell")
        for test_kind, tests in comparison.changed_tests.items():
            if test_kind in WORSE:  # The verdict has listed them.
                continue
            is_good = test_kind in ("fixed", "new")
            self._line(f"{SUITE_TITLES[test_kind]} tests:", "green" if is_good else "red")
            for test in tests[:MAX_LISTED]:
                self._line(test.detail, indent=2)
            self._more(len(tests) - MAX_LISTED, "test")
        self.console.print()

    def _finding(self, finding: Finding) -> None:
        self._line(f"{finding.sentence} ({size_of(finding)})", "bold")
        self._line(one_line(finding.error, 230), "red", indent=2)
        self._line(finding.location and f"At {finding.location}", indent=2)
        self._line(finding.test_list, indent=2)
        if explanation := self.summary.explanation(finding):
            self._line(f"{explanation.summary} {explanation.remedy}", indent=2)
        self._line(finding.hint, "yellow", indent=2)
        self._line(finding.caveat, "yellow", indent=2)
        self._line(finding.doubt, indent=2)
        self._line(finding.advice, "green", indent=2)
        self._log(finding.example)
        self._command(repeat_command(self.summary.run, finding.example))
        if command := self.summary.call_command(finding):
            self._line("To find the call:", indent=2)
            self._command(command)
        self.console.print()

    def _log(self, cell: Result) -> None:
        """Name the cell's log, unwrapped so that the path can be copied."""
        if path := log_path(cell):
            self.console.print(Text("  ") + self._text(f"Log: {path}", "dim"), soft_wrap=True)

    def _command(self, command: str) -> None:
        """Print a command, wrapped with backslashes so that it can still be pasted."""
        head, *options = self._text(command, limit=len(command)).plain.split(" --")
        lines: list[str] = ["  $"]
        for part in (*head.split(" "), *(f"--{option}" for option in options)):
            quoted = "".join(lines).replace("'\"'\"'", "").count("'") % 2
            if len(lines[-1]) + len(part) + 3 > self.console.width and not quoted:
                lines[-1] += " \\"
                lines.append("     ")
            lines[-1] += f" {part}"
        self.console.print(Text("\n".join(lines), "dim"), soft_wrap=True)

    def _entry(self, cells: list[Result] | None, brief: bool = False) -> Text:
        """Return a table's entry, and add to the legend what it leaves unsaid."""
        if not cells:
            return Text("")
        entry = entry_for(cells)
        if entry.status == "not_run":
            return Text(f"({prediction_of(entry.prediction).brief})", _STYLES["not_run"])
        mark = MARKS[entry.status]
        text = mark.ascii if self.console.options.ascii_only else mark.sign
        partial = entry.count < entry.total
        if brief or partial or entry.status == "unavailable":
            self.legend[text] = entry.status
        if partial and brief:
            self.legend["number after a sign"] = "only that many of the case's cells"
            text += str(entry.count)
        elif partial:
            text += f" {entry.count} of {entry.total}"
        elif not brief:
            text += " no env" if entry.status == "unavailable" else f" {entry.word}"
        if suffix := _SUFFIXES.get(entry.expectation, ""):
            self.legend[suffix] = f"expected to fail: {EXPECTATIONS[entry.expectation]}"
        limits = "" if brief else "".join(f", {words}" for words in limits_of(cells))
        return Text(text + suffix + limits, _STYLES[entry.status])

    def _environments(self) -> list[str]:
        """Return the environments to show. Of too many, those with failures are kept."""
        envs = list(self.summary.environments)
        failing = {cell.env for cell in self.summary.run.cells if cell.status in FAILING}
        kept = set(sorted(envs, key=lambda env: env not in failing)[:MAX_ROWS])
        return [env for env in envs if env in kept]

    def _by_environment(self, envs: list[str], numbered: bool) -> None:
        summary = self.summary
        groups = grouped(summary.run.cells, lambda cell: (cell.env, summary.column_of[cell.gpu]))
        names = [self._text(summary.title(env), limit=80) for env in envs]
        if numbered:
            digits = len(str(len(envs)))
            names = [
                Text.assemble((f"{n:>{digits}} ", "dim"), name) for n, name in enumerate(names, 1)
            ]
        columns = [
            (self._heading(column), [self._entry(groups.get((env, column.gpu))) for env in envs])
            for column in summary.columns[:MAX_COLUMNS]
        ]
        self._table(Text("Environment"), names, columns, _GAP)
        self._more(len(summary.environments) - len(envs), "environment")
        self._more(len(summary.columns) - MAX_COLUMNS, "GPU")

    def _heading(self, column: GpuColumn) -> Text:
        return self._text(column.title, "italic" if column.predicted else "", 40)

    def _case_rows(self) -> dict[tuple[str, str], list[Result]]:
        """Group the failing cases' cells into rows, by parameters too if those are few."""
        cells = [cell for cell in self.summary.run.cells if cell.status != "not_run"]
        if len({cell.label for cell in cells}) < 2:
            return {}
        failing = {cell.case for cell in cells if cell.status in FAILING}
        cells = [cell for cell in cells if cell.case in failing]
        rows = grouped(cells, lambda cell: (cell.gpu, cell.label))
        if len(rows) > MAX_ROWS // 2 or any(len(label) > 44 for _, label in rows):
            rows = grouped(cells, lambda cell: (cell.gpu, cell.case))
            return {key: own for key, own in rows.items() if any(c.status in FAILING for c in own)}
        return rows

    def _by_case(self, envs: list[str], rows: dict[tuple[str, str], list[Result]]) -> None:
        room = MAX_ROWS
        for column in self.summary.columns:
            alike: dict[tuple[str, ...], tuple[list[str], list[Text]]] = {}
            for (gpu, name), cells in rows.items():
                if gpu == column.gpu:
                    by_env = grouped(cells, lambda cell: cell.env)
                    entries = [self._entry(by_env.get(env), brief=True) for env in envs]
                    key = (*(e.plain for e in entries), name if len(rows) <= MAX_ROWS // 2 else "")
                    alike.setdefault(key, ([], entries))[0].append(name)
            shown = list(alike.values())[: max(room, 0)]
            room -= len(alike)
            if shown:
                names = [self._text(some(own, 1), limit=80) for own, _ in shown]
                columns = [
                    (Text(str(n + 1)), [row[n] for _, row in shown]) for n in range(len(envs))
                ]
                self._table(self._text(f"Cases on {column.title}", limit=60), names, columns, 1)
                self.legend["1, 2, ..."] = "the environments above"
        self._more(-room, "row")

    def _tests(self) -> None:
        """Print the counts for each environment, then the tests that do not pass everywhere."""
        grid = self.summary.tests
        numbers = range(len(grid.columns))
        failing = [n for n in numbers if FAILING & grid.columns[n].counts.keys()]
        shown = sorted(list(dict.fromkeys([*failing, *numbers]))[:MAX_ROWS])
        names = [self._text(self.summary.column_title(grid.columns[n]), limit=80) for n in shown]
        # Letters, since the table of cases has used numbers for other columns.
        letters = string.ascii_letters[: len(shown)]
        if grid.uneven:
            names = [
                Text.assemble((f"{letter} ", "dim"), name)
                for letter, name in zip(letters, names, strict=True)
            ]
        counts = [
            (Text(status), [_count(grid.columns[n].counts[status], status) for n in shown])
            for status in grid.statuses
        ]
        self._table(Text("Tests in"), names, counts, _GAP)
        self._more(len(numbers) - len(shown), "environment")
        if rows := grid.uneven[:MAX_TESTS]:
            columns = [
                (Text(letter), [self._test_entry(row, n) for row in rows])
                for letter, n in zip(letters, shown, strict=True)
            ]
            names = [self._text(row.name, limit=120) for row in rows]
            self._table(Text("Tests that do not pass everywhere"), names, columns, 1)
            self._more(len(grid.uneven) - len(rows), "test")

    def _times(self) -> None:
        tables = self.summary.times
        for table in tables[:MAX_LISTED]:
            cells = table.cells[:MAX_ROWS]
            names = [self._text(self.summary.title(cell.env), limit=80) for cell in cells]
            entries = zip(*map(table.entries, cells), strict=True)
            columns = [
                (Text(heading), list(map(Text, column)))
                for heading, column in zip(table.headings, entries, strict=True)
            ]
            self._table(self._text(table.title, limit=80), names, columns, _GAP)
            if command := self.summary.time_command(table):
                self._line(f"{table.sentence} To find the call that takes longer:", "bold")
                self._command(command)
            else:
                self._line(table.sentence, "bold")
            self.console.print()
        self._more(len(tables) - MAX_LISTED, "table")
        if tables:
            self._line(LEGEND, "dim")

    def _test_entry(self, row: SuiteRow, column: int) -> Text:
        test = row.tests[column]
        if not test:
            self.legend["blank"] = "no such test there"
            return Text("")
        status = test["status"]
        text = MARKS[status].ascii if self.console.options.ascii_only else MARKS[status].sign
        self.legend[text] = status
        if self.summary.tests.is_expected(row, column):
            self.legend["*"] = f"expected to fail: {EXPECTATIONS['still_broken']}"
            text += "*"
        return Text(text, _STYLES[status])

    def _table(
        self, title: Text, names: list[Text], columns: list[tuple[Text, list[Text]]], gap: int
    ) -> None:
        """Print a table. Columns that do not fit the terminal go into a further one."""
        widths = [
            max(
                2,
                *(e.cell_len for e in entries),
                *(min(len(w), 14) for w in head.plain.split() or [""]),
            )
            for head, entries in columns
        ]
        sized = [(width + gap, (width, *c)) for width, c in zip(widths, columns, strict=True)]
        spare = self.console.width - gap - sum(size for size, _ in sized)
        longest = max(name.cell_len for name in [title, *names])
        first = min(longest, max(spare, self.console.width * 11 // 20))
        for part in _fitted(sized, self.console.width - first):
            table = Table(box=None, padding=(0, gap, 0, 0), pad_edge=False, header_style="bold")
            table.add_column(title, width=first, overflow="fold")
            for width, heading, _ in part:
                table.add_column(heading, width=width, overflow="fold")
            for row, name in enumerate(names):
                table.add_row(name, *(entries[row] for *_, entries in part))
            self.console.print(table)
            self.console.print()

    def print_legend(self) -> None:
        signs_first = sorted(self.legend.items(), key=lambda item: len(item[0]))
        entries = [f"{sign} = {words}" for sign, words in signs_first]
        sized = [(len(entry) + 3, entry) for entry in entries]
        for line in _fitted(sized, self.console.width):
            self.console.print(Text("   ".join(line), "dim"))
        if self.summary.counts["not_run"]:
            self._line(
                "In brackets: predicted, not measured. The build can run on that GPU (yes), "
                "only after a slow first compile (PTX), without some library (part), "
                "or not at all (no).",
                "dim",
            )


def _count(number: int, status: Status) -> Text:
    return Text(f"{number:,}", _STYLES[status] if number else "dim", justify="right")


def _fitted(sized: Sequence[tuple[int, _Item]], room: int) -> Iterator[list[_Item]]:
    """Split the items, in order, into parts whose widths fit the room."""
    part: list[_Item] = []
    used = 0
    for width, item in sized:
        if part and used + width > room:
            yield part
            part, used = [], 0
        part.append(item)
        used += width
    if part:
        yield part
