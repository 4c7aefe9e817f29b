"""`torch_matrix.run`."""

from collections.abc import Iterable
from pathlib import Path

from runner.execute.options import Options, Progress
from runner.store.folder import PAGE
from runner.workspace import Workspace
from torch_matrix._arguments import Isolation, PathText, as_list, as_path, is_fresh
from torch_matrix._results import Results


def run(
    file: PathText = "matrix.yaml",
    *,
    out: PathText | None = None,
    gpu: str = "all",
    env: str | Iterable[str] | None = None,
    case: str | Iterable[str] | None = None,
    jobs: int | None = None,
    repeat: int | None = None,
    shard: str = "",
    rerun: bool = False,
    isolation: Isolation = "auto",
    share_gpu: int = 1,
    progress: Progress | None = None,
) -> Results:
    """Build the environments of a matrix file, run its cases in them, and return the results.

    The keywords are the flags of `matrix run`. A cell that fails raises nothing: look at
    `Results.cells` or `Results.exit_status`. `progress` is told of builds and cells as they end.
    """
    options = Options(jobs, repeat, rerun, is_fresh(isolation), share_gpu)
    with Workspace(Path(file), as_path(out), progress) as workspace:
        plan = workspace.plan(gpu, as_list(env), as_list(case), shard)
        table, tally = workspace.run(plan, options)
    return Results(table, tally, workspace.out / PAGE)
