"""The machines that a run may use: each with its backends and its GPUs."""

from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

from torch_matrix.backends.apptainer import ApptainerBackend
from torch_matrix.backends.base import Backend
from torch_matrix.backends.docker.backend import DockerBackend
from torch_matrix.backends.docker.engine import Engine
from torch_matrix.backends.docker.remote_gpus import engine_gpus
from torch_matrix.backends.hardware import local_gpus, usable_cpus
from torch_matrix.backends.local import LocalBackend
from torch_matrix.cache.stays import Stay
from torch_matrix.errors import HostError, MatrixError
from torch_matrix.executors.compile_failures import CompileFailures
from torch_matrix.install.backend import InstallingBackend
from torch_matrix.model.cell import Cell
from torch_matrix.model.device import CPU, Column, Gpu
from torch_matrix.model.environment import Environment
from torch_matrix.model.platform import platform_of, this_platform
from torch_matrix.plan.columns import columns_of
from torch_matrix.settings import Settings
from torch_matrix.trials.attempt import Outcome
from torch_matrix.trials.options import Progress
from torch_matrix.util.cancel import Cancel

HERE = "this machine"


@dataclass(eq=False)
class Host:
    """A machine, or a Slurm cluster, with its backends and its GPUs."""

    name: str
    cpus: int
    gpus: list[Gpu] = field(default_factory=list)
    backends: dict[str, InstallingBackend] = field(default_factory=dict)
    #: A backend that is out of reach -> why.
    down: dict[str, MatrixError] = field(default_factory=dict)
    #: Asks the driver again, as for the memory in use.
    probe_gpus: Callable[[], list[Gpu]] = local_gpus
    notes: list[str] = field(default_factory=list)

    _compile_failures: CompileFailures = field(default_factory=CompileFailures)
    #: For each that was found built: how often it had been dropped by then.
    _built: dict[Environment, int] = field(default_factory=dict)

    def add(self, backends: Mapping[str, Backend], settings: Settings) -> "Host":
        """Give the host these backends, each able to install the user's project."""
        for name, backend in backends.items():
            self.backends[name] = InstallingBackend(backend, settings, self.name, lambda: self.gpus)
        return self

    def can_reach(self, backend: str) -> bool:
        return backend in self.backends and backend not in self.down

    def has_built(self, env: Environment) -> bool:
        """Whether an environment is ready here. A yes is remembered until it is dropped."""
        if self.is_known_built(env):
            return True
        backend = self.backends[env.backend]
        drops = backend.stay(env).drops
        if is_built := backend.is_built(env):
            self._built[env] = drops
        return is_built

    def is_known_built(self, env: Environment) -> bool:
        """The same, without asking the backend."""
        return env in self._built and self._built[env] == self.stay(env).drops

    def stay(self, env: Environment) -> Stay:
        """Return what holds an environment in the cache."""
        return self.backends[env.backend].stay(env)

    def update(self, env: Environment, anew: bool, cancel: Cancel) -> list[str]:
        """Resolve an environment's open versions again if that is due, and return notes."""
        self._built.pop(env, None)  # A new release may not build.
        return self.backends[env.backend].update(env, anew, cancel)

    def compile_failure(self, cell: Cell, progress: Progress, cancel: Cancel) -> Outcome | None:
        """Return a cell's outcome if the project does not build in its environment."""
        backend = self.backends[cell.env.backend]
        return self._compile_failures.outcome(cell, backend, progress, cancel)

    def gpus_of(self, column: Column) -> list[Gpu]:
        return [gpu for gpu in self.gpus if gpu.name == column.name]

    def serves(self, backend: str, column: Column, gpus: int = 0) -> bool:
        """Whether it has what such a cell takes, reachable or not."""
        needed = max(gpus, 1) if column.is_gpu else 0  # Under --cuda-on-cpu the CPU stands in.
        return backend in self.backends and len(self.gpus_of(column)) >= needed


