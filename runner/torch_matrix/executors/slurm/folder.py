"""Passes work and outcomes between the runner and a node, through a folder on the shared disk.

job.json    the job's number, and a key for each of its cells
cases/      the cases as they were at submission
messages/   one file for each outcome or note, renamed into place so that none is seen in part
recorded    the keys whose outcomes a runner has stored

submitit keeps the batch script, the pickled work and the log beside them.
"""

import itertools
import json
import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from pydantic import TypeAdapter

from torch_matrix.model.cell import Cell
from torch_matrix.trials.attempt import Outcome
from torch_matrix.util.files import copy_entry, write_atomically

_OUTCOME = TypeAdapter(Outcome)


class JobFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._sent = itertools.count()
        self._read: set[str] = set()

    @property
    def name(self) -> str:
        """Return the folder's name, which is also the job's."""
        return self.path.name

    def describe(self, number: str, keys: Sequence[str]) -> None:
        write_atomically(self.path / "job.json", json.dumps({"number": number, "keys": keys}))

    def description(self) -> tuple[str, list[str]]:
        """Return the job's number and its cells' keys, as far as they were written."""
        try:
            document = json.loads((self.path / "job.json").read_bytes())
            return document["number"], document["keys"]
        except (OSError, ValueError, KeyError):
            return "", []

    def with_copies(self, cells: Sequence[Cell]) -> list[Cell]:
        """Return the cells with copies of their files: a case may be edited while its job waits."""
        cases = dict.fromkeys(cell.case for cell in cells)
        copies = {}
        for project in dict.fromkeys(project for case in cases for project in case.projects):
            files = {path: self.path / f"cases{path}" for path in project.copy.files}
            for path, target in files.items():
                copy_entry(project.copy.files[path], target)
            copies[project] = replace(project, only_copy=True)
            copies[project].listing = project.listing
            copies[project].links = project.links
            copies[project].copy = replace(project.copy, files=files)
        moved = {c: replace(c, projects=tuple(copies[p] for p in c.projects)) for c in cases}
        return [replace(cell, case=moved[cell.case]) for cell in cells]

    def send(self, key: str, message: Outcome | str) -> None:
        """Send an outcome for the cell with this key, or a note."""
        if not isinstance(message, str):
            message = replace(message, artifacts=self._shared(message.artifacts))
        body = message if isinstance(message, str) else asdict(message)
        path = self.path / "messages" / f"{next(self._sent):09}-{os.getpid()}.json"
        write_atomically(path, json.dumps([key, body]))

    def _shared(self, artifacts: dict[str, str]) -> dict[str, str]:
        """Move a cell's files from the node's own disk to this folder."""
        moved = {name: str(self.path / f"file-{secrets.token_hex(8)}") for name in artifacts}
        for name, file in artifacts.items():
            shutil.move(file, moved[name])
        return moved

    def receive(self) -> Iterator[tuple[str, Outcome | str]]:
        """Yield what has arrived since the last call."""
        folder = self.path / "messages"
        with suppress(FileNotFoundError):
            for name in sorted(set(os.listdir(folder)) - self._read):
                if not name.startswith("."):
                    key, body = json.loads((folder / name).read_bytes())
                    self._read.add(name)
                    yield key, body if isinstance(body, str) else _OUTCOME.validate_python(body)

    def mark_recorded(self, key: str) -> None:
        with (self.path / "recorded").open("a") as stream:
            stream.write(f"{key}\n")

    def recorded(self) -> set[str]:
        path = self.path / "recorded"
        return set(path.read_text().split()) if path.exists() else set()

    def has_result(self) -> bool:
        """Return whether submitit has written its last file, so that the folder can go."""
        return any(self.path.glob("*_result.pkl"))

    def log(self) -> str:
        logs = sorted(self.path.glob("*_log.out"))
        return "".join(path.read_text(errors="replace") for path in logs)[-200_000:]

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
