"""Defines the layout of a run folder, and reads one.

run.json        the current matrix: its environments, cases and predicted columns
results.jsonl   one line for each finished cell and each distinct stack; appended to
logs/           one file for each cell that printed anything
artifacts/      one folder for each cell that wrote files
report.html
.unfinished     while a run has not reached its end, when it began, and a digest of its variables
"""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from torch_matrix.errors import InputError
from torch_matrix.model.result import (
    FORMAT_VERSION,
    STATUSES,
    Deprecation,
    EnvironmentInfo,
    Result,
    Retry,
    Run,
    Stack,
    Training,
)
from torch_matrix.store.migrate import migrated
from torch_matrix.util.files import write_atomically

MANIFEST = "run.json"
RESULTS = "results.jsonl"
LOGS = "logs"
PAGE = "report.html"
ARTIFACTS = "artifacts"
LOCK = ".lock"
GIT_IGNORE = ".gitignore"
UNFINISHED = ".unfinished"

_PAGE_MARK = b"<title>PyTorchcompatibility"
_STORED = tuple(f.name for f in fields(Result) if f.name != "folder")


@dataclass
class Manifest:
    """Describes the whole matrix of the latest run, whichever part of it that run selected."""

    matrix_file: str = "matrix.yaml"
    environments: dict[str, EnvironmentInfo] = field(default_factory=dict)
    #: For each case, its digest and the labels of its parameter combinations.
    cases: dict[str, tuple[str, list[str]]] = field(default_factory=dict)
    #: For each environment, the absent GPUs that it has predictions for.
    predicted: dict[str, list[str]] = field(default_factory=dict)
    #: Cells that have a result from before the matrix excluded them.
    excluded: list[str] = field(default_factory=list)
    shards: list[str] = field(default_factory=list)
    #: The `inputs` of results whose project has changed since.
    outdated: list[str] = field(default_factory=list)
    #: The tables that the matrix file adds to the catalogue.
    catalog: dict[str, str] = field(default_factory=dict)
    #: The flags that stood for a matrix file or changed it, then `--` and the command.
    arguments: list[str] = field(default_factory=list)
    commits: list[str] = field(default_factory=list)

    def current(self, results: Iterable[Result]) -> list[Result]:
        """Return the latest result of each cell that this matrix has, in the matrix's order."""
        envs = {name: index for index, name in enumerate(self.environments)}
        ordered = (label for _, labels in self.cases.values() for label in labels)
        labels = {label: index for index, label in enumerate(ordered)}
        excluded = set(self.excluded)
        latest = {
            # 3 and "3" have one label, so the parameters are part of the key.
            (envs[r.env], labels[label], r.gpu != "cpu", r.gpu, str(r.params)): r
            for r in results
            if r.env in envs
            and r.env_digest == self.environments[r.env].digest
            and (label := r.label) in labels
            and not (excluded and cell_name(r) in excluded)
            and r.case_digest == self.cases.get(r.case, ("",))[0]
            and (r.status != "not_run" or r.gpu in self.predicted.get(r.env, ()))
        }
        outdated = set(self.outdated)
        return [latest[key] for key in sorted(latest) if latest[key].inputs not in outdated]

    def write(self, folder: Path) -> None:
        document = {"format_version": FORMAT_VERSION, **asdict(self)}
        write_atomically(folder / MANIFEST, json.dumps(document, indent=1) + "\n")


@dataclass
class Journal:
    """Holds the contents of results.jsonl, oldest first."""

    results: list[Result] = field(default_factory=list)
    stacks: dict[str, Stack] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def cell_name(result: Result) -> str:
    return f"{result.env} {result.gpu} {result.label}"


def result_line(result: Result) -> str:
    cell = {name: getattr(result, name) for name in _STORED}
    cell["retries"] = list(map(asdict, result.retries))
    cell["deprecations"] = list(map(asdict, result.deprecations))
    cell["training"] = result.training and asdict(result.training)
    return json.dumps({"format_version": FORMAT_VERSION, "cell": cell}) + "\n"


def stack_line(key: str, stack: Stack) -> str:
    return json.dumps({"format_version": FORMAT_VERSION, "key": key, "stack": stack}) + "\n"


def foreign_file(folder: Path) -> Path | None:
    """Return a user's file that has one of our names, if any. Ours may be cut short anywhere."""
    marks = {MANIFEST: b'{"format_version"', RESULTS: b'{"format_version"', PAGE: _PAGE_MARK}
    foreign = None
    for name, mark in marks.items():
        if (folder / name).is_file():
            with (folder / name).open("rb") as stream:
                head = stream.read(4096).translate(None, b" \n\0")
            if mark in head and name != PAGE:
                return None
            if mark not in head and not mark.startswith(head):
                foreign = foreign or folder / name
    return foreign


