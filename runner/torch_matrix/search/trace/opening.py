"""Runs a case as it is, and opens the sides of its trace."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from torch_matrix.errors import MatrixError
from torch_matrix.model.cell import Cell, Tracing
from torch_matrix.model.environment import Environment
from torch_matrix.model.result import FAILING, MEASURED
from torch_matrix.runs.updates import update_environments
from torch_matrix.search.subjects import Subject
from torch_matrix.search.trace.reach import FIRST_STEPS, LEAST_STEPS
from torch_matrix.search.trace.side import TracedSide
from torch_matrix.trials.attempt import Outcome
from torch_matrix.trials.options import Options
from torch_matrix.util.text import one_line
from torch_matrix.util.versions import release
from torch_matrix.workspace import Workspace


@contextmanager
def open_sides(
    workspace: Workspace, envs: list[Environment], subjects: list[Subject]
) -> Iterator[list[TracedSide]]:
    """Yield a side for each environment, for the one of the subjects that is worth tracing."""
    update_environments(envs, workspace.hosts, workspace.progress)
    cells, plain = _first_of_interest(workspace, envs, subjects)
    with workspace.cell_runners(cells) as runners, ExitStack() as stack:
        names = _names(envs, plain)
        sides = [TracedSide(*of) for of in zip(names, cells, plain, runners, strict=True)]
        for side in sides:
            stack.callback(side.end_replays)
        yield sides


def _names(envs: list[Environment], plain: list[Outcome]) -> list[str]:
    """Return the environments' names, or their releases where those are all that the names say."""
    releases = [release(outcome.stack.get("torch", "")) for outcome in plain]
    pairs = zip(envs, releases, strict=True)
    if len(set(releases)) == len(envs) and all(
        env.name.startswith(f"torch{v}-") for env, v in pairs
    ):
        return [f"torch {version}" for version in releases]
    return [env.name for env in envs]


def _first_of_interest(
    workspace: Workspace, envs: list[Environment], subjects: list[Subject]
) -> tuple[list[Cell], list[Outcome]]:
    """Run the case's first steps, on the GPUs first, until they fail. Else take the first."""
    ran = []
    has_choices = len({subject.cell(envs[0]).label for subject in subjects}) > 1
    steps = LEAST_STEPS if has_choices else FIRST_STEPS
    for subject in sorted(subjects, key=lambda subject: not subject.column.is_gpu):
        cells = [subject.cell(env) for env in envs]
        own = cells[0].case.file.steps
        case = cells[0].case.with_options(own if own and has_choices else min(steps, own or steps))
        only_counts = Tracing(json.dumps({"mode": "plain"}), lambda _: "null", case.timeout, {})
        short = [replace(cell, case=case, tracing=only_counts) for cell in cells]
        ran.append((cells, workspace.attempt(short, Options(jobs=1, repeat=1))))
        statuses = {outcome.status for outcome in ran[-1][1]}
        if statuses <= MEASURED and statuses & FAILING:
            return ran[-1]
    for cells, outcomes in ran:
        if all(outcome.status in MEASURED for outcome in outcomes):
            return cells, outcomes
    cell, outcome = next(one for one in zip(*ran[0], strict=True) if one[1].status not in MEASURED)
    why = f"{outcome.status}: {one_line(cell.redactor(outcome.message))}"
    raise MatrixError(f"{cell.label} does not run in {cell.env.name} ({why})")
