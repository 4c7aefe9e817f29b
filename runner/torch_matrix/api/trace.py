"""`torch_matrix.trace`."""

import os
import re
from pathlib import Path

from torch_matrix.api.arguments import Axes, Paths, PathText, Values, as_flags
from torch_matrix.api.opening import check_can_watch, open_search
from torch_matrix.errors import InputError
from torch_matrix.model.environment import Environment
from torch_matrix.report.traces import FOLDER
from torch_matrix.search.subjects import CUDA_ON_CPU_NOTE, choose_cases, subjects_of
from torch_matrix.search.trace.files import write_files
from torch_matrix.search.trace.opening import open_sides
from torch_matrix.search.trace.result import TraceResult
from torch_matrix.search.trace.trace import Trace
from torch_matrix.search.twin import current_interpreter
from torch_matrix.store.writer import ignore_in_git
from torch_matrix.trials.options import Progress
from torch_matrix.util.text import counted
from torch_matrix.workspace import Workspace


def trace(
    *environments: str,
    case: PathText = "",
    command: Values = None,
    time: bool = False,
    torch: Values = None,
    cuda: Values = None,
    python: PathText = "",
    backend: Values = None,
    vary: Axes = None,
    with_: Values = None,
    requirements: Paths = None,
    install: str = "",
    timeout: str | float = "",
    steps: int | None = None,
    cuda_on_cpu: bool = False,
    file: PathText | None = None,
    out: PathText | None = None,
    gpu: str = "all",
    progress: Progress | None = None,
) -> TraceResult:
    """Find the call that goes wrong in one environment, or that differs between two.

    Name environments of the matrix file, give `torch` and other axes that make one or two, or do
    neither to trace in `python`. The keywords are the flags of `matrix trace`.
    """
    axes = torch, cuda, python, backend, vary
    flags = as_flags(command, with_, requirements, install, timeout, *axes, steps, cuda_on_cpu)
    with open_search(flags, file, out, progress, bool(environments)) as workspace:
        check_can_watch(workspace, "a trace")
        if torch and not environments:
            environments = tuple(env.name for env in workspace.expansion.environments)
        envs = _environments(workspace, environments, os.fspath(python), time)
        cases = choose_cases(workspace, [os.fspath(case)] if case else [])
        if len(names := dict.fromkeys(one.name for one, _ in cases)) > 1:
            remedy = f"Name one with --case: {', '.join(list(names)[:10])}."
            raise InputError(f"a trace takes one case, not {len(names)}", remedy)
        subjects = subjects_of(workspace, cases, {env.backend for env in envs}, gpu)
        with open_sides(workspace, envs, subjects) as sides:
            traced = Trace(sides, workspace.progress).run(time)
        if sides[0].cell.cuda_on_cpu:
            traced.result.notes.append(CUDA_ON_CPU_NOTE)
        stacks = {side.name: side.plain.stack for side in sides}
        name = re.sub(r"[^\w=,-]+", "-", sides[0].cell.label)[:100]
        ignore_in_git(workspace.out / FOLDER)
        folder = workspace.out / FOLDER / name
        if folder.is_relative_to(Path.cwd()):
            folder = folder.relative_to(Path.cwd())
        write_files(traced.result, traced.reproducer, stacks, folder)
        workspace.refresh_page()
    return traced.result


def _environments(
    workspace: Workspace, names: tuple[str, ...], python: str, time: bool
) -> list[Environment]:
    if len(names) > 2:
        message = f"a trace takes one or two environments, not {len(names)}"
        raise InputError(message, f"Name one or two: {', '.join(names[:10])}.")
    if time and len(names) != 2:
        message = f"--time compares two environments, and there is {counted(len(names), 'name')}"
        raise InputError(message, "Name two.")
    if not names:
        return [workspace.with_file_options(current_interpreter(python))]
    envs = list(map(workspace.environment, names))
    if len(envs) == 2 and envs[0] is envs[1]:
        raise InputError(f"both sides are {envs[0].name}", "Name it once, or name two.")
    return envs
