"""`torch_matrix.upgrade`."""

import os

from torch_matrix.api.arguments import Paths, PathText, Values, as_flags
from torch_matrix.api.check import find_gpu, parse_driver
from torch_matrix.api.opening import check_can_watch, open_search
from torch_matrix.errors import InputError
from torch_matrix.model.environment import Environment
from torch_matrix.search.subjects import choose_cases
from torch_matrix.search.twin import current_interpreter
from torch_matrix.search.upgrade.result import UpgradeResult
from torch_matrix.search.upgrade.steps import Goal, run_upgrade
from torch_matrix.trials.options import Progress
from torch_matrix.workspace import Workspace


def upgrade(
    *environments: str,
    to: str = "",
    for_gpu: str = "",
    driver: str = "",
    to_python: str = "",
    case: PathText = "",
    command: Values = None,
    torch: Values = None,
    cuda: Values = None,
    python: PathText = "",
    backend: Values = None,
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
) -> UpgradeResult:
    """List all that breaks on the way to another torch, and write a patch for what is mechanical.

    The old side is the environment that is named, the matrix file's only one, that of `torch`, or
    else `python`. The new one is a second environment, or is made for `to` or `for_gpu`. The
    keywords are the flags of `matrix upgrade`.
    """
    axes = torch, cuda, python, backend, None
    flags = as_flags(command, with_, requirements, install, timeout, *axes, steps, cuda_on_cpu)
    with open_search(flags, file, out, progress, bool(environments)) as workspace:
        check_can_watch(workspace, "an upgrade")
        envs = _environments(workspace, environments, "" if torch else os.fspath(python))
        _check_sides(envs, has_goal=bool(to or for_gpu), has_options=bool(to_python or driver))
        cases = choose_cases(workspace, [os.fspath(case)] if case else [])
        if len(cases) > 1:
            labels = ", ".join(one.label(params) for one, params in cases[:10])
            message = f"an upgrade takes one case, not {len(cases)}"
            raise InputError(message, f"Name one with --case: {labels}.")
        goal = Goal(
            env=envs[1] if envs[1:] else None,
            torch=to,
            python=to_python,
            gpu=find_gpu(workspace.catalog, for_gpu) if for_gpu else None,
            driver=driver and parse_driver(driver),
        )
        result = run_upgrade(workspace, envs[0], goal, cases[0], gpu)
        workspace.refresh_page()
    return result


def _environments(workspace: Workspace, names: tuple[str, ...], python: str) -> list[Environment]:
    if names:
        return list(map(workspace.environment, names))
    if python or not workspace.expansion.environments:
        return [workspace.with_file_options(current_interpreter(python))]
    return workspace.expansion.environments


def _check_sides(envs: list[Environment], has_goal: bool, has_options: bool) -> None:
    names = ", ".join(env.name for env in envs[:10])
    if has_goal and len(envs) > 1:
        message = f"--to and --for-gpu start from one environment, not {len(envs)}"
        raise InputError(message, f"Name one: {names}.")
    if not has_goal and len(envs) != 2:
        remedy = "Give --to TORCH or --for-gpu NAME, or name the old environment and the new."
        raise InputError("there is no single stack to move to", remedy)
    if not has_goal and has_options:
        raise InputError("--to-python and --driver need --to or --for-gpu")
    if not has_goal and envs[0] is envs[1]:
        raise InputError(f"both sides are {envs[0].name}", "Name two environments.")
