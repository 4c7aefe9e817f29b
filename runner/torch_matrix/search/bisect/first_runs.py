"""Runs a bisect's cells for the first time, or reuses their stored results."""

from collections.abc import Mapping, Sequence

from torch_matrix.model.result import Result
from torch_matrix.search.bisect.answer import RunCounts
from torch_matrix.search.bisect.candidates import Candidates
from torch_matrix.search.subjects import Subject
from torch_matrix.trials.options import Options
from torch_matrix.workspace import Workspace


def first_runs(
    workspace: Workspace,
    candidates: Candidates,
    names: Sequence[str],
    subjects: Sequence[Subject],
    options: Options,
    counts: RunCounts,
) -> Mapping[tuple[Subject, str], Result]:
    """Return the result of each subject on each named candidate, and add to `counts`."""
    cells = {(s, name): candidates.cell(s, name) for s in subjects for name in names}
    tally = workspace.run_cells(list(cells.values()), options, candidates.folder)
    counts.ran += tally.ran
    counts.reused += tally.reused
    return {key: tally.results[cell] for key, cell in cells.items()}
