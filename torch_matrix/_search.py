"""`torch_matrix.diff` and `torch_matrix.bisect`."""

import os
from collections.abc import Iterable
from pathlib import Path

from runner.errors import InputError
from runner.execute.options import Options, Progress
from runner.search import bisect_result, diff_result
from runner.search.bisect import Bisect
from runner.search.diff import run_diff
from runner.search.releases import Releases
from runner.search.subjects import choose_cases, subjects_of
from runner.search.trials import Trials
from runner.search.twin import current_interpreter, twin_backend
from runner.spec.environment_file import is_environment_file
from runner.spec.flags import spec_for
from runner.util.files import write_atomically
from runner.util.text import counted
from runner.workspace import Workspace
from torch_matrix._arguments import (
    Axes,
    Isolation,
    PathText,
    Values,
    as_flags,
    as_list,
    as_path,
    is_fresh,
)


def diff(
    *environments: str,
    command: Values = None,
    torch: Values = None,
    cuda: Values = None,
    backend: Values = None,
    vary: Axes = None,
    with_: Values = None,
    install: str = "",
    timeout: str | float = "",
    file: PathText | None = None,
    out: PathText | None = None,
    gpu: str = "all",
    case: PathText | Iterable[PathText] | None = None,
    python: PathText = "",
    repeat: int = 8,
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
    versions = os.fspath(python) if torch else ""
    flags = as_flags(command, with_, install, timeout, torch, cuda, versions, backend, vary)
    spec = spec_for(as_path(file), flags, needs_environments=False)
    with Workspace(spec, as_path(out), progress) as workspace:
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
        backends = {a.backend, b.backend if b else twin_backend(workspace)}
        subjects = subjects_of(workspace, cases, backends, gpu)
        result = diff_result.of(run_diff(Trials(workspace, "diff"), a, b, subjects, repeat))
        write_atomically(workspace.store("diff").folder / "diff.json", result.to_json() + "\n")
    return result


def bisect(
    case: PathText = "",
    *,
    good: str,
    bad: str,
    command: Values = None,
    test: str = "",
    env: str = "",
    with_: Values = None,
    install: str = "",
    timeout: str | float = "",
    backend: str = "",
    gpu: str = "all",
    cuda: str = "",
    python: str = "",
    file: PathText | None = None,
    out: PathText | None = None,
    repeat: int | None = None,
    rerun: bool = False,
    isolation: Isolation = "auto",
    progress: Progress | None = None,
) -> bisect_result.BisectResult:
    """Find the torch release that broke a case, or fixed it.

    `case` is a script, a case's folder or a case's name; `command` can stand in for it. The
    keywords are the flags of `matrix bisect`.
    """
    name = os.fspath(case)
    options = Options(repeat=repeat, rerun=rerun, fresh=is_fresh(isolation))
    flags = as_flags(command, with_, install, timeout)
    if bool(name) == bool(flags.command):
        raise InputError("a bisect takes one case", "Name it, or end the line with `-- COMMAND`.")
    spec = spec_for(as_path(file), flags, needs_environments=False)
    with Workspace(spec, as_path(out), progress) as workspace:
        cases = choose_cases(workspace, [name] if name else [])
        if len(names := dict.fromkeys(one.name for one, _ in cases)) > 1:
            remedy = f"Name one: {', '.join(names)}."
            raise InputError(f"{name!r} matches {len(names)} cases", remedy)
        releases = Releases.parse(workspace, good, bad, backend, cuda, python, env)
        subjects = subjects_of(workspace, cases, {releases.backend}, gpu)
        found = Bisect(workspace, releases.environment, options, test).run(releases.names, subjects)
    again = bisect_result.command_to_repeat(found, name, releases, as_path(file), options)
    return bisect_result.of(found, again)
