"""What every backend provides."""

from collections.abc import Iterator, Sequence
from typing import Protocol

from runner.backends.launch import Launch
from runner.build.programs import Report
from runner.model.environment import Environment
from runner.util.cancel import Cancel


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

    def inherited(self, env: Environment) -> dict[str, str]:
        """Return the variables that its processes start from: the machine's, or the image's."""

    def start(self, launch: Launch) -> Channel: ...

    def shell(self, launch: Launch, command: Sequence[str]) -> int:
        """Runs a command, or else a shell, on this process's own standard streams."""

    def check(self) -> None:
        """Raises HostError if the backend has gone away."""