def read_journal(folder: Path) -> Journal:
    """Read every complete line. A line that was cut short costs only its own cell."""
    journal = Journal()
    path = folder / RESULTS
    if not path.is_file():
        return journal
    damaged = []
    with path.open("rb") as lines:
        for number, line in enumerate(lines, 1):
            try:
                record = migrated(json.loads(line), path)
                if "cell" in record:
                    journal.results.append(_result(record["cell"], folder))
                else:
                    journal.stacks[record["key"]] = record["stack"]
            except (ValueError, KeyError, TypeError, AttributeError):
                if line.strip():
                    damaged.append(number)
    if damaged:
        more = f" and {len(damaged) - 1} more" if damaged[1:] else ""
        journal.warnings.append(
            f"{RESULTS} is cut short or damaged at line {damaged[0]}{more}; "
            "the other results are intact, and `matrix run` repeats what is missing."
        )
    return journal


def _result(cell: dict[str, Any], folder: Path) -> Result:
    known = {name: cell[name] for name in _STORED if name in cell}
    if known["status"] not in STATUSES or not isinstance(known["params"], dict):
        raise ValueError("not a result")
    for name in ("attempts", "tests", "artifacts", "dropped_files"):
        known[name] = tuple(known[name])
    known["retries"] = tuple(Retry(**retry) for retry in known["retries"])
    known["deprecations"] = tuple(Deprecation(**one) for one in known.get("deprecations", ()))
    if training := known.get("training"):
        known["training"] = Training(**training | {"losses": tuple(training["losses"])})
    known["series"] = tuple(
        {name: list(map(tuple, points)) for name, points in run.items()} for run in known["series"]
    )
    return Result(**known, folder=folder)


def read_manifest(folder: Path) -> Manifest | None:
    """Read run.json, or return None if it is missing or damaged."""
    path = folder / MANIFEST
    try:
        document = migrated(json.loads(path.read_bytes()), path)
        return Manifest(
            document["matrix_file"],
            {name: EnvironmentInfo(**info) for name, info in document["environments"].items()},
            {name: (key, labels) for name, (key, labels) in document["cases"].items()},
            document["predicted"],
            document["excluded"],
            document["shards"],
            document["outdated"],
            document["catalog"],
            document["arguments"],
            document.get("commits", []),
        )
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None


def assemble(manifest: Manifest, journal: Journal) -> Run:
    cells = manifest.current(journal.results)
    used = {cell.stack for cell in cells}
    stacks = {key: stack for key, stack in journal.stacks.items() if key in used}
    return Run(
        cells,
        manifest.environments,
        stacks,
        manifest.matrix_file,
        list(journal.warnings),
        manifest.shards,
        manifest.catalog,
        manifest.arguments,
        manifest.commits,
    )


def read_run(folder: Path) -> Run:
    """Read the current matrix of a run folder."""
    if not folder.is_dir():
        raise InputError(
            f"{folder} is not a folder", "Name the folder given to `matrix run --out`."
        )
    manifest = read_manifest(folder)
    if manifest is None and not (folder / RESULTS).is_file():
        raise InputError(f"{folder} holds no results", "Make some with `matrix run --out DIR`.")
    journal = read_journal(folder)
    if manifest is None:
        why = "is damaged" if (folder / MANIFEST).exists() else "is absent, as after a bisect alone"
        journal.warnings.append(
            f"{MANIFEST} {why}, so cells of any matrix may show. "
            "A command that repeats a cell works only if matrix.yaml has that cell."
        )
        manifest = _manifest_of(Run(journal.results))
    return assemble(manifest, journal)


def write_run(folder: Path, run: Run) -> None:
    """Store a whole run at once. Logs are not copied."""
    lines = [stack_line(key, stack) for key, stack in run.stacks.items()]
    write_atomically(folder / RESULTS, "".join(lines + [result_line(c) for c in run.cells]))
    _manifest_of(run).write(folder)


def _manifest_of(run: Run) -> Manifest:
    manifest = Manifest(run.matrix_file, arguments=run.arguments, commits=run.commits)
    digests: dict[str, str] = {}
    labels: dict[str, dict[str, None]] = {}
    for cell in run.cells:
        manifest.environments[cell.env] = run.environments.get(cell.env) or EnvironmentInfo(
            cell.env, cell.backend, cell.env_digest
        )
        digests[cell.case] = cell.case_digest
        labels.setdefault(cell.case, {})[cell.label] = None
        absent = manifest.predicted.setdefault(cell.env, [])
        if cell.status == "not_run" and cell.gpu not in absent:
            absent.append(cell.gpu)
    manifest.cases = {case: (digests[case], list(labels[case])) for case in digests}
    return manifest
