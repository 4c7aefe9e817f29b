"""What a search runs in each environment that it tries."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torch_matrix.errors import InputError
from torch_matrix.model.case import Case
from torch_matrix.model.cell import Cell
from torch_matrix.model.device import Column, with_gpu
from torch_matrix.model.environment import Environment
from torch_matrix.plan.cells import select_cases
from torch_matrix.spec.case_paths import locate_case
from torch_matrix.spec.cases import load_cases
from torch_matrix.util.text import counted
from torch_matrix.workspace import Workspace

CUDA_ON_CPU_NOTE = "The CPU ran with --cuda-on-cpu, which says nothing about a GPU."
#: A case with one combination of its parameters.
Chosen = tuple[Case, dict[str, Any]]


@dataclass(frozen=True, eq=False)
class Subject:
    """A cell without its environment."""

    column: Column
    case: Case
    params: dict[str, Any]

    def cell(self, env: Environment) -> Cell:
        return Cell(env, self.column, self.case, self.params)

    @property
    def label(self) -> str:
        return self.case.label(self.params)

    @property
    def title(self) -> str:
        return with_gpu(self.label, self.column.name)

    @property
    def limit_notes(self) -> list[str]:
        """Say what a search's answer about it does not cover."""
        file, notes = self.case.file, []
        if file.steps:
            notes.append(f"A training ran for at most {counted(file.steps, 'step')}.")
        if file.cuda_on_cpu and not self.column.is_gpu:
            notes.append(CUDA_ON_CPU_NOTE)
        return notes


def subjects_of(
    workspace: Workspace, cases: Sequence[Chosen], backends: Collection[str], gpu: str
) -> list[Subject]:
    """Choose the hosts, and return each case in each column that all the backends have."""
    columns = workspace.choose_hosts(backends, gpu)
    return [Subject(column, case, params) for column in columns for case, params in cases]


def choose_cases(workspace: Workspace, texts: Sequence[str]) -> list[Chosen]:
    """Find cases by name, by path, or among the shipped ones. No text stands for every case."""
    if texts:
        found = {c.label(p): (c, p) for text in texts for c, p in _cases_named(workspace, text)}
        return list(found.values())
    if not workspace.cases:
        raise InputError("there is no case to run", "Give --case SCRIPT, or a matrix file: -f.")
    return _selected(workspace.cases, [])


def _cases_named(workspace: Workspace, text: str) -> list[Chosen]:
    spec = workspace.spec if workspace.spec.is_from_file else None
    not_in_file = None
    if spec and not Path(text).is_file() and "/" not in text:
        try:
            return _selected(workspace.cases, [text])
        except InputError as error:
            not_in_file = error
    name, bracket, params = (text, "", "") if Path(text).exists() else text.partition("[")
    try:
        (case,) = load_cases([locate_case(name)], spec)
    except InputError:
        if not_in_file and not Path(name).exists():
            raise not_in_file from None
        raise
    case = case.with_options(workspace.spec.steps, workspace.spec.cuda_on_cpu)
    return _selected([case], [f"{case.name}[{params}"] if bracket else [])


def _selected(cases: Sequence[Case], patterns: Sequence[str]) -> list[Chosen]:
    return [(case, params) for case, params, _ in select_cases(cases, patterns)]
