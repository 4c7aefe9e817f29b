"""Finds which of the packages that differ between a bisect's last two candidates matter."""

from dataclasses import dataclass

from torch_matrix.model.cell import Cell
from torch_matrix.search.bisect.candidates import Candidates
from torch_matrix.search.bisection import Boundary
from torch_matrix.search.diff.package_probes import PackageProbes
from torch_matrix.search.narrowing import Narrowing
from torch_matrix.search.oracle import Oracle, Verdict
from torch_matrix.search.subjects import Subject
from torch_matrix.workspace import Workspace


@dataclass(frozen=True)
class Blame:
    """The smallest set of packages that makes the bad candidate good."""

    #: Empty where no set was confirmed.
    causes: list[str]
    #: Those that must move with the causes.
    along: list[str]
    #: For each package that differs, its version on the good side and on the bad; "" for none.
    versions: dict[str, tuple[str, str]]
    #: Some of the causes could not be tried apart.
    are_tied: bool = False

    @property
    def pins(self) -> list[str]:
        """The good side's versions of the set, or of all that differ if there is no set."""
        names = [*self.causes, *self.along] or list(self.versions)
        return [f"{name}=={self.versions[name][0]}" for name in names if self.versions[name][0]]


def blame(
    workspace: Workspace,
    candidates: Candidates,
    subject: Subject,
    boundary: Boundary,
    oracle: Oracle,
) -> Blame:
    """Give the bad candidate ever fewer of the good one's packages."""
    bad, good = candidates.environment(boundary.bad), candidates.environment(boundary.good)
    probes = PackageProbes(workspace, bad, good)
    names = sorted(probes.differing, key=lambda name: name != candidates.package)
    versions = {name: (probes.theirs.get(name, ""), probes.ours.get(name, "")) for name in names}

    def complete(some: list[str]) -> list[str]:
        together = probes.together(some)
        return [name for name in names if name in together]

    def cell_with(some: list[str]) -> Cell:
        rest = f"-and-{len(some) - 2}" if some[2:] else ""
        title = f"{bad.name}-with-{'-'.join(some[:2])}{rest}"
        return subject.cell(bad.with_layer(title, probes.layer(some)))

    def is_good(some: list[str]) -> Verdict:
        return some == names or oracle.judge(cell_with(some))  # All make the good candidate.

    narrowing = Narrowing(is_good, complete)
    causes = narrowing.causes(names)
    moved = complete(causes)
    if not causes or (moved != names and not oracle.confirm(cell_with(moved))):
        return Blame([], [], versions)
    later = probes.theirs if candidates.is_backwards else probes.ours
    named = candidates.to_blame(causes, later, boundary)
    along = [name for name in moved if name not in named]
    return Blame(named, along, versions, bool(narrowing.tied(named)))
