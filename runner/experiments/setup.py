"""What an experiment starts from: a matrix file where there is one, and else only the site."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from runner import catalog
from runner.errors import InputError, MatrixError
from runner.execute.hosts import Host, Site
from runner.plan.cells import Cell, select_cases
from runner.plan.columns import CPU, Column, GpuChoice, columns_of
from runner.plan.environment import Environment
from runner.plan.options import with_options
from runner.settings import load_settings
from runner.spec.case_paths import locate_case
from runner.spec.cases import Case, load_cases
from runner.spec.matrix_file import Entry
from runner.workspace import Workspace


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
        return f"{self.label} on {self.column.name}" if self.column.is_gpu else self.label


class Setup:
    def __init__(self, file: Path | None) -> None:
        """Without `file`, the matrix file of the current folder is used if there is one."""
        file = file or next(filter(Path.is_file, map(Path, ("matrix.yaml", "matrix.yml"))), None)
        self.workspace = workspace = Workspace(file) if file else None
        self.settings = workspace.settings if workspace else load_settings()
        self.catalog = workspace.catalog if workspace else catalog.load()
        self.site = workspace.site if workspace else Site(self.settings)
        self.default_out = workspace.default_out if workspace else Path("reports")

    def environment(self, name: str) -> Environment:
        if self.workspace is None:
            raise InputError(
                f"there is no matrix.yaml to find {name!r} in", "Name the matrix file with -f."
            )
        return self.workspace.environment(name)

    def with_file_options(self, env: Environment) -> Environment:
        """Adds what the matrix file sets for all of its environments."""
        if self.workspace is None:
            return env
        base = with_options(self.workspace.spec, (), Entry(), {})
        if env.interpreter:
            base = replace(base, packages=(), links=(), template=None)
        own = ("name", "backend", "build", "exact_cuda", "python", "interpreter", "missing")
        env = replace(base, **{name: getattr(env, name) for name in own})
        return self.workspace.with_pytest(env)

    def cases(self, texts: Sequence[str]) -> list[tuple[Case, dict[str, Any]]]:
        """Each text is a case of the matrix file, a path or a shipped case; none is every case."""
        if texts:
            found = {c.label(p): (c, p) for t in texts for c, p in self._cases(t)}
            return list(found.values())
        if self.workspace is None or not self.workspace.cases:
            raise InputError("there is no case to run", "Give --case SCRIPT, or a matrix file: -f.")
        return [(case, params) for case, params, _ in select_cases(self.workspace.cases, ())]

    def _cases(self, text: str) -> list[tuple[Case, dict[str, Any]]]:
        in_file = None
        if self.workspace and not Path(text).is_file() and "/" not in text:
            try:
                return [(c, params) for c, params, _ in select_cases(self.workspace.cases, [text])]
            except InputError as error:
                in_file = error
        name, bracket, params = (text, "", "") if Path(text).exists() else text.partition("[")
        try:
            case = self._load(locate_case(name))
        except InputError as error:
            raise (in_file if in_file and not Path(name).exists() else error) from None
        patterns = [f"{case.name}[{params}"] if bracket else []
        return [(case, combination) for _, combination, _ in select_cases([case], patterns)]

    def _load(self, path: Path) -> Case:
        return load_cases([path], self.workspace.spec if self.workspace else None)[0]

    def hosts(self, backends: Collection[str], gpu: str) -> tuple[list[Host], list[Column]]:
        """The hosts with the GPUs that `gpu` picks, and the columns that every backend has."""
        hosts = self.site.hosts(backends)
        choice = GpuChoice.parse(gpu, self.catalog, [g for host in hosts for g in host.gpus])
        for host in hosts:
            host.gpus = [found for found in host.gpus if choice.takes(found)]
        columns = [CPU] * choice.cpu + [
            column
            for column in columns_of([found for host in hosts for found in host.gpus])
            if all(any(host.serves(backend, column) for host in hosts) for backend in backends)
        ]
        for backend in backends:
            downs = [host.down.get(backend) for host in hosts if backend in host.backends]
            if downs and downs[0] and all(downs):
                raise downs[0]
        if not columns:
            raise MatrixError(
                f"--gpu {gpu}: no such GPU is here, and an experiment cannot be predicted",
                "Give --gpu none for the CPU.",
            )
        return hosts, columns
