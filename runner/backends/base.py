"""What every backend provides."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from runner import shipped_files
from runner.cancel import Cancel
from runner.hardware import Gpu
from runner.plan.environment import Environment
from runner.spec.cases import PROJECT

#: Takes a few words on what a build is doing now.
Report = Callable[[str], None]

_AGENT = "_matrix_agent"
_BOOTSTRAP = (
    "import sys; sys.path[: 1 if sys.path[0] == '' else 0] = [sys.argv[1]]; "
    f"from {_AGENT}.guardian import main; main()"
)


@dataclass(frozen=True)
class Launch:
    """What an agent, or a shell, is started with."""

    env: Environment
    #: Path under the staging folder -> the file on this machine.
    files: Mapping[str, Path]
    gpus: Sequence[Gpu] = ()
    #: Whether the agent imports torch, to fork cells from.
    preload: bool = True

    def staged(self) -> dict[str, Path]:
        agent = {f"{_AGENT}/{path.name}": path for path in shipped_files.AGENT.glob("*.py")}
        return {**self.files, **agent}

    def agent_arguments(self, root: str) -> list[str]:
        """What follows `python`."""
        limits = [f"{name}={value}" for name, value in self.env.limits.items()]
        return ["-c", _BOOTSTRAP, root, "fork" if self.preload else "fresh", *limits]

    def variables(self, root: str, inherited: Mapping[str, str]) -> dict[str, str | None]:
        """Those to set, or with None to unset, over the ones `inherited`."""
        variables: dict[str, str | None] = {"PYTHONUNBUFFERED": "1", "PYTHONFAULTHANDLER": "1"}
        variables |= self.env.variables
        folders = [
            f"{root}/{folder}"
            for folder in (PROJECT, f"{PROJECT}/src")
            if any(name.startswith(f"{folder}/") for name in self.files)
        ]
        if folders:
            others = variables.get("PYTHONPATH", inherited.get("PYTHONPATH"))
            variables["PYTHONPATH"] = ":".join([*folders, *([others] if others else [])])
        variables["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
        variables["CUDA_VISIBLE_DEVICES"] = ",".join(gpu.uuid for gpu in self.gpus)
        variables["MATRIX_DEVICE"] = "cuda" if self.gpus else "cpu"
        return variables


class Channel(Protocol):
    """The standard streams of a process. The process ends when its standard input closes."""

    def send(self, data: bytes) -> None: ...

    def lines(self) -> Iterator[bytes]:
        """Standard output, until the process or the connection ends."""

    def errors(self) -> str:
        """The end of standard error."""

    def close(self) -> None:
        """Ends the process and removes what was made for it. May be called again."""


class Backend(Protocol):
    """Methods raise BuildError for an environment's trouble, HostError for the backend's."""

    def identity(self, env: Environment) -> str:
        """What shapes the environment here beyond its recipe, such as the base image's id."""

    def is_built(self, env: Environment) -> bool: ...

    def build(self, env: Environment, report: Report, cancel: Cancel) -> None:
        """Makes the environment whole, or leaves nothing that `is_built` would take for it."""

    def start(self, launch: Launch) -> Channel: ...

    def shell(self, launch: Launch, command: Sequence[str]) -> int:
        """Runs a command, or else a shell, on this process's own standard streams."""

    def check(self) -> None:
        """Raises HostError if the backend has gone away."""
