"""Puts into words what tells the failing cells of a case from its passing ones."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch_matrix.analysis.axes import UNSET, points_of
from torch_matrix.analysis.deciding import Published, deciding_point
from torch_matrix.analysis.factors import Clause, Factor, Measurements, Term
from torch_matrix.analysis.suspects import Suspect, suspects, versions_of
from torch_matrix.analysis.wording import say_change, say_condition, say_doubt, say_suspects
from torch_matrix.model.result import Result, Run

_MAX_NAMED = 3


@dataclass(frozen=True)
class Trigger:
    """Says when a case fails. The words are "" if no short condition fits."""

    words: str
    #: How many alternatives the words join by "or".
    clauses: int
    doubt: str
    #: The packages that differ along with torch.
    suspects: Sequence[Suspect]


class Conditions:
    """Searches measured cells for conditions. Cells are given by their positions."""

    def __init__(
        self, cells: list[Result], run: Run, on_cpu: bool, axes_only: bool = False
    ) -> None:
        """Index the cells. `on_cpu` is for a failure on the CPU, which CUDA cannot explain."""
        self._cells, self._run = cells, run
        self._passing = [index for index, cell in enumerate(cells) if cell.status == "pass"]
        self._factors, self._points = points_of(cells, run, on_cpu, axes_only)
        self._measurements = Measurements(self._factors, self._points, self._passing)
        self._package_axes = {factor.name for factor in self._factors if factor.is_package}
        axes = {f.name: n for n, f in enumerate(self._factors) if not (f.is_param or f.is_package)}
        self._torch, self._packages = axes.get("torch"), axes.get("packages")

    def nearest(self, failing: Sequence[int]) -> tuple[int, int] | None:
        """Return the failing and the passing cell that differ least."""
        return self._measurements.nearest(failing)

    def condition(self, failing: Sequence[int], published: Published) -> Trigger:
        """Return the shortest condition, with the packages that differ where it names torch."""
        separation = self._measurements.separate(failing)
        factors = list(self._factors)
        clauses = []
        found: list[Suspect] = []
        for clause in separation.clauses:
            own = self._suspects(clause, failing)
            found += [suspect for suspect in own if suspect not in found]
            terms = []
            for suspect in own[:_MAX_NAMED]:
                spans = tuple((version,) for version in suspect.versions)
                terms.append(Term(len(factors), frozenset(suspect.versions), spans))
                factors.append(Factor(suspect.name, is_package=True))
            clauses.append((*terms, *clause))

        doubts = []
        rivals = separation.rivals
        if found:
            doubts.append(say_suspects(found))
            rivals = tuple(r for r in rivals if all(term.factor != self._packages for term in r))
        if rivals:
            doubts.append(
                self._doubt(failing, separation.clauses[0], rivals[:_MAX_NAMED], published)
            )
        return Trigger(say_condition(clauses, factors), len(clauses), " ".join(doubts), found)

    def change(self, pair: tuple[int, int], found: Sequence[Suspect]) -> str:
        """Say what differs from one cell to another, with suspects in place of `packages`."""
        names = list(dict.fromkeys(suspect.name for suspect in found))[:_MAX_NAMED]
        kept = [n for n in range(len(self._factors)) if not names or n != self._packages]
        factors = [Factor(name, is_package=True) for name in names]
        factors += [self._factors[n] for n in kept]
        points = []
        for index in pair:
            versions = versions_of(self._cells[index], self._run) if names else {}
            own = [versions.get(name, UNSET) for name in names]
            points.append((*own, *(self._points[index][n] for n in kept)))
        return say_change(points[0], points[1], factors)

    def _suspects(self, clause: Clause, failing: Sequence[int]) -> list[Suspect]:
        """Compare the cells that the clause admits with those that only its torch shuts out."""
        rest = [term for term in clause if term.factor != self._torch]
        if len(rest) == len(clause):
            return []
        bad, good = self._within(clause, failing), self._within(rest, self._passing)
        # A package that is an axis is a rival condition already.
        return [s for s in suspects(bad, good, self._run) if s.name not in self._package_axes]

    def _within(self, terms: Sequence[Term], indexes: Sequence[int]) -> list[Result]:
        for term in terms:
            indexes = [n for n in indexes if self._points[n][term.factor] in term.values]
        return [self._cells[n] for n in indexes]

    def _doubt(
        self, failing: Sequence[int], clause: Clause, rivals: Sequence[Clause], published: Published
    ) -> str:
        cells = {n: self._cells[n] for n in failing}
        point, told = deciding_point(self._measurements, cells, clause, rivals, published)
        return say_doubt(clause, rivals, point, told, self._factors)
