"""`matrix diff`."""

from pathlib import Path
from typing import Annotated

import typer

import torch_matrix
from torch_matrix.cli import options as shared
from torch_matrix.cli.trailing import trailing_command
from torch_matrix.errors import CancelledError, InputError


def diff(
    context: typer.Context,
    environments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[ENV_A ENV_B]",
            help="Two environments of the matrix file, or files such as a Dockerfile. One file is "
            "compared with your Python.  [default: your Python and its Docker twin]",
        ),
    ] = None,
    file: shared.OptionalFile = None,
    torch: shared.Torches = "",
    cuda: shared.Cudas = "",
    backend: shared.Backends = "",
    vary: shared.Vary = None,
    with_: shared.With = None,
    requirements: shared.Requirements = None,
    install: shared.Install = "",
    timeout: shared.Timeout = "",
    steps: shared.Steps = None,
    cuda_on_cpu: shared.CudaOnCpu = False,
    out: shared.Out = None,
    gpu: shared.Gpus = "all",
    case: Annotated[
        list[str] | None,
        typer.Option(
            "--case",
            metavar="CASE",
            help="A script, a case's folder, or a name or glob of cases. May be repeated.",
        ),
    ] = None,
    python: Annotated[
        str, typer.Option(metavar="PATH", help="The interpreter to twin. With --torch: versions.")
    ] = "",
    repeat: Annotated[
        int, typer.Option(min=1, max=1000, help="Runs on each side before a difference counts.")
    ] = 8,
    time: Annotated[
        bool, typer.Option("--time", help="Time every cell, and not only those that stand out.")
    ] = False,
    as_json: shared.Json = False,
    verbose: shared.Verbose = False,
) -> None:
    """Run the cases in two environments, and find what makes them end differently."""
    from torch_matrix.cli.progress import showing_progress

    command = trailing_command(context)
    if not environments and not torch and _are_environments(command, file):
        environments, command = command, []
    try:
        with showing_progress() as progress:
            result = torch_matrix.diff(
                *environments or (),
                file=file,
                command=command,
                torch=torch,
                cuda=cuda,
                backend=backend,
                vary=vary,
                with_=with_,
                requirements=requirements,
                install=install,
                timeout=timeout,
                steps=steps,
                cuda_on_cpu=cuda_on_cpu,
                out=out,
                gpu=gpu,
                case=case,
                python=python,
                repeat=repeat,
                time=time,
                progress=progress,
            )
    except KeyboardInterrupt:
        raise CancelledError from None
    print(result.to_json() if as_json else result)


def _are_environments(words: list[str], file: Path | None) -> bool:
    """Whether what follows `--` is two environments of the file, and no command."""
    from torch_matrix.workspace import Workspace

    if len(words) != 2:
        return False
    workspace = Workspace(file)
    try:
        return all(map(workspace.environment, words))
    except InputError:
        return False
