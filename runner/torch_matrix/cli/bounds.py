"""`matrix bounds`."""

from typing import Annotated

import typer

import torch_matrix
from torch_matrix.cli import options as shared
from torch_matrix.cli.trailing import trailing_command


def bounds(
    context: typer.Context,
    torch: Annotated[
        str, typer.Option(metavar="V", help="Keep to this torch, and try the other bounds.")
    ] = "",
    python: Annotated[
        str, typer.Option(metavar="V", help="Keep to this Python, and try the other bounds.")
    ] = "",
    cuda: Annotated[
        str, typer.Option(metavar="V", help="Such as cpu.  [default: each release's default build]")
    ] = "",
    backend: Annotated[
        str, typer.Option(metavar="B", help="[default: docker where an engine answers, else local]")
    ] = "",
    gpu: Annotated[
        str, typer.Option("--gpu", metavar="GPU", help="One GPU to run on, such as 0 or V100.")
    ] = "none",
    file: shared.OptionalFile = None,
    with_: shared.With = None,
    requirements: shared.Requirements = None,
    install: shared.Install = "",
    timeout: shared.Timeout = "",
    out: shared.Out = None,
    as_json: shared.Json = False,
    verbose: shared.Verbose = False,
) -> None:
    """Say whether the project's lower bounds are true: torch, Python and each dependency."""
    from torch_matrix.cli.progress import showing_progress

    with showing_progress() as progress:
        result = torch_matrix.bounds(
            trailing_command(context),
            torch=torch,
            python=python,
            cuda=cuda,
            backend=backend,
            gpu=gpu,
            with_=with_,
            requirements=requirements,
            install=install,
            timeout=timeout,
            file=file,
            out=out,
            progress=progress,
        )
    print(result.to_json() if as_json else result)
    raise typer.Exit(0 if result.ok else 1)
