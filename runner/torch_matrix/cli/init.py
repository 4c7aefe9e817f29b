"""`matrix init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

import torch_matrix
from torch_matrix.cli import options as shared
from torch_matrix.cli.plan import plan_lines
from torch_matrix.cli.trailing import trailing_command
from torch_matrix.errors import CancelledError


def init(
    context: typer.Context,
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to write.")] = Path(),
    backend: shared.Backends = "",
    steps: Annotated[
        int | None, typer.Option(metavar="N", help="End a training after N steps.  [default: 3]")
    ] = None,
    torch: Annotated[str, typer.Option(metavar="V", help="Search with this release only.")] = "",
    python: Annotated[str, typer.Option(metavar="V", help="Search with this Python only.")] = "",
    with_: shared.With = None,
    timeout: Annotated[str, typer.Option(metavar="TIME", help="For each try.  [default: 5m]")] = "",
    budget: Annotated[
        str, typer.Option(metavar="TIME", help="For the whole search.  [default: 20m]")
    ] = "",
    gpu: shared.Gpus = "all",
    as_json: shared.Json = False,
    verbose: shared.Verbose = False,
) -> None:
    """Write a matrix.yaml that fits the project in a folder. An empty folder gets a demo.

    With `-- COMMAND`, search for an environment in which that runs, and write it with its pins.
    """
    from torch_matrix.cli.progress import showing_progress

    command = trailing_command(context)
    has_options = steps is not None or torch or python or with_ or timeout or budget or as_json
    if not command and not has_options and gpu == "all":
        return _write_starter(folder, backend)
    try:
        with showing_progress() as progress:
            result = torch_matrix.init(
                folder,
                command=command,
                backend=backend,
                steps=steps,
                torch=torch,
                python=python,
                with_=with_,
                timeout=timeout,
                budget=budget,
                gpu=gpu,
                progress=progress,
            )
    except KeyboardInterrupt:
        raise CancelledError from None
    print(result.to_json() if as_json else result)
    raise typer.Exit(result.exit_status)


def _write_starter(folder: Path, backend: str) -> None:
    from torch_matrix.api.starter import write_starter
    from torch_matrix.cli.progress import showing_progress
    from torch_matrix.util.text import plain

    with showing_progress() as progress:
        written = write_starter(folder, backend, progress)
    lines = [*written.notes, *(f"Wrote {path}" for path in written.files)]
    file = "" if folder == Path() else f" -f {shlex.quote(str(written.files[0]))}"
    if written.plan:
        lines += ["", *plan_lines(written.plan), ""]
    command = " -- COMMAND" if written.plan and not written.plan["cells"] else ""
    print(plain("\n".join([*lines, f"Next: matrix run{file}{command}"])))
