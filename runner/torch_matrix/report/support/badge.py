"""The torch releases that pass, as the JSON of https://shields.io/badges/endpoint-badge."""

import json

from torch_matrix.analysis.groups import grouped
from torch_matrix.analysis.wording import some
from torch_matrix.model.result import MEASURED
from torch_matrix.report.grid import limits_of
from torch_matrix.report.summary import Summary
from torch_matrix.report.support.table import entry_of
from torch_matrix.util.text import one_line
from torch_matrix.util.versions import release, version_key

_MOST_RELEASES = 6


def render(summary: Summary) -> str:
    message, color = _message(summary)
    badge = {"schemaVersion": 1, "label": "torch", "message": one_line(message), "color": color}
    return json.dumps(badge) + "\n"


def _message(summary: Summary) -> tuple[str, str]:
    """Return the words and the colour. A release passes only if all its cells ran and passed."""
    cells = [cell for cell in summary.run.cells if cell.status != "not_run"]
    releases = grouped(cells, lambda cell: release(summary.environments[cell.env].torch))
    looks = {name: entry_of(releases[name]).look for name in sorted(releases, key=version_key)}
    passing = [name for name, look in looks.items() if look in ("pass", "qualified")]
    failing = [name for name, look in looks.items() if look == "fail"]
    if not passing:
        if failing:
            return "failing", "red"
        is_partly = any(cell.status in MEASURED for cell in cells)
        return "partly tested" if is_partly else "not tested", "lightgrey"
    message = " | ".join(filter(None, passing)) or "passing"
    if len(passing) > _MOST_RELEASES:  # A range would speak for releases that were not run.
        message = f"{passing[0]} | {passing[-1]} and {len(passing) - 2} between"
    remarks = limits_of([cell for name in passing for cell in releases[name]])
    untested = [name for name, look in looks.items() if look == "unknown"]
    for names, words in ((failing, "failing"), (untested, "not tested")):
        if names:
            remarks.append(f"{words}: {some([name or 'unknown' for name in names], 2)}")
    return (f"{message} ({'; '.join(remarks)})", "yellow") if remarks else (message, "brightgreen")
