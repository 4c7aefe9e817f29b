"""Defines what every backend provides."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from torch_matrix.backends.launch import Launch
from torch_matrix.build.programs import Report
from torch_matrix.model.environment import Environment
from torch_matrix.util.cancel import Cancel


class Channel(Protocol):
    """Connects to the standard streams of a process, which ends when its input closes."""

    def send(self, data: bytes) -> None: ...

    def lines(self) -> Iterator[bytes]:
        """Yield standard output, until the process or the connection ends."""

    def errors(self) -> str:
        """Return the end of standard error."""

    def close(self) -> None:
        """End the process and remove what was made for it. Safe to call twice."""


class Backend(Protocol):
    """Builds and starts environments. Raises BuildError, or HostError if it is itself at fault."""

    def identity(self, env: Environment) -> str:
        """Return what shapes the environment beyond its recipe, such as the base image's id."""

    def notes(self, env: Environment) -> list[str]:
        """Return what the user should know about how a built environment is started."""

    def is_built(self, env: Environment) -> bool: ...

    def build(self, env: Environment, report: Report, cancel: Cancel) -> None:
        """Build the environment completely, or leave nothing that `is_built` would accept."""

    def inherited(self, env: Environment) -> dict[str, str]:
        """Return the variables that its processes start from: the machine's, or the image's."""

    def start(self, launch: Launch) -> Channel: ...

    def shell(self, launch: Launch, command: Sequence[str]) -> int:
        """Run a command, or else a shell, on this process's own standard streams."""

    def check(self) -> None:
        """Raise HostError if the backend is unreachable."""
