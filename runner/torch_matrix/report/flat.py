"""A run as one row for each cell or each test, for CSV and for pandas."""

import csv
import io
from collections.abc import Sequence
from typing import TYPE_CHECKING

from torch_matrix.analysis.suites import is_expected, shown_tests
from torch_matrix.model.result import FAILING, MEASURED, Result, Run, Scalar, show_scalar
from torch_matrix.report.remarks import pins_of, say_retry
from torch_matrix.report.summary import Summary
from torch_matrix.util.text import plain

if TYPE_CHECKING:
    import pandas

_FIELDS = (
    "env", "torch", "cuda", "cudnn", "python", "backend", "gpu", "arch", "case", "label", "status",
    "prediction", "expectation", "signature", "message", "seconds", "finished",
)  # fmt: skip
#: What a test does not share with its cell.
_OF_THE_WHOLE_CELL = (
    "status", "prediction", "expectation", "signature", "message", "seconds", "location",
    "retries", "retried_tests",
)  # fmt: skip


def columns(cells: Sequence[Result]) -> list[str]:
    params = dict.fromkeys(f"param.{name}" for cell in cells for name in cell.params)
    values = dict.fromkeys(f"value.{name}" for cell in cells for name in cell.values)
    packages = dict.fromkeys(f"package.{name}" for cell in cells for name in cell.packages)
    details = (
        "location",
        "added_pins",
        "retries",
        "retried_tests",
        "steps",
        "stopped",
        "cuda_on_cpu",
    )
    return [*_FIELDS, "measured", *params, *values, *packages, *details]


def rows(run: Run) -> list[dict[str, Scalar]]:
    return [
        {name: getattr(cell, name) for name in _FIELDS}
        | {"measured": cell.status in MEASURED}
        | {f"param.{name}": value for name, value in cell.params.items()}
        | {f"value.{name}": value for name, value in cell.values.items()}
        | {f"package.{name}": version for name, version in cell.packages.items()}
        | {
            "location": cell.location,
            "added_pins": "; ".join(pins_of(run, cell.env)),
            "retries": "; ".join(map(say_retry, cell.retries)),
            "retried_tests": "; ".join(test["id"] for test in cell.tests if "retried" in test),
            "steps": cell.training.steps if cell.training else None,
            "stopped": cell.was_stopped,
            "cuda_on_cpu": cell.cuda_on_cpu,
        }
        for cell in run.cells
    ]


def render(summary: Summary) -> str:
    cells = summary.run.cells
    names, records = columns(cells), rows(summary.run)
    if summary.comparison:
        names.append("change")
        kinds = {id(change.after): change.kind for change in summary.comparison.changes}
        for cell, record in zip(cells, records, strict=True):
            record["change"] = kinds.get(id(cell))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_field, names))
    writer.writerows([_field(record.get(name)) for name in names] for record in records)
    return text.getvalue()


def _field(value: Scalar) -> str:
    if not isinstance(value, str):
        return "" if value is None else show_scalar(value)
    text = plain(value)
    # A spreadsheet would run these as formulas.
    return (
        f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) or text[:1] == "\t" else text
    )


def as_dataframe(run: Run) -> "pandas.DataFrame":
    import pandas

    table: pandas.DataFrame = pandas.DataFrame(rows(run), columns=columns(run.cells))
    return table


def as_dataframe_of_tests(run: Run) -> "pandas.DataFrame":
    """Return a row for each test in each cell, with the columns that say where it ran."""
    import pandas

    shared = [name for name in columns(run.cells) if name not in _OF_THE_WHOLE_CELL]
    records = [
        row
        | {"test": test["id"], "status": test["status"], "message": test["message"]}
        | {"expected": test["status"] in FAILING and is_expected(test, cell)}
        | {"location": test.get("location", ""), "retried": test.get("retried", "")}
        for cell, row in zip(run.cells, rows(run), strict=True)
        for test in shown_tests(cell)
    ]
    names = ["test", "status", "message", "expected", *shared, "location", "retried"]
    table: pandas.DataFrame = pandas.DataFrame(records, columns=names)
    return table
