"""Tells what matrix wrote from the user's files, so that writing it makes no result stale."""

import os
import re
from pathlib import Path

from runner.store.folder import LOGS, MANIFEST, PAGE, RESULTS

RUN_FILES = {MANIFEST, RESULTS, PAGE, LOGS, ".lock"}
_REPORT_STARTS = {
    ".json": rb'\{\s*"format_version": \d+,\s*"matrix_file"',
    ".md .markdown": rb"## PyTorch compatibility\n\n",
    ".html .htm": rb"<!doctype html>.*<title>PyTorch compatibility",
    ".csv": rb"env,torch,cuda,cudnn,python,backend,gpu,",
    ".xml": rb'<\?xml [^>]*>\s*<testsuites name="matrix"',
}
_BY_SUFFIX = {
    suffix: re.compile(start, re.DOTALL)
    for suffixes, start in _REPORT_STARTS.items()
    for suffix in suffixes.split()
}


def is_run_folder(folder: Path) -> bool:
    return os.path.exists(folder / MANIFEST) and os.path.isdir(folder / LOGS)


def is_report(path: Path) -> bool:
    start = _BY_SUFFIX.get(path.suffix.lower())
    if start is None or not path.is_file():
        return False
    with path.open("rb") as stream:
        return bool(start.match(stream.read(1024)))
