"""Shows a run as it goes: live on a terminal, and as plain lines anywhere else."""

import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TextIO

from torch_matrix.model.result import FAILING, RETRIED, Result, Run, failed_tests
from torch_matrix.report.logs import log_path
from torch_matrix.report.marks import whole_reason
from torch_matrix.trials.options import Progress
from torch_matrix.util.redact import Redactor
from torch_matrix.util.text import counted, one_line, plain


class Lines(Progress):
    """Prints a line for each build step and each cell."""

    def __init__(self, table_to: TextIO | None = None) -> None:
        self.total = self.done = 0
        self._table_to = table_to or sys.stderr
        #: The cells of the table that was printed before their repeats.
        self._shown: list[Result] | None = None
        self._lock = threading.RLock()
        self._steps: dict[str, str] = {}
        self._said: set[str] = set()
        self._hide = Redactor()

    def say(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)

    def _tell(self, text: str) -> None:
        with self._lock:
            self.say(plain(self._hide(text)))

    def begin(self, to_run: int) -> None:
        self.total += to_run

    def building(self, name: str, doing: str) -> None:
        step = doing.partition("\t")[0]
        if self._steps.get(name) != step:
            self._steps[name] = step
            self._tell(f"{name}: {step}")

    def built(self, name: str, seconds: float, trouble: str) -> None:
        self._tell(f"{name}: {trouble or f'built in {seconds:.0f} s'}")

    def finished(self, result: Result) -> None:
        with self._lock:
            self.done += 1
            self.show(result)

    def show(self, result: Result) -> None:
        line = (
            f"[{self.done}/{self.total}] {result.status:<7} {result.env} {result.gpu} "
            f"{one_line(result.label, 120)} {result.seconds:.1f} s"
        )
        if result.tests:
            failed, tests = len(failed_tests(result.tests)), counted(len(result.tests), "test")
            line += f", {failed:,} of {tests} failed" if failed else f", {tests}"
        if result.status in RETRIED:
            line += f": {whole_reason(result.message)}"
        elif first := one_line(result.message.partition("\n")[0], 120):
            line += f": {first}"
        if result.status in FAILING | RETRIED and (log := log_path(result)):
            line += f" (log: {log})"
        self._tell(line)

    def table(self, run: Run) -> None:
        if self._shown is None:
            self._shown = list(run.cells)
            self.print_table(run)

    def print_table(self, run: Run) -> None:
        from rich.console import Console

        from torch_matrix.report.terminal import print_tables

        print_tables(run, Console(file=self._table_to))

    def has_shown(self, cells: Sequence[Result]) -> bool:
        """Return whether the table was printed already, and no repeat has changed it."""
        return self._shown is not None and _statuses(self._shown) == _statuses(cells)

    def note(self, text: str) -> None:
        if text not in self._said:
            self._said.add(text)
            self._tell(text)


def _statuses(cells: Sequence[Result]) -> object:
    return {c.place: (c.status, {t["id"]: t["status"] for t in c.tests}) for c in cells}


class Live(Lines):
    """Draws a bar for the cells and a line for each build. Only unexpected cells get a line."""

    def __init__(self, table_to: TextIO | None = None) -> None:
        from rich import progress
        from rich.console import Console

        super().__init__(table_to)
        self.display = progress.Progress(
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(bar_width=12),
            progress.TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
        )
        self._cells = self.display.add_task("cells", total=None)
        self._builds: dict[str, progress.TaskID] = {}

    def say(self, text: str) -> None:
        self.display.console.print(text, markup=False, highlight=False, emoji=False, soft_wrap=True)

    def begin(self, to_run: int) -> None:
        super().begin(to_run)
        self._count()

    def building(self, name: str, doing: str) -> None:
        with self._lock:
            if name not in self._builds:
                self._builds[name] = self.display.add_task(name, total=None)
            room = max(self.display.console.width - 24, 20)
            self.display.update(self._builds[name], description=one_line(f"{name}: {doing}", room))

    def built(self, name: str, seconds: float, trouble: str) -> None:
        with self._lock:
            if name in self._builds:
                self.display.remove_task(self._builds.pop(name))
        super().built(name, seconds, trouble)

    def show(self, result: Result) -> None:
        if not result.as_expected:
            super().show(result)
        self._count()

    def print_table(self, run: Run) -> None:
        self.display.stop()
        super().print_table(run)
        self.display.start()

    def _count(self) -> None:
        text = f"{self.done} of {self.total} cells"
        self.display.update(self._cells, description=text, completed=self.done, total=self.total)


@contextmanager
def showing_progress(table_to: TextIO | None = None) -> Iterator[Lines]:
    """A table that is ready before its findings goes to `table_to`, or with the rest to stderr."""
    if not sys.stderr.isatty():
        yield Lines(table_to)
        return
    live = Live(table_to)
    with live.display:
        yield live
