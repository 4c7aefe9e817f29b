"""Builds a choice as layers over its torch, and runs the command in it."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from torch_matrix.catalog import judge
from torch_matrix.errors import BuildError, MatrixError
from torch_matrix.executors.hosts import Host
from torch_matrix.install.graph import is_part_of_torch
from torch_matrix.model.cell import Cell
from torch_matrix.model.device import Column
from torch_matrix.model.environment import Environment, Install, Layer
from torch_matrix.model.result import Result
from torch_matrix.plan.expand import environment_for
from torch_matrix.search.diff.package_probes import installed_in
from torch_matrix.search.init.choice import Choice
from torch_matrix.search.init.pins import Resolved, Resolver, after_failed_build
from torch_matrix.search.init.releases import Releases
from torch_matrix.search.trials import Trials
from torch_matrix.spec.cases import find_cases
from torch_matrix.util.cancel import Cancel
from torch_matrix.util.versions import package_name
from torch_matrix.uv import Sources, Uv, failed_build_in
from torch_matrix.workspace import Workspace

FOLDER = "init"


@dataclass(frozen=True)
class Built:
    resolved: Resolved
    env: Environment


class Bench:
    """Keeps one environment for each torch and Python. All else is laid over that."""

    def __init__(
        self, workspace: Workspace, backend: str, gpu: str, releases: Releases, sources: Sources
    ) -> None:
        self._workspace, self.backend = workspace, backend
        self._releases, self._sources = releases, sources
        self._columns = workspace.choose_hosts([backend], gpu)
        self._trials = Trials(workspace, FOLDER)
        #: For each base, the environment that was last built on it.
        self._latest: dict[tuple[str, str, str], Environment] = {}

    @property
    def _host(self) -> Host:
        return self._workspace.hosts[0]

    def base(self, choice: Choice) -> Environment:
        """Return a choice's torch alone, built."""
        env = environment_for(
            choice.torch, self.backend, self._workspace.catalog, python=choice.python
        )
        if env.missing:
            raise BuildError(env.missing)
        key = choice.torch, choice.python, ""
        if key not in self._latest:
            packages = {"links": self._sources.links, "indexes": self._sources.indexes}
            variables = self._workspace.spec.file.env
            env = replace(env, variables=variables).with_packages(**packages)
            installed_in(self._workspace, env)
            self._latest[key] = env
        return self._latest[key].without_layers

    def build(self, choice: Choice, name: str) -> Built:
        """Resolve a choice and install it. A package that does not build is repaired too."""
        base = self.base(choice)
        resolver = self._resolver(base)
        while True:
            self._workspace.progress.building(name, "choosing versions")
            resolved = resolver.resolve(choice)
            try:
                return Built(resolved, self._laid(resolved, base, name))
            except BuildError as error:
                package = _package_that_failed(error)
                if package not in resolved.pins:
                    raise
                pin, chain = resolved.pins[package], resolved.chain(package)
                choice = after_failed_build(resolved.choice, pin, chain, error, self._releases)

    def _resolver(self, base: Environment) -> Resolver:
        assert base.build is not None
        packages = installed_in(self._workspace, base).packages
        held = {name: p.version for name, p in packages.items() if is_part_of_torch(name)}
        python = self._host.backends[self.backend].resolves_for(base, Cancel())
        uv = Uv(self._workspace.settings, Cancel())
        return Resolver(uv, python, self._sources, self._releases, base.build, held)

    def _laid(self, resolved: Resolved, base: Environment, name: str) -> Environment:
        """Lay what differs over the last environment, so that a repair installs only itself."""
        choice, folder = resolved.choice, self._workspace.spec.folder
        key = choice.torch, choice.python, choice.install
        if key not in self._latest:
            extras = tuple(re.findall(r"[\w-]+", choice.install))
            self._latest[key] = replace(base, name=name, install=Install(Path(folder), extras))
        beneath = self._latest[key]
        packages = installed_in(self._workspace, beneath).packages
        installed = self._host.backends[self.backend].installed.get(beneath)
        if installed and installed.failure:
            raise installed.failure
        have = {f"{package}=={found.version}" for package, found in packages.items()}
        have |= {pin for layer in beneath.layers for pin in layer.requirements if "@" in pin}
        new = tuple(pin for pin in resolved.pins.values() if pin not in have)
        own = self._host.backends[self.backend].project_of(beneath)
        removed = tuple(sorted(packages.keys() - resolved.pins.keys() - {own, "pip"}))
        env = beneath.with_layer(name, Layer(new, is_exact=True, removed=removed))
        installed_in(self._workspace, env)
        self._latest[key] = env
        return env

    def run(self, built: Built, case_keys: dict[str, Any]) -> Result:
        """Run the command on a GPU that this torch has code for, and else on the CPU."""
        spec, choice = self._workspace.spec, built.resolved.choice
        result = None
        for column in self._usable_columns(built.env):
            keys = case_keys | {"cuda_on_cpu": choice.cuda_on_cpu and not column.is_gpu}
            cases = [case.model_copy(update=keys) for case in spec.file.cases]  # type: ignore[union-attr]
            file = spec.file.model_copy(update={"cases": cases, "project": "." * choice.on_path})
            (case,) = find_cases(replace(spec, file=file))
            (result,) = self._trials.first([Cell(built.env, column, case, {})])
            if result.status == "error":
                raise MatrixError(result.message)
            if result.status not in ("skipped", "unavailable"):
                break
        assert result is not None
        return result

    def _usable_columns(self, env: Environment) -> list[Column]:
        def has_code(column: Column) -> bool:
            gpu, catalog = self._host.gpus_of(column)[0], self._workspace.catalog
            return bool(
                env.build and judge(env.build, gpu.arch, gpu.driver, catalog).verdict == "native"
            )

        gpus = [column for column in self._columns if column.is_gpu and has_code(column)]
        cpu = [column for column in self._columns if not column.is_gpu]
        return [*gpus[:1], *cpu] or self._columns[:1]


def _package_that_failed(error: BuildError) -> str:
    if found := re.match(r"(\S+) does not build", error.message):
        return package_name(found[1])
    failed = failed_build_in(error)
    return package_name(failed.pin) if failed else ""
