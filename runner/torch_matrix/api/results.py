"""The results of a run, and `torch_matrix.load`."""

from pathlib import Path
from typing import TYPE_CHECKING

from torch_matrix.analysis.findings import Finding
from torch_matrix.api.arguments import PathText
from torch_matrix.errors import InputError
from torch_matrix.model.result import Result, Run
from torch_matrix.report import render
from torch_matrix.report.flat import as_dataframe, as_dataframe_of_tests
from torch_matrix.report.summary import Summary
from torch_matrix.runs.artifacts import describe_files
from torch_matrix.runs.tally import Tally, exit_status

if TYPE_CHECKING:
    import pandas
    from rich.console import Console


class Results:
    """A compatibility table. `print` shows it as the command does, and a notebook as a table."""

    def __init__(self, run: Run, tally: Tally | None = None, page: Path | None = None) -> None:
        self._run, self._tally = run, tally or Tally()
        self._selected = list(tally.results.values()) if tally else run.cells
        #: Every cell of the table, with those that earlier runs left in the folder.
        self.cells: list[Result] = run.cells
        #: The HTML report that the run wrote; None for results that were loaded.
        self.page = page

    @property
    def findings(self) -> list[Finding]:
        """Each distinct failure, with the condition that triggers it."""
        return Summary(self._run).findings

    @property
    def exit_status(self) -> int:
        """0 if all is as expected, 1 if a cell fails, and 3 if some or all could not run."""
        return exit_status(self._selected)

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
        """Return the report as json, md, html, csv or junit, without home folders and user names.

        With `against`, it also says what broke and what was fixed since those results.
        """
        return render(self._run, format, against._run if against else None)

    def show(self, console: "Console | None" = None) -> None:
        """Print the table and the findings, in colour on a terminal."""
        from rich.console import Console

        from torch_matrix.report.terminal import print_run

        print_run(self._run, console or Console())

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


def load(*folders: PathText) -> Results:
    """Read run folders or JSON reports, merged as by `matrix report`."""
    from torch_matrix.report.sources import read_merged

    if not folders:
        raise InputError("there is nothing to load", "Name a run folder or a JSON report.")
    return Results(read_merged([Path(folder) for folder in folders]))
