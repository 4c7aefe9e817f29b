"""Results as tables and pages. Importing this package imports none of the formats."""

import importlib
import os
from pathlib import Path
from typing import TYPE_CHECKING

from runner.errors import InputError
from runner.model.result import Run

if TYPE_CHECKING:
    import pandas

#: Each format, and the module whose `render(summary)` writes it.
FORMATS = {"json": "document", "md": "markdown", "html": "html", "csv": "flat", "junit": "junit"}


def render(run: Run, format: str, against: Run | None = None) -> str:
    """Return the run in one of FORMATS, without home folders and user names.

    With `against`, the report also says what broke and what was fixed since that run.
    """
    if format not in FORMATS:
        raise InputError(f"there is no format {format!r}", f"Choose from {', '.join(FORMATS)}.")
    from runner.report.summary import summarize_for_publishing

    summary = summarize_for_publishing(run, against, with_logs=format in ("html", "junit"))
    text: str = importlib.import_module(f"{__name__}.{FORMATS[format]}").render(summary)
    return text


def dataframe(*folders: str | os.PathLike[str]) -> "pandas.DataFrame":
    """Return one row for each cell of the run folders or JSON reports, merged.

    Each parameter is a column `param.NAME`, each number that a case recorded a column
    `value.NAME`, and each package that is an axis a column `package.NAME`. Nothing is scrubbed.
    """
    from runner.report.flat import as_dataframe
    from runner.report.sources import read_merged

    return as_dataframe(read_merged([Path(folder) for folder in folders]).cells)
