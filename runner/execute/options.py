"""How a run is carried out, and how it tells of its progress."""

from dataclasses import dataclass

from runner.spec.cases import Case
from runner.store.results import Result


@dataclass(frozen=True)
class Options:
    #: Cells at once on a host. None is one on the CPU, or one on each GPU.
    jobs: int | None = None
    #: Overrides each case's own `repeat`.
    repeat: int | None = None
    rerun: bool = False
    #: A new process for every cell.
    fresh: bool = False
    #: Cells at once on each GPU.
    share_gpu: int = 1
    #: A new process for every cell, from agents that could also fork.
    fresh_cells: bool = False

    def repeats(self, case: Case) -> int:
        return self.repeat or case.file.repeat


class Progress:
    """Hears of a run as it goes, from any thread. This one keeps silent."""

    def begin(self, to_run: int) -> None:
        pass

    def building(self, name: str, doing: str) -> None:
        """A tab in `doing` parts the step from a detail that changes often."""

    def built(self, name: str, seconds: float, trouble: str) -> None:
        pass

    def finished(self, result: Result) -> None:
        pass

    def note(self, text: str) -> None:
        pass
