"""`matrix report`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

import torch_matrix
from torch_matrix.cli import options as shared
from torch_matrix.errors import InputError


def report(
    runs: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="Run folders or JSON reports to merge.")
    ],
    format: Annotated[
        str | None,
        typer.Option(
            metavar="json|md|html|csv|junit|svg|badge",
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
    exit_code: Annotated[
        bool, typer.Option("--exit-code", help="Exit as `matrix run` would with these results.")
    ] = False,
    update: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Put the table of what is supported between the lines <!-- matrix:start --> and "
            "<!-- matrix:end --> of a Markdown file.",
        ),
    ] = None,
    verbose: shared.Verbose = False,
) -> None:
    """Show, merge, compare or export the results of runs."""
    from torch_matrix.project.own_output import REPORT_SUFFIXES
    from torch_matrix.util.text import one_line

    if output and output.is_dir():
        raise InputError(f"{output} is a folder", "Give --output the name of a file.")
    if output and format is None:
        format = REPORT_SUFFIXES.get(output.suffix.lower())
        if format is None:
            raise InputError(
                f"the name {output} does not tell the format",
                f"Add --format, or end the name in one of {', '.join(REPORT_SUFFIXES)}.",
            )
    if output and update and output.resolve() == update.resolve():
        raise InputError(f"--output would replace all of {update}", "Give only --update.")
    results = torch_matrix.load(*runs, against=against)
    if format is not None:
        _write(results.report(format), output)
    if update:
        results.update(update, picture=output if format == "svg" else None)
    if format is None and not update:
        results.show()
    else:
        for warning in results.warnings:
            print(f"matrix: warning: {one_line(warning)}", file=sys.stderr)
    if exit_code:
        raise typer.Exit(results.exit_status)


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
