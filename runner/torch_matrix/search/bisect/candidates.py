"""What a bisect chooses from: releases of torch or of a package, commits, or days."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from torch_matrix.errors import InputError
from torch_matrix.model.cell import Cell
from torch_matrix.model.environment import Environment
from torch_matrix.search.bisection import Boundary
from torch_matrix.search.subjects import Subject


class Candidates(ABC):
    """A list that leads from the good end to the bad one, and the cell to run for each entry."""

    #: `release`, `commit` or `day`.
    noun = "release"
    #: The package whose releases they are.
    package = ""
    #: Whether packages that nobody named may differ between two of them.
    moves_packages = False

    def __init__(self, oldest_first: Sequence[str], good: str, backend: str) -> None:
        if len(oldest_first) < 2:
            raise InputError(f"--good and --bad are both {good}", f"Give two {self.noun}s.")
        #: The good end is the later one, so the search is for a fix.
        self.is_backwards = good != oldest_first[0]
        self.names = tuple(reversed(oldest_first) if self.is_backwards else oldest_first)
        self.backend = backend
        self._environments: dict[str, Environment] = {}
        self._cells: dict[tuple[Subject, str], Cell] = {}

    @abstractmethod
    def _make_environment(self, name: str) -> Environment:
        """Return a candidate's environment, which need not be built yet."""

    def environment(self, name: str) -> Environment:
        if name not in self._environments:
            self._environments[name] = self._make_environment(name)
        return self._environments[name]

    def subject(self, subject: Subject, name: str) -> Subject:
        """Return what a candidate runs in place of the user's case."""
        return subject

    def cell(self, subject: Subject, name: str) -> Cell:
        """Return the same cell each time, since a sampler keeps its runs under it."""
        if (subject, name) not in self._cells:
            self._cells[subject, name] = self.subject(subject, name).cell(self.environment(name))
        return self._cells[subject, name]

    def already_here(self) -> list[str]:
        """Return the candidates that can be tried without a large download."""
        return []

    def short(self, name: str) -> str:
        """Return a candidate's name as a sentence has it."""
        return name

    def title(self, text: str) -> str:
        """Say what some short names are: `torch 1.7.0 or 1.7.1`."""
        return f"{self.package or self.noun} {text}"

    def pin(self, name: str) -> str:
        """Return what to install, or to check out, to get a candidate."""
        return f"{self.package}=={name}"

    def notes(self, boundary: Boundary) -> list[str]:
        return []

    def within(self, boundary: Boundary) -> "Candidates | None":
        """Return finer candidates that a boundary stands for, if there are any."""
        return None

    def to_blame(
        self, causes: list[str], versions: dict[str, str], boundary: Boundary
    ) -> list[str]:
        """Choose among packages that cannot be moved apart. `versions` are the later side's."""
        return causes