class Site:
    """Finds hosts for backends. An engine is asked nothing until it is needed."""

    def __init__(
        self, settings: Settings, engines: Sequence[str] = (), default_backend: str = ""
    ) -> None:
        self.settings = settings
        self._listed = bool(engines)
        self.engines = [Engine(address) for address in dict.fromkeys(engines or [""])]
        self._default = default_backend
        #: The engines that `platform` found down, so that `hosts` need not wait for them again.
        self._down: dict[Engine, HostError] = {}

    def platform(self) -> str:
        """Return the platform to plan for: that of the first listed host which answers."""
        if not self._listed:
            return this_platform()
        with ThreadPoolExecutor(16) as pool:
            found = list(pool.map(self._platform_of, self.engines))
        return next(filter(None, found), this_platform())

    def _platform_of(self, engine: Engine) -> str:
        try:
            return platform_of("linux", engine.info["Architecture"])
        except HostError as error:
            self._down[engine] = error
            return ""

    def default_backend(self) -> str:
        if not self._default:
            has_engine = self._listed or self.engines[0].is_default_backend()
            self._default = "docker" if has_engine else "local"
        return self._default

    def own_backends(self, backends: Collection[str]) -> dict[str, Backend]:
        """Return those of the backends that need no engine."""
        own = {
            "local": LocalBackend(self.settings, keeps_wheels=set(backends) != {"local"}),
            "apptainer": ApptainerBackend(self.settings),
        }
        return {name: backend for name, backend in own.items() if name in backends}

    def hosts(self, backends: Collection[str]) -> list[Host]:
        here = Host(HERE, usable_cpus(), local_gpus()).add(
            self.own_backends(backends), self.settings
        )
        for name, backend in here.backends.items():
            try:
                backend.check()
            except HostError as error:
                here.down[name] = error
        hosts = [here]
        if "docker" in backends:
            with ThreadPoolExecutor(16) as pool:
                for engine, host in zip(
                    self.engines, pool.map(self._ask, self.engines), strict=True
                ):
                    if not host.down and engine.is_local and "docker" not in here.backends:
                        # One machine: one lease on each GPU.
                        here.add({"docker": DockerBackend(engine, self.settings)}, self.settings)
                    else:
                        hosts.append(host)
        reached = [engine for engine in self.engines if self._listed and engine.is_connected]
        if len({self._platform_of(engine) for engine in reached} - {""}) > 1:
            hosts[-1].notes.append(
                f"The hosts differ in platform, and builds are chosen for {self.platform()}. "
                "Give each platform a matrix file of its own."
            )
        return [host for host in hosts if host.backends]

    def _ask(self, engine: Engine) -> Host:
        host = Host(engine.name, 1).add(
            {"docker": DockerBackend(engine, self.settings)}, self.settings
        )
        host.probe_gpus = partial(engine_gpus, engine, self.settings)
        try:
            if engine in self._down:
                raise self._down.pop(engine)
            host.cpus = engine.info["NCPU"]
            host.gpus = host.probe_gpus()
        except HostError as error:
            host.down["docker"] = error
        except MatrixError as error:
            host.notes.append(f"The GPUs of {host.name} are not known: {error}")
        return host


def hosts_for_search(
    hosts: Sequence[Host], backends: Collection[str], with_cpu: bool
) -> tuple[list[Host], list[Column]]:
    """Return the columns that every backend has, and as few hosts as serve them.

    Trials that moved from host to host would blame the environments for the hosts' differences.
    """
    for backend in backends:
        if not any(host.can_reach(backend) for host in hosts):
            raise next(host.down[backend] for host in hosts if backend in host.down)
    wanted = columns_of([gpu for host in hosts for gpu in host.gpus])
    if with_cpu:
        wanted.append(CPU)  # Last, so that it goes to a host that a GPU has brought in.
    chosen: list[Host] = []
    columns = []
    for column in wanted:
        able = [
            [h for h in (*chosen, *hosts) if h.can_reach(backend) and h.serves(backend, column)]
            for backend in backends
        ]
        if all(able):
            chosen += [candidates[0] for candidates in able]
            columns.append(column)
    if not columns:
        raise MatrixError(
            "no GPU that --gpu names is here, and a search cannot be predicted",
            "Give --gpu none for the CPU.",
        )
    return list(dict.fromkeys(chosen)), sorted(columns, key=lambda column: column.is_gpu)


def gpus_by_backend(hosts: Sequence[Host]) -> dict[str, list[Gpu]]:
    gpus: dict[str, list[Gpu]] = {}
    for host in hosts:
        for backend in host.backends:
            gpus.setdefault(backend, []).extend(host.gpus)
    return gpus
