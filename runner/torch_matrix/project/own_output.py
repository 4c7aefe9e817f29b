"""Tells what matrix wrote from the user's files, so that writing it makes no result stale."""

import re
from collections.abc import Collection
from pathlib import Path

from torch_matrix.store.folder import (
    ARTIFACTS,
    GIT_IGNORE,
    LOCK,
    LOGS,
    MANIFEST,
    PAGE,
    RESULTS,
    UNFINISHED,
)

RUN_FILES = {MANIFEST, RESULTS, PAGE, LOGS, ARTIFACTS, LOCK, UNFINISHED}
#: What other commands write into a run folder, besides run folders of their own.
OTHER_OUTPUT = {"dockerfiles", "trace", "upgrade", GIT_IGNORE}
#: The format that a report's name stands for.
REPORT_SUFFIXES = {
    ".json": "json",
    ".md": "md",
    ".markdown": "md",
    ".html": "html",
    ".htm": "html",
    ".csv": "csv",
    ".xml": "junit",
    ".svg": "svg",
}
_REPORT_STARTS = {
    "json": rb'\{\s*"format_version": \d+,\s*"matrix_file"|\{"schemaVersion": 1, "label": "torch"',
    "svg": rb"<svg [^>]*>\s*<title>PyTorch compatibility",
    "md": rb"## PyTorch compatibility\n\n",
    "html": rb"<!doctype html>.*<title>PyTorch compatibility",
    "csv": rb"env,torch,cuda,cudnn,python,backend,gpu,",
    "junit": rb'<\?xml [^>]*>\s*<testsuites name="matrix"',
}


def is_run_folder(names: Collection[str]) -> bool:
    """Whether a folder with these entries holds the results of runs."""
    return LOGS in names and (MANIFEST in names or LOCK in names)


def is_report(path: Path) -> bool:
    format = REPORT_SUFFIXES.get(path.suffix.lower())
    if format is None or not path.is_file():
        return False
    with path.open("rb") as stream:
        return bool(re.match(_REPORT_STARTS[format], stream.read(1024), re.DOTALL))
