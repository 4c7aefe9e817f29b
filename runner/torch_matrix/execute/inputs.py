"""Records what a cell was seen to load, and tells whether all of that is still the same.

A record has a stamp for each file that the cell opened, a digest of the names in its project, and
for the local backend the variables that it read. Cells with the same inputs share one record.
"""

import os
import re
import time
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from torch_matrix.execute.outcome import Outcome
from torch_matrix.model.case import Case
from torch_matrix.model.cell import Cell
from torch_matrix.model.result import Result
from torch_matrix.project.listing import TOO_MANY, is_within
from torch_matrix.project.own_output import is_report
from torch_matrix.project.project import Project, ancestors
from torch_matrix.store.writer import Store
from torch_matrix.util.files import digest, file_digest

#: A larger file, or one outside the project, is known by its size and time, not by its content.
_LARGEST_READ = 8 << 20
_SYSTEM = ("/proc/", "/sys/", "/dev/", "/run/")
#: Files that come and go. They count only where a cell opens them.
_PASSING = re.compile(r".*(\.(log|out|swp|swx|pyc|DS_Store)|~)")
#: Variables that differ from one terminal or one command to the next.
_SHELL_NOISE = re.compile(
    r"_|(OLD)?PWD|SHLVL|COLUMNS|LINES|WINDOWID|STY|GPG_TTY|(SSH|TMUX|TERM|XDG_SESSION|VSCODE)_?\w*"
)


class Inputs:
    """Looks at each file once, so it speaks for the time at which it was made."""

    def __init__(self, store: Store, cache_dir: Path) -> None:
        self._store, self._built = store, f"{cache_dir}/"
        self._began = time.time_ns()
        self._stamp = cache(_stamp)
        self._record = cache(self._new_record)
        self._files_hold = cache(self._check_files)
        self._rest_holds = cache(self._check_rest)
        self._read = cache(store.inputs)
        self._names = cache(_names_by_case)
        self.project_state = cache(self._project_state)

    def record(self, cell: Cell, outcome: Outcome) -> str:
        """Store the inputs of a cell that has just run, and return the record's name."""
        is_local = not cell.env.kind.is_container
        files = set(outcome.opened or ())
        for path in outcome.loaded or ():
            if is_local or any(is_within(path, str(p.root)) for p in cell.case.projects):
                files.add(path)
            for mount in () if is_local else cell.env.mounts:
                if is_within(path, mount.target):
                    files.add(str(mount.source) + path.removeprefix(mount.target))
        variables = () if not is_local else outcome.variables
        is_complete = outcome.loaded is not None or not is_local or outcome.status != "pass"
        return self._record(
            cell.case,
            frozenset(files),
            outcome.opened is None,
            None if variables is None else frozenset(variables),
            is_complete,
        )

    def hold(self, result: Result, cell: Cell) -> bool:
        """Whether everything that a stored result depends on is unchanged."""
        return self._files_hold(result.inputs, cell.case) and self._rest_holds(result.inputs)

    def outdated(self, results: Iterable[Result], cases: Sequence[Case]) -> list[str]:
        """Return the records of these results for which a file has changed."""
        named = {case.name: case for case in cases}
        pairs = {(r.inputs, named[r.case]) for r in results if r.inputs and r.case in named}
        return sorted({name for name, case in pairs if not self._files_hold(name, case)})

    def _new_record(
        self,
        case: Case,
        files: frozenset[str],
        whole: bool,
        variables: frozenset[str] | None,
        is_complete: bool,
    ) -> str:
        stamps = {}
        for path in files:
            if not path.startswith((self._built, *_SYSTEM)) and "/__pycache__/" not in path:
                stamps[path] = self._stamp(path, _is_in(path, case))
                is_complete = is_complete and not _changed_since(path, self._began)
        names = None if variables is None else sorted(variables)
        return self._store.add_inputs(
            {
                "case": case.name,
                "files": stamps,
                "whole": whole,
                "project": self.project_state(case, whole),
                "complete": is_complete,
                "variables": names,
                "values": _values_digest(names),
            }
        )

    def _check_files(self, name: str, case: Case) -> bool:
        record = self._read(name) if name else None
        if record is None or record["project"] != self.project_state(case, record["whole"]):
            return False
        stamps = record["files"].items()
        return all(self._stamp(path, _is_in(path, case)) == stamp for path, stamp in stamps)

    def _check_rest(self, name: str) -> bool:
        record: Any = self._read(name)
        return bool(record["complete"] and record["values"] == _values_digest(record["variables"]))

    def _project_state(self, case: Case, whole: bool) -> str:
        """Return a digest of which files there are; with `whole`, also of their sizes and times.

        The names count because a script may only ask whether a file exists. Those within other
        cases do not, so that a new case reruns no other.
        """
        parts = []
        for project in case.projects:
            by_case = self._names(project, whole)
            parts.append(by_case if whole else [by_case.get(""), by_case.get(str(case.path))])
        return digest(parts)


def _names_by_case(project: Project, with_stamps: bool) -> dict[str, str]:
    """Return a digest of the files of each case, and under "" of those of none."""
    listing, cases = project.listing, set(project.case_paths) - {str(project.root)}
    # A file behind a link, and what a folder of data holds, is not watched.
    unwatched = set(listing.links).intersection(listing.files)
    unwatched |= {path for path, why in listing.unlisted.items() if why == TOO_MANY}
    groups: dict[str, list[Any]] = {}
    for path in [*listing.files, *listing.empty_folders, *sorted(unwatched)]:
        is_near_top = path.count("/") <= len(project.root.parts) + 1
        if path == project.matrix_file or _PASSING.fullmatch(path):
            continue
        if is_near_top and is_report(Path(path)):
            continue
        owner = next((above for above in ancestors(path) if above in cases), "")
        stamped = with_stamps or path in unwatched
        groups.setdefault(owner, []).append([path, _stamp(path, False) if stamped else ""])
    return {owner: digest(group) for owner, group in groups.items()}


def _is_in(path: str, case: Case) -> bool:
    is_installed = "-packages/" in path  # As in a virtualenv within the project.
    return not is_installed and any(path.startswith(f"{p.root}/") for p in case.projects)


def _stamp(path: str, by_content: bool) -> str:
    try:
        status = os.stat(path)
        if by_content and status.st_size <= _LARGEST_READ and os.path.isfile(path):
            return file_digest(Path(path))[:16]
        return f"{status.st_size}:{status.st_mtime_ns}"
    except (OSError, ValueError):
        return "absent"


def _changed_since(path: str, time_ns: int) -> bool:
    try:
        return time_ns <= os.stat(path).st_mtime_ns <= time.time_ns()
    except (OSError, ValueError):
        return False


def _values_digest(names: list[str] | None) -> str:
    read = os.environ if names is None else names
    return digest({name: os.environ.get(name) for name in read if not _SHELL_NOISE.fullmatch(name)})
