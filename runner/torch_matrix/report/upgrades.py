"""Reads the answer of `matrix upgrade` from a results folder, for the pages that show it."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from torch_matrix.report.plot import draw_curves
from torch_matrix.report.scrub import Scrubber

#: Within the results folder, and within that.
FOLDER, ANSWER, PAGE = "upgrade", "upgrade.json", "upgrade.html"


def upgrade_in(results_folder: Path) -> dict[str, Any] | None:
    """Return the answer, fit for publishing and with a `plot`; None if there is no readable one."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        answer = json.loads((results_folder / FOLDER / ANSWER).read_text(encoding="utf-8"))
        shown: dict[str, Any] = Scrubber().data(answer)
        curves = {name: points for name, points in shown["losses"].items() if points}
        plot = draw_curves(f"Losses of {shown['case']}", curves, "step") if curves else ""
        return shown | {"plot": plot}
    return None
