"""Results as tables and pages. Importing this package imports none of the formats."""

import importlib

from torch_matrix.errors import InputError
from torch_matrix.model.result import Run

#: Each format, and the module whose `render(summary)` writes it.
FORMATS = {
    "json": "document",
    "md": "markdown",
    "html": "html",
    "csv": "flat",
    "junit": "junit",
    "svg": "support.picture",
    "badge": "support.badge",
}


def render(run: Run, format: str, against: Run | None = None) -> str:
    """Return the run in one of FORMATS, without home folders and user names.

    With `against`, the report also says what broke and what was fixed since that run.
    """
    if format not in FORMATS:
        raise InputError(f"there is no format {format!r}", f"Choose from {', '.join(FORMATS)}.")
    from torch_matrix.report.summary import summarize_for_publishing

    summary = summarize_for_publishing(run, against, with_logs=format in ("html", "junit"))
    text: str = importlib.import_module(f"{__name__}.{FORMATS[format]}").render(summary)
    return text
