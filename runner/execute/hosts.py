"""The machines that a run may use: each with its backends and its GPUs."""

from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from runner.backends.apptainer import ApptainerBackend
from runner.backends.base import Backend
from runner.backends.docker.backend import DockerBackend
from runner.backends.docker.engine import Engine
from runner.backends.docker.gpus import engine_gpus
from runner.backends.local import LocalBackend
from runner.errors import HostError, MatrixError
from runner.hardware import Gpu, local_gpus, usable_cpus
from runner.plan.columns import Column
from runner.settings import Settings

HERE = "this machine"


@dataclass(eq=False)
class Host:
    name: str
    cpus: int
    gpus: list[Gpu] = field(default_factory=list)
    backends: dict[str, Backend] = field(default_factory=dict)
    #: A backend that is out of reach -> why.
    down: dict[str, MatrixError] = field(default_factory=dict)

    def gpus_of(self, column: Column) -> list[Gpu]:
        return [gpu for gpu in self.gpus if gpu.name == column.name]

    def serves(self, backend: str, column: Column, gpus: int = 0) -> bool:
        """Whether it has what such a cell takes, reachable or not."""
        return backend in self.backends and len(self.gpus_of(column)) >= max(gpus, column.is_gpu)


class Site:
    """Finds hosts for backends. An engine is asked nothing until it is needed."""

    def __init__(
        self, settings: Settings, engines: Sequence[str] = (), default_backend: str = ""
    ) -> None:
        self.settings = settings
        self._listed = bool(engines)
        self.engines = [Engine(address) for address in dict.fromkeys(engines or [""])]
        self._default = default_backend

    def default_backend(self) -> str:
        if not self._default:
            self._default = "docker" if self._listed or self.engines[0].answers() else "local"
        return self._default

    def own_backends(self, backends: Collection[str]) -> dict[str, Backend]:
        """Those that need no engine."""
        kinds = {"local": LocalBackend, "apptainer": ApptainerBackend}
        return {name: kind(self.settings) for name, kind in kinds.items() if name in backends}

    def hosts(self, backends: Collection[str]) -> list[Host]:
        here = Host(HERE, usable_cpus(), local_gpus(), self.own_backends(backends))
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
                        here.backends |= host.backends  # One machine: one lease on each GPU.
                    else:
                        hosts.append(host)
        return [host for host in hosts if host.backends]

    def _ask(self, engine: Engine) -> Host:
        host = Host(engine.name, 1, backends={"docker": DockerBackend(engine, self.settings)})
        try:
            host.cpus = engine.info["NCPU"]
            host.gpus = engine_gpus(engine, self.settings.base_image)
        except HostError as error:
            host.down["docker"] = error
        return host


def gpus_by_backend(hosts: Sequence[Host]) -> dict[str, list[Gpu]]:
    gpus: dict[str, list[Gpu]] = {}
    for host in hosts:
        for backend in host.backends:
            gpus.setdefault(backend, []).extend(host.gpus)
    return gpus
