"""Tells what matrix wrote from the user's files, so that writing it makes no result stale."""

import os
import re
from pathlib import Path

from runner.store.folder import LOGS, MANIFEST, PAGE, RESULTS

RUN_FILES = {MANIFEST, RESULTS, PAGE, LOGS, ".lock"}
#: The format that a report's name stands for.
REPORT_SUFFIXES = {
    ".json": "json",
    ".md": "md",
    ".markdown": "md",
    ".html": "html",
    ".htm": "html",
    ".csv": "csv",
    ".xml": "junit",
}
_REPORT_STARTS = {
    "json": rb'\{\s*"format_version": \d+,\s*"matrix_file"',
    "md": rb"## PyTorch compatibility\n\n",
    "html": rb"<!doctype html>.*<title>PyTorch compatibility",
    "csv": rb"env,torch,cuda,cudnn,python,backend,gpu,",
    "junit": rb'<\?xml [^>]*>\s*<testsuites name="matrix"',
}


def is_run_folder(folder: Path) -> bool:
    return os.path.exists(folder / MANIFEST) and os.path.isdir(folder / LOGS)


def is_report(path: Path) -> bool:
    format = REPORT_SUFFIXES.get(path.suffix.lower())
    if format is None or not path.is_file():
        return False
    with path.open("rb") as stream:
        return bool(re.match(_REPORT_STARTS[format], stream.read(1024), re.DOTALL))
