"""Puts into words what tells the failing cells of a case from its passing ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from torch_matrix.analysis.axes import UNSET, points_of
from torch_matrix.analysis.deciding import Published, deciding_point
from torch_matrix.analysis.factors import Clause, Factor, Measurements, Term
from torch_matrix.analysis.suspects import Suspect, suspects, versions_of
from torch_matrix.analysis.wording import FactorChange, say_condition, say_doubt, say_suspects
from torch_matrix.model.result import Result, Run

_MAX_NAMED = 3
#: What another release of torch brings with it.
_WITH_TORCH = ("cuda", "cudnn", "python")


@dataclass(frozen=True)
class Trigger:
    """Says when a case fails. The words are "" if no short condition fits."""

    words: str
    #: How many alternatives the words join by "or".
    clauses: int
    doubt: str
    #: The packages that differ along with torch.
    suspects: Sequence[Suspect]
    #: The positions of the factors that the words name.
    factors: frozenset[int]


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
        """Return the shortest condition, in what the user varied. The rest goes into its doubt."""
        separation = self._measurements.separate(failing)
        factors = list(self._factors)
        clauses = []
        found: list[Suspect] = []
        for clause in separation.clauses:
            own = self._suspects(clause, failing)
            found += [suspect for suspect in own if suspect not in found]
            terms = []
            for suspect in [suspect for suspect in own if suspect.is_varied][:_MAX_NAMED]:
                spans = tuple((version,) for version in suspect.versions)
                terms.append(Term(len(factors), frozenset(suspect.versions), spans))
                factors.append(Factor(suspect.name, is_package=True))
            clauses.append((*clause, *terms))

        doubts = []
        rivals = separation.rivals
        if found:
            doubts.append(say_suspects(found))
            rivals = tuple(r for r in rivals if all(term.factor != self._packages for term in r))
        if rivals:
            doubts.append(
                self._doubt(failing, separation.clauses[0], rivals[:_MAX_NAMED], published)
            )
        named = frozenset(term.factor for clause in separation.clauses for term in clause)
        words = say_condition(clauses, factors)
        return Trigger(words, len(clauses), " ".join(doubts), found, named)

    def is_one_step(self, failing: Sequence[int], trigger: Trigger) -> bool:
        """Return whether a condition cuts one axis in two, as `torch 2.6 and later` does."""
        if len(trigger.factors) != 1:
            return False
        (factor,) = trigger.factors
        bad, good = ({self._points[n][factor] for n in side} for side in (failing, self._passing))
        in_order = [value in bad for value in self._factors[factor].scale if value in bad | good]
        steps = sum(a != b for a, b in pairwise(in_order))
        return len(bad | good) == 2 or (steps == 1 and len(in_order) == len(bad | good))

    def changes(self, pair: tuple[int, int], trigger: Trigger) -> tuple[FactorChange, ...]:
        """Return what differs from one cell to another, with suspects in place of `packages`."""
        old, new = (self._points[index] for index in pair)
        other_torch = self._torch is not None and old[self._torch] != new[self._torch]
        changes = []
        for n, factor in enumerate(self._factors):
            if not (trigger.suspects and n == self._packages):
                follows = other_torch and factor.name in _WITH_TORCH and not factor.is_param
                changes.append(
                    FactorChange(factor, old[n], new[n], follows and n not in trigger.factors)
                )
        before, after = (versions_of(self._cells[index], self._run) for index in pair)
        for name, suspect in list({s.name: s for s in trigger.suspects}.items())[:_MAX_NAMED]:
            versions = before.get(name, UNSET), after.get(name, UNSET)
            changes.append(
                FactorChange(Factor(name, is_package=True), *versions, not suspect.is_varied)
            )
        return tuple(change for change in changes if change.old != change.new)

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
