"""`matrix run`."""

import sys
from typing import Annotated

import typer

import torch_matrix
from torch_matrix.cli import options as shared
from torch_matrix.cli.matrix_flags import MatrixFlags, with_matrix_flags
from torch_matrix.cli.trailing import trailing_command


@with_matrix_flags
def run(
    context: typer.Context,
    flags: MatrixFlags,
    file: shared.OptionalFile = None,
    out: shared.Out = None,
    gpu: shared.Gpus = "all",
    env: shared.Envs = None,
    case: shared.Cases = None,
    jobs: Annotated[
        int | None, typer.Option("--jobs", "-j", min=1, max=512, help="Cells at once on a host.")
    ] = None,
    repeat: Annotated[
        int | None, typer.Option(min=1, max=1000, help="Run each cell this often.")
    ] = None,
    shard: shared.Shard = "",
    rerun: shared.Rerun = False,
    reuse: shared.Reuse = False,
    isolation: shared.Isolation = shared.Process.AUTO,
    share_gpu: Annotated[
        int, typer.Option(min=1, max=64, metavar="N", help="Cells at once on each GPU.")
    ] = 1,
    time: Annotated[
        bool, typer.Option("--time", help="Then compare the environments' time and peak memory.")
    ] = False,
    artifacts: Annotated[
        list[str] | None,
        typer.Option(metavar="GLOB", help="Keep these written files at any size. May be repeated."),
    ] = None,
    against: Annotated[
        list[str] | None,
        typer.Option(
            metavar="BASE", help="An earlier run or its JSON: fail only for what is newly broken."
        ),
    ] = None,
    as_json: shared.Json = False,
    verbose: shared.Verbose = False,
) -> None:
    """Build the environments, run the cases in them and print the table.

    No file is needed for: matrix run -- pytest tests
    """
    from torch_matrix.cli.progress import showing_progress

    try:
        with showing_progress(table_to=None if as_json else sys.stdout) as progress:
            results = torch_matrix.run(
                file,
                command=trailing_command(context),
                **flags,
                out=out,
                gpu=gpu,
                env=env,
                case=case,
                jobs=jobs,
                repeat=repeat,
                shard=shard,
                rerun=rerun,
                reuse=reuse,
                isolation=isolation.value,
                share_gpu=share_gpu,
                time=time,
                artifacts=artifacts,
                against=against,
                progress=progress,
            )
    except KeyboardInterrupt:
        print("Interrupted. Finished cells are kept; run again to resume.", file=sys.stderr)
        raise typer.Exit(130) from None
    if as_json:
        print(results.report("json"), end="")
    elif results.cells:
        results.show(tables=not progress.has_shown(results.cells))
    ending = ["", *results.file_notes, f"{results.summary} Report: {results.page}"]
    if results.verdict:  # The log of a CI job is read from its end.
        ending.append(results.verdict.headline)
    print("\n".join(ending), file=sys.stderr if as_json else sys.stdout)
    raise typer.Exit(results.exit_status)
