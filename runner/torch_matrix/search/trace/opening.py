"""Runs a case as it is, and opens the sides of its trace."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from torch_matrix.errors import MatrixError
from torch_matrix.model.environment import Environment
from torch_matrix.model.result import FAILING, MEASURED, Result
from torch_matrix.report.traces import FOLDER
from torch_matrix.search.subjects import Subject
from torch_matrix.search.trace.side import TracedSide
from torch_matrix.search.trials import Trials
from torch_matrix.util.text import one_line
from torch_matrix.util.versions import release
from torch_matrix.workspace import Workspace

#: Where the plain runs are stored. No case's folder has a dot in its name.
RUNS = f"{FOLDER}/plain.runs"


@contextmanager
def open_sides(
    workspace: Workspace, envs: list[Environment], subjects: list[Subject]
) -> Iterator[list[TracedSide]]:
    """Yield a side for each environment, for the one of the subjects that is worth tracing."""
    subject, results = _first_of_interest(Trials(workspace, RUNS), envs, subjects)
    cells = [subject.cell(env) for env in envs]
    with workspace.cell_runners(cells) as runners, ExitStack() as stack:
        sides = [
            TracedSide(*of) for of in zip(_names(results), cells, results, runners, strict=True)
        ]
        for side in sides:
            stack.callback(side.end_replays)
        yield sides


def _names(results: list[Result]) -> list[str]:
    """Return the environments' names, or their releases where those are all that the names say."""
    releases = [release(result.torch) for result in results]
    pairs = zip(results, releases, strict=True)
    if len(set(releases)) == len(results) and all(r.env.startswith(f"torch{v}-") for r, v in pairs):
        return [f"torch {version}" for version in releases]
    return [result.env for result in results]


def _first_of_interest(
    trials: Trials, envs: list[Environment], subjects: list[Subject]
) -> tuple[Subject, list[Result]]:
    """Run the case as it is, on the GPUs first, until it fails somewhere. Else take the first."""
    ran = []
    for subject in sorted(subjects, key=lambda subject: not subject.column.is_gpu):
        results = trials.first([subject.cell(env) for env in envs])
        ran.append((subject, results))
        statuses = {result.status for result in results}
        if statuses <= MEASURED and statuses & FAILING:
            return subject, results
    for subject, results in ran:
        if all(result.status in MEASURED for result in results):
            return subject, results
    result = next(result for result in ran[0][1] if result.status not in MEASURED)
    why = f"{result.status}: {one_line(result.message)}"
    raise MatrixError(f"{result.label} does not run in {result.env} ({why})")
