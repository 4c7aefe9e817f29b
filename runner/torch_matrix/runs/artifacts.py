"""Says where the files that cells wrote are kept, and which were dropped."""

import os
from collections.abc import Collection
from pathlib import Path

from torch_matrix.agent.protocol import MOST_KEPT_BYTES, MOST_KEPT_FILES
from torch_matrix.model.result import Result
from torch_matrix.store.folder import ARTIFACTS
from torch_matrix.util.files import show_size
from torch_matrix.util.text import counted, one_line

_MOST_CELLS, _MOST_NAMES = 10, 3


def describe_files(results: Collection[Result]) -> list[str]:
    """Return lines that say where the cells' files are kept, and which were dropped."""
    keeping = [result for result in results if result.artifacts and result.folder]
    dropping = [result for result in results if result.dropped_files]
    lines = []
    if keeping:
        top = Path(os.path.relpath(keeping[0].folder or ""), ARTIFACTS)
        lines.append(f"What the cells wrote is kept in {top}:")
        for result in keeping[:_MOST_CELLS]:
            names = [path.split("/", 2)[2] for path in result.artifacts]
            lines.append(f"  {top / result.key}: {_some(names)} ({_cell(result)})")
        lines += _more_cells(keeping, "artifacts")
    if dropping:
        lines.append(
            f"Dropped, past {show_size(MOST_KEPT_BYTES)} or {MOST_KEPT_FILES:,} files for a cell "
            "(--artifacts GLOB keeps any size):"
        )
        lines += [f"  {_some(r.dropped_files)} ({_cell(r)})" for r in dropping[:_MOST_CELLS]]
        lines += _more_cells(dropping, "dropped_files")
    return lines


def _cell(result: Result) -> str:
    return one_line(f"{result.label} in {result.env} on {result.gpu}", 120)


def _some(names: Collection[str]) -> str:
    shown = [one_line(name, 120) for name in list(names)[:_MOST_NAMES]]
    return ", ".join(shown) + (", ..." if len(names) > _MOST_NAMES else "")


def _more_cells(results: Collection[Result], field: str) -> list[str]:
    more = len(results) - _MOST_CELLS
    return (
        [f"  and {counted(more, 'more cell')}: see `{field}` in results.jsonl"] if more > 0 else []
    )
