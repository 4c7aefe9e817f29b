"""`matrix trace`."""

from typing import Annotated

import typer

import torch_matrix
from torch_matrix.cli import options as shared
from torch_matrix.cli.trailing import trailing_command
from torch_matrix.errors import CancelledError


def trace(
    context: typer.Context,
    environments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[ENV_A [ENV_B]]",
            help="One or two environments of the matrix file, or files such as a Dockerfile.  "
            "[default: your Python]",
        ),
    ] = None,
    case: Annotated[
        str, typer.Option("--case", metavar="CASE", help="A script, a case's folder or its name.")
    ] = "",
    time: Annotated[
        bool, typer.Option("--time", help="Name the calls that got slower or faster.")
    ] = False,
    file: shared.OptionalFile = None,
    torch: shared.Torches = "",
    cuda: shared.Cudas = "",
    python: Annotated[
        str, typer.Option(metavar="PATH", help="The interpreter to use. With --torch: versions.")
    ] = "",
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
    as_json: shared.Json = False,
    verbose: shared.Verbose = False,
) -> None:
    """Find the call that goes wrong, and write a reproducer and a workaround."""
    from torch_matrix.cli.progress import showing_progress

    try:
        with showing_progress() as progress:
            result = torch_matrix.trace(
                *environments or (),
                case=case,
                command=trailing_command(context),
                time=time,
                torch=torch,
                cuda=cuda,
                python=python,
                backend=backend,
                vary=vary,
                with_=with_,
                requirements=requirements,
                install=install,
                timeout=timeout,
                steps=steps,
                cuda_on_cpu=cuda_on_cpu,
                file=file,
                out=out,
                gpu=gpu,
                progress=progress,
            )
    except KeyboardInterrupt:
        raise CancelledError from None
    print(result.to_json() if as_json else result)
