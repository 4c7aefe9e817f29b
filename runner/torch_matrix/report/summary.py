"""A run with all that is concluded from it: what every format is written from."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from typing import TYPE_CHECKING

from torch_matrix.analysis.backend_pairs import BackendVerdict, compare_backends
from torch_matrix.analysis.curves import Drift, drifts
from torch_matrix.analysis.findings import Finding, find
from torch_matrix.analysis.traceable import is_traceable
from torch_matrix.errors import InputError
from torch_matrix.model.platform import PLATFORMS
from torch_matrix.model.result import MEASURED, STATUSES, Result, Run
from torch_matrix.report.changes import Comparison, compare
from torch_matrix.report.commands import diff_command, trace_command
from torch_matrix.report.deprecations import DeprecatedUse, deprecated_uses
from torch_matrix.report.grid import (
    GpuColumn,
    column_names,
    columns_in_order,
    environments_in_order,
)
from torch_matrix.report.logs import log_tails
from torch_matrix.report.marks import EXPECTATIONS
from torch_matrix.report.remarks import Remark, caveats, troubles
from torch_matrix.report.scrub import Scrubber
from torch_matrix.report.suite_grid import SuiteColumn, SuiteGrid
from torch_matrix.report.times import TimeTable, time_tables
from torch_matrix.report.verdict import Verdict, verdict_on
from torch_matrix.util.text import counted
from torch_matrix.util.versions import release

if TYPE_CHECKING:
    from torch_matrix.catalog import Catalog
    from torch_matrix.diagnosis import CellExplanation

#: An explanation reads a log, so a run with thousands of signatures gets them for the first only.
MAX_EXPLAINED = 100


@dataclass
class Summary:
    """Holds a run and works out its findings, rows and columns for every format."""

    run: Run
    earlier: Run | None = None
    #: The end of a cell's log, by its position in the run.
    logs: dict[int, str] = field(default_factory=dict)
    _explanations: dict[int, "CellExplanation | None"] = field(default_factory=dict, init=False)

    @cached_property
    def catalog(self) -> "Catalog":
        """Return the catalogue with the rows that the run's matrix file added."""
        from torch_matrix.catalog import load, with_tables

        rows = with_tables(self.run.catalog) if self.run.catalog else load()
        platforms = {stack.get("platform", rows.machine) for stack in self.run.stacks.values()}
        is_one = len(platforms) == 1 and platforms <= set(PLATFORMS)
        return rows.for_machine(platforms.pop()) if is_one else rows

    def published_builds(self, torch: str) -> list[tuple[str, str]]:
        """Return the CUDA and Python of each wheel of a release, free-threaded ones aside."""
        try:
            builds = self.catalog.builds(torch)
        except InputError:  # It is not a release.
            return []
        return [(b.cuda, python) for b in builds for python in b.pythons if python[-1] != "t"]

    def _release_explains(self, cell: Result, passing: list[Result]) -> bool:
        from torch_matrix.diagnosis import release_explains

        return release_explains(cell, passing, self.run.stacks, self.catalog)

    @cached_property
    def found(self) -> list[Finding]:
        """Return the findings, before any log is read to explain them."""
        return find(self.run, cache(self.published_builds), self._release_explains)

    @cached_property
    def findings(self) -> list[Finding]:
        """Return the findings. One whose cause is known names no other."""
        findings = []
        for finding in self.found:
            explanation = self.explanation(finding) if finding.has_bystanders else None
            findings.append(finding.with_cause(explanation.blamed) if explanation else finding)
        return findings

    @cached_property
    def drifts(self) -> list[Drift]:
        return drifts(self.run.cells)

    @cached_property
    def deprecations(self) -> list[DeprecatedUse]:
        return deprecated_uses(self.run.cells)

    @cached_property
    def times(self) -> list[TimeTable]:
        return time_tables(self.run.cells)

    def time_command(self, table: TimeTable) -> str:
        """Return the command that finds the call which takes longer; "" if none does."""
        if not table.slowest:
            return ""
        return trace_command(self.run, table.cells[0], table.slowest, time=True)

    def call_command(self, finding: Finding) -> str:
        """Return the command that finds the call behind a finding; "" if it would not help."""
        cell, passing = finding.example, finding.nearest
        if finding.flaky or not is_traceable(cell):
            return ""
        is_twin = passing is not None and (passing.label, passing.gpu) == (cell.label, cell.gpu)
        return trace_command(self.run, passing if passing and is_twin else cell, cell)

    def trace_command(self, drift: Drift) -> str:
        return trace_command(self.run, *drift.cells)

    @cached_property
    def backends(self) -> BackendVerdict | None:
        return compare_backends(self.run)

    @cached_property
    def comparison(self) -> Comparison | None:
        return compare(self.run, self.earlier) if self.earlier else None

    @cached_property
    def verdict(self) -> Verdict | None:
        return verdict_on(self.run, self.comparison) if self.comparison else None

    @cached_property
    def environments(self) -> dict[str, Result]:
        return environments_in_order(self.run.cells)

    @cached_property
    def column_of(self) -> dict[str, str]:
        return column_names(self.run.cells)

    @cached_property
    def columns(self) -> list[GpuColumn]:
        return columns_in_order(self.run.cells, self.column_of)

    @cached_property
    def tests(self) -> SuiteGrid:
        return SuiteGrid(self.run.cells, self.environments)

    @cached_property
    def _positions(self) -> dict[int, int]:
        return {id(cell): index for index, cell in enumerate(self.run.cells)}

    @cached_property
    def _positions_of_suites(self) -> dict[tuple[str, ...], int]:
        return {cell.place: index for index, cell in enumerate(self.run.cells) if cell.tests}

    def position(self, cell: Result) -> int:
        """Return the index in the run of a cell, or of the cell that it is a view of."""
        if id(cell) in self._positions:
            return self._positions[id(cell)]
        return self._positions_of_suites[cell.place]

    @cached_property
    def varying_packages(self) -> set[str]:
        """Return the packages that are axes with more than one version in this run."""
        pairs = {pair for cell in self.environments.values() for pair in cell.packages.items()}
        return {name for name, count in Counter(name for name, _ in pairs).items() if count > 1}

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(cell.status for cell in self.run.cells)

    @property
    def backend_parts(self) -> tuple[str, str]:
        """Return the verdict on backends, and the command that looks into any difference."""
        if not self.backends:
            return "", ""
        if not self.backends.differences:
            return f"{self.backends.verdict}.", ""
        return self.backends.verdict, diff_command(self.run, *self.backends.differences[0])

    @property
    def no_failure_sentence(self) -> str:
        """Return the sentence to show if there are no findings."""
        measured = sum(self.counts[status] for status in MEASURED)
        if not measured:
            return "No cell was measured."
        if measured == 1:
            return "The one cell measured passes."
        return f"All {measured:,} cells measured pass."

    @property
    def totals(self) -> str:
        counts = [
            f"{self.counts[status]:,} {'predicted' if status == 'not_run' else status}"
            for status in STATUSES
            if self.counts[status]
        ]
        total = counted(len(self.run.cells), "cell")
        line = f"{total}: {', '.join(counts)}." if counts else f"{total}."
        seen = Counter(cell.expectation for cell in self.run.cells)
        expected = [f"{seen[name]:,} {words}" for name, words in EXPECTATIONS.items() if seen[name]]
        return f"{line} Expected to fail: {', '.join(expected)}." if expected else line

    @cached_property
    def remarks(self) -> list[Remark]:
        return list(troubles(self.run.cells))

    @cached_property
    def caveats(self) -> list[list[Remark]]:
        return caveats(self.run)

    def title(self, env: str) -> str:
        """Return an environment's name, with the versions that the name does not say."""
        cell = self.environments[env]
        versions = {"torch": release(cell.torch)}
        versions |= {name: v for name, v in cell.packages.items() if name in self.varying_packages}
        unsaid = [f"{name} {version}" for name, version in versions.items() if version not in env]
        return f"{env} ({', '.join(unsaid)})" if unsaid else env

    def column_title(self, column: SuiteColumn) -> str:
        """Return the name of a column of tests: its environment, and its GPU if there are two."""
        if all(other.gpu == column.gpu for other in self.tests.columns):
            return self.title(column.env)
        gpu = next(own.title for own in self.columns if own.gpu == self.column_of[column.gpu])
        return f"{self.title(column.env)} on {gpu}"

    def explanation(self, finding: Finding) -> "CellExplanation | None":
        """Return a finding's cause and remedy, checked against the cells that it was found in."""
        key = id(finding.example)
        if not any(id(first.example) == key for first in self.found[:MAX_EXPLAINED]):
            return None
        if key not in self._explanations:
            from torch_matrix.diagnosis import explain_cell

            # The log of a suite also holds the errors of its other tests.
            cell = replace(finding.example, log="") if finding.tests else finding.example
            own = next(s for s in finding.series if any(c is finding.example for c in s.cells))
            self._explanations[key] = explain_cell(cell, self.run.stacks, own.cells, self.catalog)
        return self._explanations[key]


def size_of(finding: Finding) -> str:
    """Return a finding's size, as in `3 cells, still broken as expected`."""
    size = counted(len(finding.places), "cell")
    if finding.expected:
        return f"{size}, still broken as expected"
    seen = Counter(cell.expectation for cell in finding.places)
    notes = [f"{seen['still_broken']:,} still broken as expected"] if seen["still_broken"] else []
    if seen["broken_otherwise"]:
        notes.append(f"{seen['broken_otherwise']:,} with another error than expected")
    return ", ".join([size, *notes])


def summarize_for_publishing(run: Run, earlier: Run | None, with_logs: bool) -> Summary:
    logs = log_tails(run.cells) if with_logs else {}
    scrubber = Scrubber()
    return Summary(
        scrubber.run(run),
        scrubber.run(earlier) if earlier else None,
        {index: scrubber.text(tail) for index, tail in logs.items()},
    )
