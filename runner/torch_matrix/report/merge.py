"""Joins runs from several machines into one."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

from torch_matrix.model.result import MEASURED, RETRIED, EnvironmentInfo, Result, Run
from torch_matrix.util.text import counted
from torch_matrix.util.versions import minor, release

#: torch, CUDA, Python and the packages that are axes, as they loaded; None where no cell ran.
_Loaded = tuple[str, str, str, dict[str, str]] | None


@dataclass(frozen=True)
class MergedEnvironment(EnvironmentInfo):
    """Remembers an environment's own name and file, whatever the merge calls it."""

    original_name: str = ""
    matrix_file: str = ""
    arguments: list[str] = field(default_factory=list)


class Definition(NamedTuple):
    """Says where an environment was defined: in a matrix file, or else by a command's words."""

    name: str
    matrix_file: str
    arguments: list[str]


def origin(run: Run, env: str) -> Definition:
    info = run.environments.get(env)
    if not isinstance(info, MergedEnvironment):
        return Definition(env, run.matrix_file, run.arguments)
    if info.matrix_file or info.arguments:
        return Definition(info.original_name or env, info.matrix_file, info.arguments)
    return Definition(info.original_name or env, run.matrix_file, run.arguments)


def merge(runs: Sequence[Run]) -> Run:
    """Join runs. Of two results for one cell, a measured one wins, and then the newer."""
    merged = Run(matrix_file=runs[0].matrix_file, arguments=runs[0].arguments)
    merged.commits = list(dict.fromkeys(commit for run in runs for commit in run.commits))
    if any(run.catalog for run in runs):
        from torch_matrix.catalog.tables import join_tables

        merged.catalog = join_tables(run.catalog for run in runs)
    loaded: dict[str, _Loaded] = {}
    cells: dict[tuple[str, ...], Result] = {}
    overruled: dict[tuple[str, ...], Result] = {}
    for run in runs:
        names = _add_environments(merged, loaded, run)
        merged.stacks |= run.stacks
        merged.warnings += run.warnings
        for cell in run.cells:
            if names[cell.env] != cell.env:
                cell = replace(cell, env=names[cell.env])
            place = cell.place
            if place in cells:
                other, cell = sorted((cells[place], cell), key=_precedence)
                if other.status in MEASURED and other.status != cell.status:
                    overruled[place] = other
            cells[place] = cell
    merged.cells = _without_answered_predictions(cells)
    used = {cell.stack for cell in merged.cells}
    merged.stacks = {key: stack for key, stack in merged.stacks.items() if key in used}
    merged.warnings += [*_edited_cases(merged.cells), *_disagreements(cells, overruled)]
    merged.warnings = list(dict.fromkeys(merged.warnings))
    return merged


def _precedence(cell: Result) -> tuple[bool, bool, bool, str, bool]:
    """Rank two results for one cell. A folder's beats a report's copy, which has no log."""
    status = cell.status
    return (
        status in MEASURED,
        status == "skipped",
        status not in RETRIED,
        cell.finished,
        bool(cell.log),
    )


def _add_environments(merged: Run, known: dict[str, _Loaded], run: Run) -> dict[str, str]:
    """Add a run's environments, and return the name that each has in the merge."""
    samples = {cell.env: cell for cell in run.cells}
    samples |= {cell.env: cell for cell in run.cells if cell.status == "pass" or cell.stack}
    names: dict[str, str] = {}
    for env, cell in samples.items():
        info = run.environments.get(env) or EnvironmentInfo(env, cell.backend, cell.env_digest)
        ran = cell.status in MEASURED or cell.stack
        loaded = (
            (release(cell.torch), cell.cuda, minor(cell.python), cell.packages) if ran else None
        )
        original, file, arguments = origin(run, env)
        name, number = original, 1
        while name in names.values() or (
            name in known and not _same(merged.environments[name], known[name], info, loaded)
        ):
            number += 1
            name = f"{original} ({number})"
        if name not in known and name != original:
            merged.warnings.append(
                f"Different environments are named {original}; one is shown as {name}."
            )
        if known.get(name) is None:
            known[name] = loaded
            merged.environments[name] = MergedEnvironment(
                name,
                info.backend,
                info.digest,
                info.settings,
                info.dockerfile,
                info.added_pins,
                info.identity,
                original,
                file,
                arguments,
            )
        kept = merged.environments[name]  # Not every release recorded the pins that it added.
        merged.environments[name] = replace(kept, added_pins=info.added_pins | kept.added_pins)
        names[env] = name
    return names


def _same(a: EnvironmentInfo, a_loaded: _Loaded, b: EnvironmentInfo, b_loaded: _Loaded) -> bool:
    """Return whether two environments are one. A site's mirror may change the digest."""
    if a.backend != b.backend or (a_loaded and b_loaded and a_loaded != b_loaded):
        return False
    if a.digest and a.digest == b.digest:
        return True
    if a.digest != b.digest and (not a.settings or "interpreter" in a.settings):
        return False
    return a.settings == b.settings


def _without_answered_predictions(cells: dict[tuple[str, ...], Result]) -> list[Result]:
    real: dict[tuple[str, ...], list[Result]] = {}
    for (env, gpu, *case), cell in cells.items():
        if gpu != "cpu" and (cell.status in MEASURED or cell.status == "skipped"):
            real.setdefault((env, *case), []).append(cell)
    if not real:
        return list(cells.values())
    from torch_matrix.catalog import gpu_matches

    matches = cache(gpu_matches)
    return [
        cell
        for (env, gpu, *case), cell in cells.items()
        if cell.status != "not_run"
        or not any(matches(gpu, other.gpu, other.arch) for other in real.get((env, *case), ()))
    ]


def _disagreements(
    cells: dict[tuple[str, ...], Result], overruled: dict[tuple[str, ...], Result]
) -> list[str]:
    pairs = [(old, cells[at]) for at, old in overruled.items() if old.status != cells[at].status]
    return [
        f"The runs disagree on {counted(len(pairs), 'cell')}, and the newer is shown: {old.label} "
        f"in {old.env} was {old.status}, then {new.status}. `--against` compares two runs."
        for old, new in pairs[:1]
    ]


def _edited_cases(cells: list[Result]) -> list[str]:
    digests: dict[str, set[str]] = {}
    for cell in cells:
        if cell.status in MEASURED and cell.case_digest:
            digests.setdefault(cell.case, set()).add(cell.case_digest)
    return [
        f"The runs used different versions of the case {case}."
        for case, seen in digests.items()
        if len(seen) > 1
    ]
