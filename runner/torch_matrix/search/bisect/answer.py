"""What a bisect measured, whatever it chose from and whatever it followed."""

from dataclasses import dataclass, field

from torch_matrix.analysis.ratios import Ratio
from torch_matrix.analysis.release_search import Boundary
from torch_matrix.analysis.release_trials import Runs
from torch_matrix.model.result import Result
from torch_matrix.search.bisect.blame import Blame
from torch_matrix.search.bisect.candidates import Candidates
from torch_matrix.search.subjects import Subject


@dataclass(frozen=True)
class Step:
    """One candidate that was tried."""

    name: str
    #: One that failed as the bad end does, else the first.
    result: Result
    runs: Runs


@dataclass
class Bisection:
    """The answer of one search, before it is put into words."""

    candidates: Candidates
    subject: Subject
    #: None where the runs do not show where the change is.
    boundary: Boundary | None
    #: Repeats rule out that the boundary is chance.
    confirmed: bool
    #: The oldest first.
    steps: list[Step]
    #: What was followed: an error, perhaps of one test, or a value, or the time.
    signature: str = ""
    test: str = ""
    value: str = ""
    is_timed: bool = False
    #: The time of the boundary's bad side over that of its good side.
    ratio: Ratio | None = None
    #: Further cells that change between the ends.
    others: list[Subject] = field(default_factory=list)
    blame: Blame | None = None
    notes: list[str] = field(default_factory=list)

    def step(self, name: str) -> Step:
        return next(step for step in self.steps if step.name == name)


@dataclass
class RunCounts:
    """How many cells ran for the first time, were reused, and were repeated."""

    ran: int = 0
    reused: int = 0
    repeats: int = 0


def oldest_first(candidates: Candidates, steps: dict[str, Step]) -> list[Step]:
    names = reversed(candidates.names) if candidates.is_backwards else candidates.names
    return [steps[name] for name in names if name in steps]
