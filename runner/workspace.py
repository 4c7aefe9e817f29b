"""A matrix file opened on this site: its environments, the hosts for them, and its plan."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from runner import catalog
from runner.errors import InputError
from runner.execute.hosts import Host, Site, gpus_by_backend
from runner.execute.run import Dispatch, on_hosts
from runner.execute.sessions import Sessions
from runner.execute.slurm.cluster import cluster_host
from runner.plan.cells import Plan, Selection, make_plan, select_environments
from runner.plan.columns import GpuChoice
from runner.plan.environment import Environment
from runner.plan.expand import expand
from runner.plan.options import package_name
from runner.plan.shards import Shard
from runner.settings import load_settings
from runner.spec.case_paths import folders_left_out
from runner.spec.cases import Case, find_cases
from runner.spec.matrix_file import read_spec


class Workspace:
    def __init__(self, file: Path, default_backend: str = "") -> None:
        self.settings = load_settings()
        self.spec = read_spec(file)
        rows = self.spec.file.catalog
        self.catalog = catalog.load(self.spec.path(rows) if rows else None)
        if self.spec.file.slurm:
            default_backend = default_backend or "local"
        self.site = Site(self.settings, self.spec.file.hosts, default_backend)
        self.expansion = expand(self.spec, self.catalog, self.site.default_backend)
        self.expansion.environments = [self.with_pytest(e) for e in self.expansion.environments]
        self.sessions = Sessions()

    @cached_property
    def cases(self) -> list[Case]:
        return find_cases(self.spec)

    def with_pytest(self, env: Environment) -> Environment:
        """Add pytest to an environment that matrix builds, if a case needs it."""
        if env.is_given or "pytest" in map(package_name, env.packages) or not self._needs_pytest:
            return env
        return replace(env, packages=(*env.packages, "pytest"))

    @cached_property
    def _needs_pytest(self) -> bool:
        try:
            return any(case.outline.needs_pytest for case in self.cases)
        except InputError:  # It is raised again by whatever needs the cases.
            return False

    @cached_property
    def hosts(self) -> list[Host]:
        backends = {env.backend for env in self.expansion.environments}
        if self.spec.file.slurm:
            return [cluster_host(self.spec, self.catalog, self.site, backends)]
        return self.site.hosts(backends)

    @property
    def dispatch(self) -> Dispatch:
        """How `run_cells` is to reach these hosts."""
        if not self.spec.file.slurm:
            return partial(on_hosts, sessions=self.sessions)
        from runner.execute.slurm.dispatch import on_cluster

        return partial(on_cluster, self.spec.file.slurm)

    @property
    def default_out(self) -> Path:
        return self.spec.document.path.parent / "reports"

    def environment(self, pattern: str) -> Environment:
        """The one environment that a name, or a glob, stands for."""
        found = select_environments(self.expansion.environments, [pattern])
        if len(found) > 1:
            names = ", ".join(env.name for env in found[:10])
            raise InputError(
                f"{pattern!r} matches {len(found)} environments", f"Name one: {names}."
            )
        return found[0]

    def plan(
        self, gpu: str, envs: Sequence[str] = (), cases: Sequence[str] = (), shard: str = ""
    ) -> Plan:
        """Leaves the hosts with only the GPUs that `gpu` picks."""
        every_case = self.cases  # Faults in the files come before any wait for a host.
        part = Shard.parse(shard) if shard else None
        present = gpus_by_backend(self.hosts)
        choice = GpuChoice.parse(gpu, self.catalog, [g for gpus in present.values() for g in gpus])
        selection = Selection(choice, envs, cases, part)
        plan = make_plan(self.spec, self.expansion, every_case, self.catalog, present, selection)
        plan.notes += folders_left_out(self.spec, [case.path for case in every_case])
        for host in self.hosts:
            host.gpus = [gpu for gpu in host.gpus if choice.takes(gpu)]
            plan.notes += map(str, host.down.values())
        return plan
