"""Defines what every backend provides."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Protocol

from torch_matrix.backends.launch import Launch
from torch_matrix.model.environment import Environment
from torch_matrix.util.cancel import Cancel
from torch_matrix.util.programs import Report


class Channel(Protocol):
    """Connects to the standard streams of a process, which ends when its input closes."""

    def send(self, data: bytes) -> None: ...

    def lines(self) -> Iterator[bytes]:
        """Yield standard output, until the process or the connection ends."""

    def errors(self) -> str:
        """Return the end of standard error."""

    def fetch(self, folder: str, target: Path) -> None:
        """Bring the plain files of a folder under the agent's root into `target`, a new folder."""

    def close(self) -> None:
        """End the process and remove what was made for it. Safe to call twice."""


class Backend(Protocol):
    """Builds and starts environments. Raises BuildError, or HostError if it is itself at fault."""

    @property
    def is_remote(self) -> bool:
        """Return whether it runs on another machine, which does not see this one's disk."""
        return False

    def identity(self, env: Environment) -> str:
        """Return what shapes the environment beyond its recipe, such as its image's id."""

    def contents(self, env: Environment) -> str:
        """Return the part of the identity that changes with what is installed."""
        return self.identity(env)

    def python(self, env: Environment) -> Path | None:
        """Return the environment's Python, if this machine can run it as it is."""
        return None

    def image(self, env: Environment) -> Path | None:
        """Return the environment's image, if it is a file of this machine."""
        return None

    def parts(self, env: Environment) -> list[str | Path]:
        """Return the parts of the cache that the environment is made of, built or not."""
        return []

    def notes(self, env: Environment) -> list[str]:
        """Return what the user should know about how a built environment is started."""
        return []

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
