"""Finds cells' logs, and chooses the ends that a report has room for."""

from collections import Counter
from pathlib import Path

from torch_matrix.analysis.endings import signature_of
from torch_matrix.model.result import Result

TAIL_LINES = 40
TAIL_CHARACTERS = 4_000
MAX_LOGS = 2_000


def log_path(cell: Result) -> Path | None:
    """Return where a cell's log is, from the current folder if it lies within it."""
    if not cell.log or cell.folder is None:
        return None
    path = cell.folder / cell.log
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def log_tails(cells: list[Result]) -> dict[int, str]:
    """Return log ends by cell position. Each kind of failure gets one before any gets two."""
    seen: Counter[tuple[str, str]] = Counter()
    queue = []
    for index, cell in enumerate(cells):
        if cell.log:
            kind = cell.case, signature_of(cell)
            seen[kind] += 1
            queue.append((cell.status in ("pass", "skipped"), seen[kind], index))
    tails = {index: _tail(cells[index]) for *_, index in sorted(queue)[:MAX_LOGS]}
    return {index: tail for index, tail in tails.items() if tail}


def _tail(cell: Result) -> str:
    try:
        log = cell.read_log().rstrip()
    except (OSError, ValueError):
        return ""
    end = log[-TAIL_CHARACTERS:]
    if len(end) < len(log):
        # Half a path would no longer be recognised as a home folder.
        end = end.partition("\n")[2] or end.partition(" ")[2]
    return "\n".join(end.split("\n")[-TAIL_LINES:])
