"""Reads the answers of `matrix trace` from a results folder, for the pages that show them."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from torch_matrix.report.plot import draw_curves
from torch_matrix.report.scrub import Scrubber

#: Within the results folder; it has a folder for each case, which holds its answer.
FOLDER, ANSWER = "trace", "trace.json"


def traces_in(results_folder: Path) -> list[dict[str, Any]]:
    """Return each readable answer."""
    found = []
    for path in sorted((results_folder / FOLDER).glob(f"*/{ANSWER}")):
        with suppress(OSError, ValueError, KeyError, TypeError):
            found.append(read_trace(path.parent))
    return found


def read_trace(folder: Path) -> dict[str, Any]:
    """Return an answer, fit for publishing, with the reproducer's `script` and a `plot`."""
    answer = json.loads((folder / ANSWER).read_text(encoding="utf-8"))
    script = folder / Path(answer["reproducer"] or "none").name
    answer["script"] = script.read_text(encoding="utf-8") if script.is_file() else ""
    shown: dict[str, Any] = Scrubber().data(answer)
    curves = {name: points for name, points in shown["losses"].items() if points}
    plot = draw_curves(f"Losses of {shown['case']}", curves, "step") if curves else ""
    return shown | {"plot": plot}
