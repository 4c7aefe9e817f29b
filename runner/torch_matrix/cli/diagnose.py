"""`matrix diagnose`: from a pasted bug report to a verdict, and a matrix that tests it."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

import torch_matrix
from torch_matrix.cli import options as shared


def diagnose(
    file: Annotated[
        str,
        typer.Argument(
            metavar="FILE", help="The report, - for standard input, or a GitHub issue's address."
        ),
    ],
    as_json: shared.Json = False,
    init: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write a matrix.yaml and a case that test the verdict."),
    ] = None,
    verbose: shared.Verbose = False,
) -> None:
    """Read a bug report's environment, and rank the causes of its error."""
    result = torch_matrix.diagnose(file, init=init)
    text = result.to_json() if as_json else str(result)
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "replace").decode(encoding))
    if written := result.matrix_file:
        print(
            f"\nWrote {written}. Next: matrix plan -f {shlex.quote(str(written))}", file=sys.stderr
        )
