"""The results of a run, and `torch_matrix.load`."""

from pathlib import Path
from typing import TYPE_CHECKING

from torch_matrix.analysis.findings import Finding
from torch_matrix.api.arguments import Paths, PathText, as_list, as_path
from torch_matrix.errors import InputError
from torch_matrix.model.result import Result, Run
from torch_matrix.report import render
from torch_matrix.report.changes import compare
from torch_matrix.report.flat import as_dataframe, as_dataframe_of_tests
from torch_matrix.report.summary import Summary, summarize_for_publishing
from torch_matrix.report.verdict import Verdict, check_related, verdict_on
from torch_matrix.runs.artifacts import describe_files
from torch_matrix.runs.tally import Tally, exit_status

if TYPE_CHECKING:
    import pandas
    from rich.console import Console


class Results:
    """A compatibility table. `print` shows it as the command does, and a notebook as a table."""

    def __init__(
        self,
        run: Run,
        tally: Tally | None = None,
        page: Path | None = None,
        baseline: Run | None = None,
    ) -> None:
        self._run, self._tally, self._baseline = run, tally or Tally(), baseline
        self._selected = list(tally.results.values()) if tally else run.cells
        #: Every cell of the table, with those that earlier runs left in the folder.
        self.cells: list[Result] = run.cells
        #: The HTML report that the run wrote; None for results that were loaded.
        self.page = page
        #: What a reader should know about the sources, such as a missing shard.
        self.warnings: list[str] = run.warnings
        #: With `against`: what is newly broken, and what could not be tested.
        self.verdict: Verdict | None = None
        if baseline:
            comparison = compare(run, baseline)
            check_related(run, baseline, comparison)
            self.verdict = verdict_on(run, comparison)

    @property
    def findings(self) -> list[Finding]:
        """Each distinct failure, with the condition that triggers it."""
        return Summary(self._run).findings

    @property
    def exit_status(self) -> int:
        """0 if all is as expected, 1 if a cell fails, and 3 if some or all could not run.

        With `against`, a failure that the baseline has too counts as expected.
        """
        return self.verdict.exit_status if self.verdict else exit_status(self._selected)

    @property
    def ran(self) -> int:
        """How many cells this run measured."""
        return self._tally.ran

    @property
    def reused(self) -> int:
        """How many stored results this run reused."""
        return self._tally.reused

    @property
    def summary(self) -> str:
        """A line on what was run and what was reused."""
        return self._tally.describe(self.cells)

    @property
    def file_notes(self) -> list[str]:
        """Lines that say where the files that the cells wrote are kept, and which were dropped."""
        return describe_files(self._selected)

    def dataframe(self, tests: bool = False) -> "pandas.DataFrame":
        """Return one row for each cell, with `param.NAME`, `value.NAME` and `package.NAME`.

        With `tests`, a row is one test in one cell: `test`, `status`, `message` and `expected`.
        """
        return as_dataframe_of_tests(self._run) if tests else as_dataframe(self._run)

    def report(self, format: str = "md", against: "Results | None" = None) -> str:
        """Return the report as json, md, html, csv, junit, svg or badge, without users' names.

        With `against`, it also says what broke and what was fixed since those results.
        """
        return render(self._run, format, against._run if against else self._baseline)

    def update(self, file: PathText, picture: PathText | None = None) -> None:
        """Rewrite the marked block of a Markdown file with the table of what is supported.

        With `picture`, the path of an SVG report, the block shows that in place of the table.
        """
        from torch_matrix.report.support.readme import update_block

        summary = summarize_for_publishing(self._run, None, with_logs=False)
        update_block(Path(file), summary, as_path(picture))

    def show(self, console: "Console | None" = None, tables: bool = True) -> None:
        """Print the findings and the tables of statuses, in colour on a terminal."""
        from rich.console import Console

        from torch_matrix.report.terminal import print_run

        print_run(self._run, console or Console(), self._baseline, tables)

    def __str__(self) -> str:
        from rich.console import Console

        console = Console(color_system=None, force_jupyter=False)
        with console.capture() as capture:
            self.show(console)
        return capture.get()

    def __repr__(self) -> str:
        summary = Summary(self._run)
        tests = f" {summary.tests.totals}" if summary.tests.rows else ""
        return f"<Results: {summary.totals}{tests}>"

    def _repr_html_(self) -> str:
        from markdown_it import MarkdownIt

        return str(MarkdownIt("commonmark").enable("table").render(self.report("md")))


def load(*folders: PathText, against: Paths = None) -> Results:
    """Read run folders or JSON reports, merged as by `matrix report`.

    With `against`, the results are compared with those earlier runs.
    """
    from torch_matrix.report.sources import read_compared

    if not folders:
        raise InputError("there is nothing to load", "Name a run folder or a JSON report.")
    run, baseline = read_compared([*map(Path, folders)], [*map(Path, as_list(against))])
    return Results(run, baseline=baseline)
