"""`matrix report`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from torch_matrix.cli import options as shared
from torch_matrix.errors import InputError


def report(
    runs: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="Run folders or JSON reports to merge.")
    ],
    format: Annotated[
        str | None,
        typer.Option(
            metavar="json|md|html|csv|junit",
            help="Default: by the suffix of --output, else a table for the terminal.",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Default: standard output."),
    ] = None,
    against: Annotated[
        list[Path] | None,
        typer.Option(
            metavar="EARLIER",
            help="An earlier run: show what is newly broken or fixed. Repeat it to merge several.",
        ),
    ] = None,
    verbose: shared.Verbose = False,
) -> None:
    """Show, merge, compare or export the results of runs."""
    from torch_matrix.project.own_output import REPORT_SUFFIXES
    from torch_matrix.report import render
    from torch_matrix.report.sources import read_compared

    if output and output.is_dir():
        raise InputError(f"{output} is a folder", "Give --output the name of a file.")
    if output and format is None:
        format = REPORT_SUFFIXES.get(output.suffix.lower())
        if format is None:
            raise InputError(
                f"the name {output} does not tell the format",
                f"Add --format, or end the name in one of {', '.join(REPORT_SUFFIXES)}.",
            )
    run, earlier = read_compared(runs, against or ())
    if format is None:
        from rich.console import Console

        from torch_matrix.report.terminal import print_run

        print_run(run, Console(), earlier)
        return
    _write(render(run, format, earlier), output)
    from torch_matrix.util.text import one_line

    for warning in run.warnings:
        print(f"matrix: warning: {one_line(warning)}", file=sys.stderr)


def _write(text: str, output: Path | None) -> None:
    from torch_matrix.util.files import write_atomically

    if output is None:
        sys.stdout.buffer.write(text.encode(errors="replace"))
        sys.stdout.buffer.flush()
        return
    try:
        if output.is_symlink() or (output.exists() and not output.is_file()):  # /dev/stdout
            output.write_bytes(text.encode(errors="replace"))
        else:
            write_atomically(output, text)
    except OSError as error:
        raise InputError(
            f"cannot write {output}: {error.strerror}", "Choose another --output."
        ) from None
