"""`torch_matrix.run`."""

from collections.abc import Iterable

from torch_matrix.api.arguments import (
    Axes,
    Isolation,
    Paths,
    PathText,
    Values,
    as_flags,
    as_list,
    as_path,
    is_fresh,
)
from torch_matrix.api.baseline import Baseline
from torch_matrix.api.results import Results
from torch_matrix.plan.missing_programs import check_programs
from torch_matrix.runs.steps import CELL_STEPS, Step
from torch_matrix.search.confirm import confirm_findings
from torch_matrix.search.timed_run import time_cells
from torch_matrix.search.timer import check_can_time
from torch_matrix.starter import spec_for
from torch_matrix.store.folder import PAGE
from torch_matrix.trials.options import Options, Progress
from torch_matrix.workspace import Workspace


def run(
    file: PathText | None = None,
    *,
    command: Values = None,
    torch: Values = None,
    cuda: Values = None,
    python: Values = None,
    backend: Values = None,
    vary: Axes = None,
    with_: Values = None,
    requirements: Paths = None,
    install: str = "",
    timeout: str | float = "",
    steps: int | None = None,
    cuda_on_cpu: bool = False,
    out: PathText | None = None,
    gpu: str = "all",
    env: str | Iterable[str] | None = None,
    case: str | Iterable[str] | None = None,
    jobs: int | None = None,
    repeat: int | None = None,
    shard: str = "",
    rerun: bool = False,
    reuse: bool = False,
    isolation: Isolation = "auto",
    share_gpu: int = 1,
    time: bool = False,
    artifacts: str | Iterable[str] | None = None,
    against: Paths = None,
    progress: Progress | None = None,
) -> Results:
    """Build the environments of a matrix file, run its cases in them, and return the results.

    The keywords are the flags of `matrix run`; `command` is what follows its `--`, and `with_` is
    `--with`. A cell that fails raises nothing: look at `Results.cells` or `Results.exit_status`.
    With `against`, an earlier run, see `Results.verdict`.
    `progress` is told of builds and cells as they end.
    """
    fresh, kept = is_fresh(isolation), tuple(as_list(artifacts))
    options = Options(jobs, repeat, rerun, fresh, share_gpu, reuse=reuse, artifacts=kept)
    flags = as_flags(
        command,
        with_,
        requirements,
        install,
        timeout,
        torch,
        cuda,
        python,
        backend,
        vary,
        steps=steps,
        cuda_on_cpu=cuda_on_cpu,
    )
    spec = spec_for(as_path(file), flags, progress=progress)
    with Workspace(spec, as_path(out), progress) as workspace:
        stages: list[Step] = [
            *CELL_STEPS,
            lambda run: confirm_findings(workspace, options, run.tally),
        ]
        baseline = Baseline(paths, workspace.out) if (paths := as_list(against)) else None
        if baseline:  # Its repeats decide the exit status, so they come before the others.
            wanted = baseline.repeats_needed
            stages.insert(-1, lambda run: confirm_findings(workspace, options, run.tally, wanted))
        if time:
            check_can_time(workspace)
            stages.append(lambda run: time_cells(workspace, options, run.tally))
        plan = workspace.plan(gpu, as_list(env), as_list(case), shard)
        check_programs(plan.cells)
        if baseline:
            if gpu == "all" and not any(host.gpus for host in workspace.hosts):
                baseline.check_no_gpu_ran()
            baseline.check(plan)
        table, tally = workspace.run(plan, options, stages)
        if baseline:
            return baseline.judge(table, plan, tally, workspace.out / PAGE)
    return Results(table, tally, workspace.out / PAGE)
