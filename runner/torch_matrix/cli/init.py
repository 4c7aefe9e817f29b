"""`matrix init`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from torch_matrix.cli import options as shared
from torch_matrix.cli.plan import plan_lines


def init(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to write.")] = Path(),
    backend: shared.Backends = "",
    verbose: shared.Verbose = False,
) -> None:
    """Write a matrix.yaml that fits the project in a folder. An empty folder gets a demo."""
    _write_starter(folder, backend)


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
