"""A run as one JSON document, which report.schema.json describes."""

import json
import math
from dataclasses import fields
from pathlib import Path
from statistics import median
from typing import Any

from torch_matrix.analysis.curves import Drift
from torch_matrix.analysis.findings import Finding
from torch_matrix.analysis.ratios import STEP_SECONDS
from torch_matrix.analysis.repeats import is_confirmed
from torch_matrix.model.result import Result, Run, show_scalar
from torch_matrix.report.changes import TITLES
from torch_matrix.report.commands import repeat_command
from torch_matrix.report.merge import origin
from torch_matrix.report.summary import Summary
from torch_matrix.report.times import TimeTable
from torch_matrix.report.verdict import Breakage

#: Raised only if a key changes its meaning or goes. A run folder has a version of its own.
REPORT_VERSION = 1
SCHEMA = Path(__file__).with_name("report.schema.json")
#: These name files of a run folder, and mean nothing outside it.
_PATHS = ("folder", "log", "inputs", "artifacts", "dropped_files")
CELL_FIELDS = tuple(f.name for f in fields(Result) if f.name not in _PATHS)


def render(summary: Summary) -> str:
    run = summary.run
    document: dict[str, Any] = {
        "format_version": REPORT_VERSION,
        "matrix_file": run.matrix_file,
        "arguments": run.arguments,
        "commits": run.commits,
        "warnings": run.warnings,
        "findings": [_finding(summary, finding) for finding in summary.findings],
        "backends": None,
        "times": [_time(summary, table, cell) for table in summary.times for cell in table.cells],
        "deprecations": [
            vars(use.warning) | {"cells": list(map(summary.position, use.cells))}
            for use in summary.deprecations
        ],
        "drifts": [_drift(summary, drift) for drift in summary.drifts],
    }
    if summary.backends:
        words, command = summary.backend_parts
        document["backends"] = {
            "sentence": f"{words}; run `{command}`." if command else words,
            "pairs": summary.backends.pairs,
            "confirmed": is_confirmed(summary.backends.contrasts),
            "left_out": summary.backends.left_out,
            "differences": [
                [summary.position(c) for c in pair] for pair in summary.backends.differences
            ],
        }
    if summary.comparison and summary.verdict:
        document["verdict"] = {
            "sentence": summary.verdict.headline,
            "exit_status": summary.verdict.exit_status,
            "broken": [_breakage(summary, one) for one in summary.verdict.broken],
            "untested": summary.verdict.untested,
        }
        document["changes"] = {
            "compared": summary.comparison.compared,
            "absent": summary.comparison.absent,
        } | {
            kind: [
                {"cell": summary.position(change.after), "was": change.was}
                for change in summary.comparison.of_kind(kind)
            ]
            for kind in TITLES
        }
        document["changes"]["tests"] = [
            {"cell": summary.position(c.cell), "id": c.id, "change": c.kind, "was": c.was}
            for c in summary.comparison.tests
        ]
    document["environments"] = [_environment(run, name) for name in run.environments]
    document["stacks"] = run.stacks
    document["catalog"] = run.catalog
    document["cells"] = [_cell(run, cell) for cell in run.cells]
    return "{\n" + ",\n".join(_member(*item) for item in document.items()) + "\n}\n"


def _member(name: str, value: Any) -> str:
    """Format a JSON member, with one item of a list on each line for grep and diff."""
    if isinstance(value, list) and value:
        return f' "{name}": [\n  ' + ",\n  ".join(map(json.dumps, value)) + "\n ]"
    return f' "{name}": {json.dumps(value)}'


def _breakage(summary: Summary, one: Breakage) -> dict[str, Any]:
    return vars(one) | {"cells": [summary.position(cell) for cell in one.cells]}


def _cell(run: Run, cell: Result) -> dict[str, Any]:
    record = {name: getattr(cell, name) for name in CELL_FIELDS}
    record["params"] = {name: finite(value) for name, value in cell.params.items()}
    record["values"] = {name: finite(value) for name, value in cell.values.items()}
    record["retries"] = list(map(vars, cell.retries))
    record["deprecations"] = list(map(vars, cell.deprecations))
    record["training"] = cell.training and vars(cell.training)
    record["command"] = repeat_command(run, cell)
    return record


def finite(value: Any) -> Any:
    """Turn NaN and Infinity, which JSON lacks, into strings."""
    return show_scalar(value) if isinstance(value, float) and not math.isfinite(value) else value


def _environment(run: Run, name: str) -> dict[str, Any]:
    original, file, arguments = origin(run, name)
    source = {"original_name": original, "matrix_file": file, "arguments": arguments}
    return vars(run.environments[name]) | source


def _time(summary: Summary, table: TimeTable, cell: Result) -> dict[str, Any]:
    ratio = table.ratio(cell)
    return {
        "cell": summary.position(cell),
        "seconds": median(cell.timing[table.clock]),
        "per_step": table.clock == STEP_SECONDS,
        "ratio": ratio and vars(ratio),
    }


def _drift(summary: Summary, drift: Drift) -> dict[str, Any]:
    return {
        "sentence": drift.sentence,
        "name": drift.name,
        "confirmed": drift.confirmed,
        "cells": [summary.position(cell) for cell in drift.cells],
        "command": summary.trace_command(drift),
    }


def _finding(summary: Summary, finding: Finding) -> dict[str, Any]:
    explanation = summary.explanation(finding)
    return {
        "sentence": finding.sentence,
        "signature": finding.signature,
        "location": finding.location,
        "cases": finding.cases,
        "tests": finding.tests,
        "condition": finding.condition,
        "doubt": finding.doubt,
        "confirmed": finding.confirmed,
        "flaky": finding.flaky,
        "caveat": finding.caveat,
        "expected": finding.expected,
        "example": summary.position(finding.example),
        "nearest_pass": finding.nearest
        and {"cell": summary.position(finding.nearest), "change": finding.change},
        "explanation": explanation
        and {name: getattr(explanation, name) for name in ("cause", "summary", "remedy", "source")},
        "cells": [summary.position(cell) for cell in finding.places],
    }
