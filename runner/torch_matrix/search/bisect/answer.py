"""What a bisect follows, and what it found."""

from dataclasses import dataclass, field

from torch_matrix.analysis.ratios import Ratio
from torch_matrix.search.bisect.blame import Blame
from torch_matrix.search.bisect.candidates import Candidates
from torch_matrix.search.bisection import Boundary
from torch_matrix.search.oracle import BisectOracle, JudgedRuns, TimeOracle
from torch_matrix.search.subjects import Subject
from torch_matrix.search.timer import Turns


@dataclass
class Bisection:
    """One search and its answer, before that is put into words."""

    candidates: Candidates
    subject: Subject
    oracle: BisectOracle
    #: What is followed: an error, perhaps of one test, or a value, or the time.
    signature: str = ""
    test: str = ""
    value: str = ""
    #: Further cells that change between the ends.
    others: list[Subject] = field(default_factory=list)
    #: None where the runs do not show where the change is.
    boundary: Boundary | None = None
    #: Repeats rule out that the boundary is chance.
    confirmed: bool = False
    #: The candidates that were tried, the oldest first.
    tried: dict[str, JudgedRuns] = field(default_factory=dict)
    blame: Blame | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def is_timed(self) -> bool:
        return isinstance(self.oracle, TimeOracle)

    def turns(self, good: str, bad: str) -> Turns:
        """Return the turns that the two ends took, or the two sides of the boundary."""
        assert isinstance(self.oracle, TimeOracle)
        a, b = (self.candidates.cell(self.subject, name) for name in (good, bad))
        return self.oracle.turns[a, b]

    @property
    def ratio(self) -> Ratio | None:
        """The time of the boundary's bad side over that of its good side."""
        if not self.is_timed or not self.boundary:
            return None
        return self.turns(self.boundary.good, self.boundary.bad).ratio
