"""Crosses environments with columns and cases, and picks the part that one run is to do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch_matrix.catalog import Catalog
from torch_matrix.errors import InputError
from torch_matrix.model.case import Case
from torch_matrix.model.cell import Cell
from torch_matrix.model.device import CPU, Column, Gpu
from torch_matrix.model.environment import Environment
from torch_matrix.model.result import Result
from torch_matrix.plan import columns
from torch_matrix.plan.columns import GpuChoice
from torch_matrix.plan.exclude import cell_rules, excludes_cell, globbed, gpu_is
from torch_matrix.plan.expand import Expansion
from torch_matrix.plan.shards import Shard
from torch_matrix.spec.document import KeyPath, suggest
from torch_matrix.spec.matrix_file import Exclusion, Spec

MOST_CELLS = 100_000
_MOST_GITHUB_JOBS = 256
NO_CASES = "Put scripts in cases/ beside the matrix file, or list them under `cases`."


@dataclass(frozen=True)
class Selection:
    gpu: GpuChoice
    envs: Sequence[str] = ()
    cases: Sequence[str] = ()
    shard: Shard | None = None


@dataclass
class Plan:
    """Holds the whole matrix, and the cells of it that one run selected."""

    #: The whole matrix, whatever was selected.
    environments: list[Environment]
    cases: list[Case]
    #: The selected cells.
    cells: list[Cell] = field(default_factory=list)
    #: For each environment, the absent GPUs that the table is to show.
    predicted: dict[str, list[str]] = field(default_factory=dict)
    dropped: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    #: By environment: the `exclude` rules for its cells, and the GPUs that it is kept to, if any.
    rules: dict[str, list[Exclusion]] = field(default_factory=dict)
    kept_to: dict[str, list[str]] = field(default_factory=dict)
    shard: Shard | None = None

    def excludes(self, result: Result) -> bool:
        """Return whether the matrix, as it is now, leaves out the cell of a stored result."""
        gpu, arch = result.gpu, result.arch
        kept = self.kept_to.get(result.env)
        if kept and not any(gpu_is(label, gpu, arch) for label in kept):
            return True
        rules = self.rules.get(result.env)
        return bool(rules and excludes_cell(rules, gpu, arch, result.case, result.label))

    def notes_on_dropped(self) -> list[str]:
        if len(self.dropped) > 5:
            return [f"{len(self.dropped)} combinations do not exist; `matrix plan` says why."]
        return [f"Dropped {name}: {why}." for name, why in self.dropped.items()]

    @property
    def selected(self) -> list[Environment]:
        if not self.cases:
            return self.environments
        return list(dict.fromkeys(cell.env for cell in self.cells))


def select_environments(envs: Sequence[Environment], patterns: Sequence[str]) -> list[Environment]:
    for pattern in patterns:
        if not any(globbed(env.name, [pattern]) for env in envs):
            names = [env.name for env in envs]
            raise InputError(f"no environment matches {pattern!r}", suggest(pattern, names))
    return [env for env in envs if not patterns or globbed(env.name, patterns)]


def select_cases(
    cases: Sequence[Case], patterns: Sequence[str]
) -> list[tuple[Case, dict[str, Any], str]]:
    """Return each selected combination of parameters, with its case and its label."""
    patterns = [Path(p).stem if p.endswith(".py") else p for p in patterns]
    every = [(c, params, c.label(params)) for c in cases for params in c.combinations()]
    for pattern in patterns:
        if not any(globbed(c.name, [pattern]) or globbed(text, [pattern]) for c, _, text in every):
            names = [case.name for case in cases]
            raise InputError(f"no case matches {pattern!r}", suggest(pattern, names))
    return [
        (case, params, label)
        for case, params, label in every
        if not patterns or globbed(case.name, patterns) or globbed(label, patterns)
    ]


def make_plan(
    spec: Spec,
    expansion: Expansion,
    cases: list[Case],
    catalog: Catalog,
    gpus: Mapping[str, Sequence[Gpu]],
    selection: Selection,
) -> Plan:
    """List the selected cells. `gpus` maps each backend to the GPUs that it can reach."""
    plan = Plan(expansion.environments, cases, dropped=expansion.dropped, notes=[*expansion.notes])
    plan.shard = selection.shard
    present = [gpu for reachable in gpus.values() for gpu in reachable]
    _check_gpu_names(spec, catalog, present)
    choice = selection.gpu
    if not cases:
        plan.notes.append(f"There are no cases. {NO_CASES}")
    if choice.everything and not present:
        plan.notes.append("No GPU was found, so only the CPU column runs.")

    shown: dict[Environment, list[Column]] = {}
    for env in plan.environments:
        wanted = [label for label in dict.fromkeys([*env.gpus, *spec.file.gpus]) if label != "cpu"]
        real = [
            column
            for column in columns.columns_of([g for g in gpus[env.backend] if choice.takes(g)])
            if not env.gpus or any(gpu_is(label, column.name, column.arch) for label in wanted)
        ]
        absent = [
            label
            for label in dict.fromkeys([*wanted, *(() if env.gpus else choice.kinds)])
            if not any(gpu_is(label, column.name, column.arch) for column in real)
        ]
        plan.predicted[env.name] = absent
        plan.rules[env.name] = cell_rules(spec.file.exclude, env)
        plan.kept_to[env.name] = ["cpu", *wanted] if env.gpus else []
        predicted = [columns.absent_column(label, catalog, present) for label in absent]
        shown[env] = [*([CPU] if choice.cpu else []), *real, *predicted]

    size = sum(map(len, shown.values())) * sum(case.size for case in cases)
    if size > MOST_CELLS:
        raise spec.document.error(
            (), f"{size:,} cells; the limit is {MOST_CELLS:,}", "Split it over several files."
        )
    envs = select_environments(plan.environments, selection.envs)
    combinations = select_cases(cases, selection.cases)
    for index, env in enumerate(envs):
        rules = plan.rules[env.name]
        mine = combinations
        if selection.shard:
            mine = combinations[selection.shard.part(index, len(envs), len(combinations))]
        plan.cells += [
            Cell(env, column, case, params)
            for column in shown[env]
            for case, params, label in mine
            if not excludes_cell(rules, column.name, column.arch, case.name, label)
        ]
    if cases and not plan.cells:
        plan.notes.append(
            "This shard has no cells: there are more shards than work."
            if selection.shard
            else "No cell is left: see `exclude`, and the combinations that do not exist."
        )
    return plan


def github_job_matrix(plan: Plan, patterns: Sequence[str]) -> dict[str, Any]:
    """Return one job for each environment that has cells to run, as far as GitHub allows."""
    envs = select_environments(plan.environments, patterns)
    count = min(len(envs), _MOST_GITHUB_JOBS)
    running = {cell.env for cell in plan.cells if cell.column.present}
    names = {i * count // len(envs) + 1: env.name for i, env in enumerate(envs) if env in running}
    return {"include": [{"shard": f"{i}/{count}", "name": name} for i, name in names.items()]}


def _check_gpu_names(spec: Spec, catalog: Catalog, present: Sequence[Gpu]) -> None:
    file = spec.file
    lists: list[tuple[KeyPath, list[str]]] = [
        (("gpus",), file.gpus),
        (("matrix", "gpu"), file.matrix.gpu if file.matrix else []),
        *((("include", index, "gpu"), entry.gpu) for index, entry in enumerate(file.include)),
    ]
    for key_path, labels in lists:
        for index, label in enumerate(labels):
            if not columns.is_known(label, catalog, present):
                message = f"no GPU is known as {label!r}"
                raise spec.document.error((*key_path, index), message, columns.UNKNOWN_GPU)
