"""A run as one row for each cell, for CSV and for pandas."""

import csv
import io
from collections.abc import Sequence
from typing import TYPE_CHECKING

from runner.model.result import MEASURED, Result, Scalar, show_scalar
from runner.report.summary import Summary
from runner.util.text import plain

if TYPE_CHECKING:
    import pandas

_FIELDS = (
    "env", "torch", "cuda", "cudnn", "python", "backend", "gpu", "arch", "case", "label", "status",
    "prediction", "expectation", "signature", "message", "seconds", "finished",
)  # fmt: skip


def columns(cells: Sequence[Result]) -> list[str]:
    params = dict.fromkeys(f"param.{name}" for cell in cells for name in cell.params)
    values = dict.fromkeys(f"value.{name}" for cell in cells for name in cell.values)
    packages = dict.fromkeys(f"package.{name}" for cell in cells for name in cell.packages)
    return [*_FIELDS, "measured", *params, *values, *packages]


def rows(cells: Sequence[Result]) -> list[dict[str, Scalar]]:
    return [
        {name: getattr(cell, name) for name in _FIELDS}
        | {"measured": cell.status in MEASURED}
        | {f"param.{name}": value for name, value in cell.params.items()}
        | {f"value.{name}": value for name, value in cell.values.items()}
        | {f"package.{name}": version for name, version in cell.packages.items()}
        for cell in cells
    ]


def render(summary: Summary) -> str:
    cells = summary.run.cells
    names, records = columns(cells), rows(cells)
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


def as_dataframe(cells: list[Result]) -> "pandas.DataFrame":
    import pandas

    table: pandas.DataFrame = pandas.DataFrame(rows(cells), columns=columns(cells))
    return table
