"""`torch_matrix.diff` and `torch_matrix.bisect`."""

import os
from collections.abc import Iterable
from pathlib import Path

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
from torch_matrix.api.opening import open_search
from torch_matrix.errors import InputError
from torch_matrix.search.bisect import result as bisect_result
from torch_matrix.search.bisect.bisect import BisectFlags, command_to_repeat, run_bisect
from torch_matrix.search.bisect.releases import Where
from torch_matrix.search.diff import result as diff_result
from torch_matrix.search.diff.diff import run_diff
from torch_matrix.search.subjects import choose_cases, subjects_of
from torch_matrix.search.timer import check_can_time
from torch_matrix.search.trials import Trials
from torch_matrix.search.twin import current_interpreter
from torch_matrix.spec.declared.formats import is_environment_file
from torch_matrix.trials.options import Options, Progress
from torch_matrix.util.files import write_atomically
from torch_matrix.util.text import counted


def diff(
    *environments: str,
    command: Values = None,
    torch: Values = None,
    cuda: Values = None,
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
    case: PathText | Iterable[PathText] | None = None,
    python: PathText = "",
    repeat: int = 8,
    time: bool = False,
    progress: Progress | None = None,
) -> diff_result.DiffResult:
    """Run cases in two environments, and find what makes them end differently.

    Name two environments of the matrix file, give `torch` and other axes that make two, or do
    neither to compare `python` with its twin in a container. A file such as a Dockerfile stands
    for its environment, and alone is compared with `python`. The keywords are the flags of
    `matrix diff`.
    """
    is_one_file = len(environments) == 1 and is_environment_file(Path(environments[0]))
    if len(environments) not in (0, 2) and not is_one_file:
        raise InputError(
            f"a diff takes two environments, not {len(environments)}",
            "Name two, or none to compare your Python with its twin in Docker.",
        )
    if len(environments) == 2 and python and not torch:
        raise InputError("--python is for a diff that names no environments", "Leave one out.")
    Options(repeat=repeat)  # Refuses a number that is out of range.
    axes = torch, cuda, python, backend, vary
    flags = as_flags(command, with_, requirements, install, timeout, *axes, steps, cuda_on_cpu)
    with open_search(flags, file, out, progress, len(environments) == 2) as workspace:
        if torch and not environments:
            environments = tuple(env.name for env in workspace.expansion.environments)
            if len(environments) != 2:
                message = f"the flags give {counted(len(environments), 'environment')}, not two"
                raise InputError(message, f"Name two: {', '.join(environments[:10])}.")
        if len(environments) == 2:
            a, b = map(workspace.environment, environments)
            if a is b:
                raise InputError(f"both sides are {a.name}", "Name two environments.")
        else:
            a, b = workspace.with_file_options(current_interpreter(os.fspath(python))), None
            if is_one_file:
                b = workspace.environment(environments[0])
        cases = choose_cases(workspace, as_list(case))
        backends = {a.backend, b.backend if b else workspace.spec.container_backend}
        subjects = subjects_of(workspace, cases, backends, gpu)
        if time:
            check_can_time(workspace)
        found = run_diff(Trials(workspace, "diff"), a, b, subjects, repeat, time)
        given = workspace.spec.arguments
        names = environments if len(environments) == 2 else ("ENV_A", "ENV_B")
        found.trace_words = [*names, *(["-f", os.fspath(file)] if file else []), *given]
        result = diff_result.of(found)
        write_atomically(workspace.store("diff").folder / "diff.json", result.to_json() + "\n")
    return result


def bisect(
    case: PathText = "",
    *,
    good: str,
    bad: str,
    command: Values = None,
    package: str = "",
    git: bool = False,
    date: bool = False,
    test: str = "",
    value: str = "",
    slower: float | None = None,
    torch: str = "",
    env: str = "",
    with_: Values = None,
    requirements: Paths = None,
    install: str = "",
    timeout: str | float = "",
    steps: int | None = None,
    cuda_on_cpu: bool = False,
    backend: str = "",
    gpu: str = "all",
    cuda: str = "",
    python: str = "",
    file: PathText | None = None,
    out: PathText | None = None,
    repeat: int | None = None,
    rerun: bool = False,
    reuse: bool = False,
    isolation: Isolation = "auto",
    progress: Progress | None = None,
) -> bisect_result.BisectResult:
    """Find the release, the commit or the day that changed how a case ends, a number or its time.

    `case` is a script, a case's folder or a case's name; `command` can stand in for it. The
    keywords are the flags of `matrix bisect`.
    """
    name = os.fspath(case)
    options = Options(repeat=repeat, rerun=rerun, reuse=reuse, fresh=is_fresh(isolation))
    flags = as_flags(
        command, with_, requirements, install, timeout, steps=steps, cuda_on_cpu=cuda_on_cpu
    )
    if bool(name) == bool(flags.command):
        raise InputError("a bisect takes one case", "Name it, or end the line with `-- COMMAND`.")
    where = Where(env, torch, backend, cuda, python)
    question = BisectFlags(name, good, bad, where, gpu, package, git, date, test, value, slower)
    has_environment = bool(torch or env or question.moves_torch)
    with open_search(
        flags, file, out, progress, has_environment, backend, with_project=not question.moves_torch
    ) as workspace:
        trials = Trials(workspace, "bisect", options)
        found = run_bisect(trials, question)
    again = command_to_repeat(workspace, question, options, found, as_path(file))
    return bisect_result.of(found, trials, again)
