"""`matrix upgrade`."""

from typing import Annotated

import typer

import torch_matrix
from torch_matrix.cli import options as shared
from torch_matrix.cli.trailing import trailing_command
from torch_matrix.errors import CancelledError


def upgrade(
    context: typer.Context,
    environments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[OLD [NEW]]",
            help="One or two environments of the matrix file, or files such as a Dockerfile.  "
            "[default: the file's only one, or your Python]",
        ),
    ] = None,
    to: Annotated[
        str, typer.Option(metavar="TORCH", help="The release to move to, such as 2.6 or latest.")
    ] = "",
    for_gpu: Annotated[
        str, typer.Option(metavar="NAME", help="Move to the nearest torch with code for this GPU.")
    ] = "",
    driver: Annotated[
        str, typer.Option(metavar="V", help="That GPU's driver.  [default: its own, if it is here]")
    ] = "",
    to_python: Annotated[
        str, typer.Option(metavar="V", help="The new Python.  [default: the nearest that fits]")
    ] = "",
    case: Annotated[
        str, typer.Option("--case", metavar="CASE", help="A script, a case's folder or its name.")
    ] = "",
    file: shared.OptionalFile = None,
    torch: shared.Torches = "",
    cuda: shared.Cudas = "",
    python: Annotated[
        str, typer.Option(metavar="PATH", help="The old interpreter. With --torch: versions.")
    ] = "",
    backend: shared.Backends = "",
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
    """List all that breaks on a newer torch or GPU, and write a patch."""
    from torch_matrix.cli.progress import showing_progress

    try:
        with showing_progress() as progress:
            result = torch_matrix.upgrade(
                *environments or (),
                to=to,
                for_gpu=for_gpu,
                driver=driver,
                to_python=to_python,
                case=case,
                command=trailing_command(context),
                torch=torch,
                cuda=cuda,
                python=python,
                backend=backend,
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
