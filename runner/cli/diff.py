"""`matrix diff`."""

from typing import Annotated

import typer

import torch_matrix
from runner.cli import options as shared
from runner.errors import CancelledError


def diff(
    environments: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[ENV_A ENV_B]",
            help="Two environments of the matrix file.  [default: your Python and its Docker twin]",
        ),
    ] = None,
    file: shared.OptionalFile = None,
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
        str, typer.Option(metavar="PATH", help="The interpreter to twin, in place of `python`.")
    ] = "",
    repeat: Annotated[
        int, typer.Option(min=1, max=1000, help="Runs on each side before a difference counts.")
    ] = 8,
    as_json: shared.Json = False,
    verbose: shared.Verbose = False,
) -> None:
    """Run the cases in two environments, and find what makes them end differently."""
    from runner.cli.progress import showing_progress

    try:
        with showing_progress() as progress:
            result = torch_matrix.diff(
                *environments or (),
                file=file,
                out=out,
                gpu=gpu,
                case=case,
                python=python,
                repeat=repeat,
                progress=progress,
            )
    except KeyboardInterrupt:
        raise CancelledError from None
    print(result.to_json() if as_json else result)
