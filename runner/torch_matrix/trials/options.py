"""How a run is carried out, and how it tells of its progress."""

from dataclasses import dataclass

from torch_matrix.errors import InputError
from torch_matrix.model.case import Case
from torch_matrix.model.result import Result, Run


@dataclass(frozen=True)
class Options:
    """How cells are run."""

    #: Cells at once on a host. None is one on each GPU; on the CPU, one script or a few suites.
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
    #: The place and signature of failures that were seen already with no neighbour to blame.
    known_failures: frozenset[tuple[tuple[str, ...], str]] = frozenset()
    #: No stored result is taken. Unlike `rerun`, this leaves the environments as they are.
    reuses_nothing: bool = False
    #: Take stored passes of cells that are not sealed, too.
    reuse: bool = False
    #: The run has a GPU, beside which the CPU is only a control.
    has_gpu_column: bool = False
    #: Globs of files to keep at any size. With None, as in a search, a cell's files are kept only
    #: if its case has `artifacts`.
    artifacts: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        for name, most in (("jobs", 512), ("repeat", 1000), ("share_gpu", 64)):
            value = getattr(self, name)
            if value is not None and not 1 <= value <= most:
                raise InputError(f"{name} cannot be {value}", f"Give a number from 1 to {most}.")
        for pattern in self.artifacts or ():
            if not pattern or pattern.startswith("/") or ".." in pattern.split("/"):
                raise InputError(
                    f"--artifacts: {pattern!r} is not under the folder that the command starts in",
                    "Write it like 'out/*.png'.",
                )
        if self.reuse and self.rerun:
            raise InputError("--reuse and --rerun contradict each other", "Give one of them.")

    def repeats(self, case: Case) -> int:
        return self.repeat or case.file.repeat


class Progress:
    """Is told of a run as it goes, from any thread. Subclass it: this one shows nothing."""

    def begin(self, to_run: int) -> None:
        """So many more cells are about to run."""

    def building(self, name: str, doing: str) -> None:
        """A build has reached a step. After a tab, `doing` has a detail that changes often."""

    def built(self, name: str, seconds: float, trouble: str) -> None:
        """A build has ended. `trouble` is empty if it worked."""

    def finished(self, result: Result) -> None:
        """A cell has ended."""

    def table(self, run: Run) -> None:
        """Every cell has ended, and some will now run again. It may be told more than once."""

    def note(self, text: str) -> None:
        """There is something that the user should know."""
