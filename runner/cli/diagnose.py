"""`matrix diagnose`: from a pasted bug report to a verdict, and a matrix that tests it."""

import json
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

from runner.cli import options as shared
from runner.errors import InputError


def diagnose(
    file: Annotated[str, typer.Argument(metavar="FILE", help="The report; - is standard input.")],
    as_json: shared.Json = False,
    init: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write a matrix.yaml and a case that test the verdict."),
    ] = None,
    verbose: shared.Verbose = False,
) -> None:
    """Read a bug report's environment, and rank the causes of its error."""
    from runner.diagnose.diagnosis import diagnose_text
    from runner.diagnose.experiment import write_experiment
    from runner.diagnose.output import as_data, as_text
    from runner.diagnose.text import MAX_BYTES, decode

    name = "standard input" if file == "-" else file
    diagnosis = diagnose_text(decode(_read(file, MAX_BYTES + 1), name))
    written = write_experiment(diagnosis, init) if init else None
    text = json.dumps(as_data(diagnosis), indent=2) if as_json else as_text(diagnosis)
    encoding = sys.stdout.encoding or "utf-8"
    print(text.encode(encoding, "replace").decode(encoding))
    if written:
        print(
            f"\nWrote {written}. Next: matrix plan -f {shlex.quote(str(written))}", file=sys.stderr
        )


def _read(file: str, most: int) -> bytes:
    if file == "-":
        return sys.stdin.buffer.read(most)
    try:
        with open(file, "rb") as stream:
            return stream.read(most)
    except OSError as error:
        raise InputError(
            f"cannot read {file}: {error.strerror}",
            "Give a text file that holds the report, or - for standard input.",
        ) from None
