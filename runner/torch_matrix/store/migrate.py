"""Brings what earlier releases stored up to today's format, as it is read. No file is rewritten."""

from pathlib import Path
from typing import Any

from torch_matrix.errors import InputError
from torch_matrix.model.result import FORMAT_VERSION

Document = dict[str, Any]


def migrated(document: Document, path: Path) -> Document:
    """Return run.json, or a line of results.jsonl, in today's format."""
    version = document["format_version"]
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}; this release reads up to {FORMAT_VERSION}",
            "Upgrade matrix, or choose another folder.",
        )
    return _from_format_1(document) if version == 1 else document


def _from_format_1(document: Document) -> Document:
    """Format 1 gained keys over time, and format 2 always has them all."""
    if "cell" in document:
        lists = ["attempts", "retries", "tests", "artifacts", "dropped_files", "series"]
        return document | {"cell": {name: [] for name in lists} | document["cell"]}
    if "environments" in document:
        lists = ["excluded", "shards", "outdated", "arguments"]
        return {name: [] for name in lists} | {"catalog": {}} | document
    return document
