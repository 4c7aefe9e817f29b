"""Reads what `matrix report` is given: run folders and stored JSON reports."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from torch_matrix.catalog.tables import are_valid_tables
from torch_matrix.errors import InputError
from torch_matrix.model.result import Result, Run, Scalar, Stack, Test
from torch_matrix.plan.shards import missing_shards
from torch_matrix.report.document import CELL_FIELDS, REPORT_VERSION, finite
from torch_matrix.report.merge import MergedEnvironment, merge
from torch_matrix.report.scrub import Scrubber
from torch_matrix.store.folder import read_run

_REMEDY = "Name a folder of `matrix run --out`, or a file of `matrix report --format json`."


#: A run, and whether it is a folder. One that is a report has been scrubbed.
Source = tuple[bool, Run]


def read_merged(paths: Sequence[Path]) -> Run:
    return read_compared(paths, ())[0]


def read_compared(paths: Sequence[Path], against: Sequence[Path]) -> tuple[Run, Run | None]:
    """Return the merge of `paths`, and that of `against` if there are any."""
    if not paths:
        raise InputError("no run was named", _REMEDY)
    later, earlier = read_sources(paths), read_sources(against)
    folders = [run for is_folder, run in (*later, *earlier) if is_folder]
    return merge_beside(later, folders), merge_beside(earlier, folders) if earlier else None


def read_sources(paths: Sequence[Path]) -> list[Source]:
    return [(path.is_dir(), read_source(path)) for path in paths]


def merge_beside(sources: Sequence[Source], folders: Sequence[Run]) -> Run:
    """Merge sources, so that their text can be compared with that of these run folders."""
    return _merged(
        [
            run if is_folder or not folders else _unscrubbed(run, folders)
            for is_folder, run in sources
        ]
    )


def _unscrubbed(report: Run, folders: Sequence[Run]) -> Run:
    """Put the folders' own text back wherever a stored report has its scrubbed form."""
    scrubber = Scrubber()
    cells = [cell for run in folders for cell in run.cells]
    texts = [text for cell in cells for text in (cell.message, cell.signature)]
    texts += [warning for run in folders for warning in run.warnings]
    texts += {test["message"] for cell in cells for test in cell.tests}
    ids = {scrubber.test_id(test["id"]): test["id"] for cell in cells for test in cell.tests}
    real = {scrubber.text(text): text for text in texts}
    shown = scrubber.params(cells)
    params: dict[tuple[str, str, Scalar], Scalar] = {
        (cell.case, name, shown[value] if isinstance(value, str) else finite(value)): value
        for cell in cells
        for name, value in cell.params.items()
        if isinstance(value, str) or finite(value) is not value
    }
    environments = dict(report.environments)
    for own in (info for run in folders for info in run.environments.values()):
        info = environments.get(own.name)
        if info and scrubber.data(info.settings) == scrubber.data(own.settings):
            environments[own.name] = replace(info, settings=own.settings)

    def restore_test(test: Test) -> Test:
        name, message = test["id"], test["message"]
        return test | {"id": ids.get(name, name), "message": real.get(message, message)}

    def restore(cell: Result) -> Result:
        return replace(
            cell,
            params={name: params.get((cell.case, name, v), v) for name, v in cell.params.items()},
            message=real.get(cell.message, cell.message),
            signature=real.get(cell.signature, cell.signature),
            tests=tuple(map(restore_test, cell.tests)),
        )

    return replace(
        report,
        cells=list(map(restore, report.cells)),
        environments=environments,
        warnings=[real.get(text, text) for text in report.warnings],
    )


def _merged(runs: Sequence[Run]) -> Run:
    merged = merge(runs)
    if all(run.shards for run in runs):
        merged.warnings += missing_shards([shard for run in runs for shard in run.shards])
    return merged


def read_source(path: Path) -> Run:
    if not path.exists():
        raise InputError(f"{path} does not exist", _REMEDY)
    run = read_run(path) if path.is_dir() else _read_report(path)
    if run.catalog != {} and not are_valid_tables(run.catalog):
        run.catalog = {}
        run.warnings.append(f"The catalogue rows in {path} are damaged, and were not used.")
    return run


def _read_report(path: Path) -> Run:
    from pydantic import BaseModel, ValidationError

    class Stored(BaseModel):
        cells: list[Result]
        environments: list[MergedEnvironment] = []
        stacks: dict[str, Stack] = {}
        matrix_file: str = "matrix.yaml"
        arguments: list[str] = []
        commits: list[str] = []
        warnings: list[str] = []

    try:
        document = json.loads(path.read_bytes())
        if (version := document["format_version"]) > REPORT_VERSION:
            raise InputError(
                f"{path} has format version {version}; this release reads up to {REPORT_VERSION}",
                "Upgrade matrix.",
            )
        # Without `log` and `folder`, a stranger's report cannot name files to be read here.
        document["cells"] = [
            {name: cell[name] for name in CELL_FIELDS if name in cell} for cell in document["cells"]
        ]
        stored = Stored.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise InputError(
            f"{path} is not a valid report: {where}: {first['msg']}", _REMEDY
        ) from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError(f"{path} is not a JSON report", _REMEDY) from None
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}", _REMEDY) from None
    environments = {info.name: info for info in stored.environments}
    run = Run(stored.cells, dict(environments), stored.stacks, stored.matrix_file, stored.warnings)
    catalog = document.get("catalog", {})
    return replace(run, catalog=catalog, arguments=stored.arguments, commits=stored.commits)
