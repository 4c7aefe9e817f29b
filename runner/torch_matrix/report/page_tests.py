"""Packs the grid of tests for the HTML page, where page/tests.js unpacks it."""

from collections.abc import Mapping
from typing import Any

from torch_matrix.model.result import Test
from torch_matrix.report.marks import MARKS
from torch_matrix.report.suite_changes import SUITE_TITLES
from torch_matrix.report.suite_grid import SuiteRow
from torch_matrix.report.summary import Summary
from torch_matrix.util.text import plain

#: Of a test's message, and of all distinct messages together.
_MAX_MESSAGE = 1_000
_MAX_MESSAGES = 4_000_000
_LEFT_OUT = "The page has no room for this message; the JSON report has it."
_CODES: dict[str, str] = {status: str(number) for number, status in enumerate(MARKS)}


class _Notes:
    """Numbers what is said about a test in a cell, so that the page holds each text once."""

    def __init__(self) -> None:
        self.numbers: dict[tuple[str, str, bool], int] = {}
        self._room = _MAX_MESSAGES

    def add(self, test: Test, is_expected: bool) -> int:
        parts = (
            f"failed {test.get('failed')} of {test['runs']} runs" if "runs" in test else "",
            f"at {test['location']}" if test.get("location") else "",
            "passed only when the command tried it again" if "retried" in test else "",
        )
        details = plain(" · ".join(filter(None, parts)))
        note = (test.get("retried", test["message"])[:_MAX_MESSAGE], details, is_expected)
        if note not in self.numbers:
            self._room -= len(note[0])
            if self._room < 0:
                note = (_LEFT_OUT, details, is_expected)
        return self.numbers.setdefault(note, len(self.numbers))


def pack_tests(summary: Summary, texts: Mapping[str, int]) -> dict[str, Any] | None:
    """Return the grid's data, or None if the run has no tests. `texts` numbers any text."""
    grid = summary.tests
    if not grid.rows:
        return None
    notes = _Notes()
    rows: list[list[Any]] = []
    for number, row in enumerate(grid.rows):
        codes = "".join([_CODES[test["status"]] if test else " " for test in row.tests])
        rows.append([plain(row.name), texts[row.label], codes])
        has_notes = number < len(grid.uneven) + grid.never_run
        if has_notes or any("retried" in test for test in row.tests if test):
            rows[-1].append(_notes_of(row, summary, notes))
    positions = {(row.label, row.id): number for number, row in enumerate(grid.rows)}
    return {
        "columns": [
            {
                "title": plain(summary.column_title(column)),
                "counts": column.counts,
                "cells": {texts[label]: summary.position(c) for label, c in column.cells.items()},
            }
            for column in grid.columns
        ],
        "rows": rows,
        "uneven": len(grid.uneven),
        "failing": grid.failing,
        "notes": list(notes.numbers),
        "findings": _rows_of_findings(summary, positions),
        "changes": _rows_of_changes(summary, positions),
    }


def _notes_of(row: SuiteRow, summary: Summary, notes: _Notes) -> list[int]:
    return [
        notes.add(test, summary.tests.is_expected(row, n))
        if test and (test["status"] != "pass" or "retried" in test)
        else -1
        for n, test in enumerate(row.tests)
    ]


def _rows_of_findings(
    summary: Summary, positions: dict[tuple[str, str], int]
) -> dict[int, list[int]]:
    found = {}
    for number, finding in enumerate(summary.findings):
        if finding.tests:
            labels = {cell.label for cell in finding.cells}
            keys = ((label, name) for label in labels for name in finding.tests)
            found[number] = sorted(positions[key] for key in keys if key in positions)
    return found


def _rows_of_changes(
    summary: Summary, positions: dict[tuple[str, str], int]
) -> dict[str, list[int]]:
    found = {}
    for kind, tests in summary.comparison.changed_tests.items() if summary.comparison else ():
        keys = {(cell.label, test.id) for test in tests for cell in test.cells}
        if rows := sorted(positions[key] for key in keys if key in positions):
            found[SUITE_TITLES[kind]] = rows
    return found
