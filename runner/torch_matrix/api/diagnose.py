"""`torch_matrix.diagnose`."""

import os
import sys
from pathlib import Path

from torch_matrix.api.arguments import PathText
from torch_matrix.diagnosis.diagnosis import diagnose_text
from torch_matrix.diagnosis.experiment import write_experiment
from torch_matrix.diagnosis.result import DiagnoseResult, result_of
from torch_matrix.diagnosis.text import MAX_BYTES, check_not_empty, check_size, decode
from torch_matrix.errors import InputError
from torch_matrix.github import is_address, read_issue


def diagnose(
    file: PathText | None = None, *, text: str | None = None, init: PathText | None = None
) -> DiagnoseResult:
    """Read a bug report's environment, and rank the causes of its error.

    Give the report as a `file` (`-` is standard input, and an address is a GitHub issue) or as
    `text`. With `init`, also write a matrix.yaml and a case that test the verdict into that folder.
    """
    if file is not None and text is None:
        text = _read(os.fspath(file))
    elif text is not None and file is None:
        check_size(len(text), "the text")
        check_not_empty(text, "the text")
    else:
        raise InputError("diagnose takes one report", "Give either a file or text=.")
    diagnosis = diagnose_text(text)
    return result_of(diagnosis, write_experiment(diagnosis, Path(init)) if init else None)


def _read(file: str) -> str:
    if is_address(file):
        return read_issue(file)
    if file == "-":
        return decode(sys.stdin.buffer.read(MAX_BYTES + 1), "standard input")
    try:
        with open(file, "rb") as stream:
            return decode(stream.read(MAX_BYTES + 1), file)
    except OSError as error:
        raise InputError(
            f"cannot read {file}: {error.strerror}",
            "Give a text file that holds the report, or - for standard input.",
        ) from None
