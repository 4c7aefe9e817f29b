"""The shortest condition that separates failing points from passing ones.

A point gives each factor a value. Sets of points are integers used as bit masks, which keeps the
search exact and still quick over tens of thousands of points.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import groupby, islice
from operator import and_

#: A condition that names more values and ranges than this explains nothing.
MAX_LENGTH = 8
MAX_CLAUSES = 3
#: About how many equally near pairs of points are ranked by the size of their steps.
_MAX_PAIRS = 100
#: How many points a clause is grown from, where no one clause fits.
_SEEDS = 4
#: The search ends where the best clause covers less than one in so many of the open points.
_HOPELESS = 2 * MAX_CLAUSES

Point = tuple[str, ...]


@dataclass(frozen=True)
class Factor:
    """Describes an axis, setting or parameter in which cells differ."""

    name: str
    is_param: bool = False
    #: The values that have an order, ascending. Only these form ranges.
    scale: tuple[str, ...] = ()
    #: Changed only where no other change gives a passing point.
    costly: bool = False
    is_package: bool = False


@dataclass(frozen=True)
class Term:
    """Says that a factor has one of some values."""

    #: The factor's position. Of two conditions of one length, the earlier factors win.
    factor: int
    values: frozenset[str]
    #: How to say it: each span is one value or a range of neighbours.
    spans: tuple[tuple[str, ...], ...]
    #: The spans name what is left out.
    negated: bool = False


#: Terms that all hold.
Clause = tuple[Term, ...]


@dataclass(frozen=True)
class Separation:
    """Holds the conditions that tell failing points from passing ones."""

    #: Any of these holds in each failing point, and none in a passing one. Empty where no point
    #: passes or no short condition exists.
    clauses: tuple[Clause, ...] = ()
    #: Other conditions that are as short and fit the points as well.
    rivals: tuple[Clause, ...] = ()


def _mask_of(indexes: Iterable[int]) -> int:
    chosen = list(indexes)
    bits = bytearray(max(chosen, default=0) // 8 + 1)
    for index in chosen:
        bits[index >> 3] |= 1 << (index & 7)
    return int.from_bytes(bits, "little")


def _members(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


class Measurements:
    """Holds the measured points of one case, and searches them for conditions."""

    def __init__(
        self, factors: Sequence[Factor], points: Sequence[Point], passing: Iterable[int]
    ) -> None:
        self.factors = factors
        self.points = points
        self._passing = _mask_of(passing)
        self._ranks = [{value: n for n, value in enumerate(f.scale)} for f in factors]
        self._masks: list[dict[str, int]] = []
        for position in range(len(factors)):
            where: dict[str, list[int]] = {}
            for index, point in enumerate(points):
                where.setdefault(point[position], []).append(index)
            self._masks.append({value: _mask_of(found) for value, found in where.items()})
        self._varying = [n for n, masks in enumerate(self._masks) if len(masks) > 1]

    def separate(self, failing: Sequence[int]) -> Separation:
        if not self._passing:
            return Separation()
        if found := self._shortest(failing):
            return Separation(found[:1], found[1:])
        return Separation(self._alternatives(failing))

    def nearest(self, failing: Sequence[int]) -> tuple[int, int] | None:
        """Return the failing and the passing point that differ least."""
        return self._nearest(failing, keep_costly=True) or self._nearest(failing, keep_costly=False)

    def values(self, factor: int) -> Iterable[str]:
        return self._masks[factor].keys()

    def passing_values(self, factor: int) -> list[str]:
        return [value for value, mask in self._masks[factor].items() if mask & self._passing]

    def distance(self, old: Point, new: Point) -> tuple[int, int, list[int]]:
        """Rank a change: few factors first, then small steps, then the earlier factors."""
        changed = [n for n in range(len(old)) if old[n] != new[n]]
        return len(changed), sum(self._step(n, old[n], new[n]) for n in changed), changed

    def _step(self, factor: int, old: str, new: str) -> int:
        """Return how far apart two values are. Of two neighbours, the newer is nearer."""
        ranks = self._ranks[factor]
        if old in ranks and new in ranks:
            steps = ranks[new] - ranks[old]
            return 2 * steps - 1 if steps > 0 else -2 * steps
        return 2 * len(ranks) + 1

    def _nearest(self, failing: Sequence[int], keep_costly: bool) -> tuple[int, int] | None:
        fewest = len(self._varying)
        pairs: list[tuple[int, int]] = []
        for index in failing:
            point = self.points[index]
            within = [self._passing] * (fewest + 1)  # [n]: those that differ in n factors at most
            for factor in self._varying:
                same = self._masks[factor][point[factor]]
                free = not (keep_costly and self.factors[factor].costly)
                for n in range(fewest, -1, -1):
                    within[n] = within[n] & same | (within[n - 1] if n and free else 0)
            if not within[fewest]:
                continue
            least = next(n for n, mask in enumerate(within) if mask)
            if least < fewest:
                fewest, pairs = least, []
            if len(pairs) < _MAX_PAIRS:
                pairs += [(index, other) for other in islice(_members(within[least]), _MAX_PAIRS)]
            elif fewest <= 1:
                break
        return min(
            pairs, key=lambda p: self.distance(self.points[p[0]], self.points[p[1]]), default=None
        )

    def _mask(self, term: Term) -> int:
        mask = 0
        for value in term.values:
            mask |= self._masks[term.factor][value]
        return mask

    def _covered(self, clause: Iterable[Term]) -> int:
        mask = -1
        for term in clause:
            mask &= self._mask(term)
        return mask

    def _exact(self, factor: int, values: frozenset[str]) -> Term:
        """Return the shortest term that admits exactly these values."""
        scale, ranks = self.factors[factor].scale, self._ranks[factor]
        spans: list[tuple[str, ...]] = []
        ordered = sorted(ranks[value] for value in values if value in ranks)
        for _, run in groupby(enumerate(ordered), key=lambda pair: pair[1] - pair[0]):
            spans.append(tuple(scale[rank] for _, rank in run))
        spans += [(value,) for value in sorted(values) if value not in ranks]
        if len(self._masks[factor]) - len(values) < len(spans):
            others = sorted(self._masks[factor].keys() - values)
            return Term(factor, values, tuple((value,) for value in others), negated=True)
        return Term(factor, values, tuple(spans))

    def _terms(self, factor: int, values: frozenset[str]) -> Iterator[Term]:
        """Yield the terms that admit all these values: the tightest, and the range around them."""
        if len(values) == len(self._masks[factor]):
            return
        yield (exact := self._exact(factor, values))
        ranks = self._ranks[factor]
        if len(exact.spans) > 1 and all(value in ranks for value in values):
            positions = [ranks[value] for value in values]
            span = self.factors[factor].scale[min(positions) : max(positions) + 1]
            yield Term(factor, frozenset(span), (span,))

    def _shortest(self, failing: Sequence[int]) -> tuple[Clause, ...]:
        """Return every shortest clause that holds in these points and in no passing one."""
        terms = [
            (term, mask)
            for factor in self._varying
            for term in self._terms(factor, frozenset(self.points[n][factor] for n in failing))
            if len(term.spans) <= MAX_LENGTH and self._passing & ~(mask := self._mask(term))
        ]
        for length in range(1, MAX_LENGTH + 1):
            if found := list(_covers(terms, self._passing, length)):
                clauses = [tuple(sorted(c, key=lambda term: term.factor)) for c in found]
                return tuple(sorted(clauses, key=_preference))
        return ()

    def _alternatives(self, failing: Sequence[int]) -> tuple[Clause, ...]:
        """Cover the failing points greedily, with clauses that each admit no passing one."""
        left = _mask_of(failing)
        clauses: list[Clause] = []
        while left and len(clauses) < MAX_CLAUSES:
            open_points = [index for index in failing if left >> index & 1]
            seeds = open_points[:: max(1, len(open_points) // _SEEDS)]
            options = [self._widen(c, left) for seed in seeds for c in self._shortest([seed])[:4]]
            if not options:
                return ()
            clauses.append(max(options, key=lambda c: (self._covered(c) & left).bit_count()))
            covered = left & self._covered(clauses[-1])
            if covered.bit_count() * _HOPELESS < left.bit_count():
                return ()
            left ^= covered
        too_long = sum(len(term.spans) for clause in clauses for term in clause) > MAX_LENGTH
        return () if left or too_long else tuple(clauses)

    def _widen(self, clause: Clause, wanted: int) -> Clause:
        """Add to each term the values that bring in wanted points and no passing one."""
        terms = list(clause)
        for position, term in enumerate(clause):
            rest = self._covered(terms[:position] + terms[position + 1 :])
            more = {
                value
                for value, mask in self._masks[term.factor].items()
                if mask & rest & wanted and not mask & rest & self._passing
            }
            terms[position] = self._exact(term.factor, term.values | more)
        return tuple(terms)


def _covers(terms: list[tuple[Term, int]], passing: int, length: int) -> Iterator[Clause]:
    """Yield, once, each set of terms within the length that excludes every passing point."""
    if not passing:
        yield ()
        return
    untried = [entry for entry in terms if len(entry[0].spans) <= length]
    if reduce(and_, (mask for _, mask in untried), passing):
        return
    point = passing & -passing
    for term, mask in [entry for entry in untried if not entry[1] & point]:
        untried = [entry for entry in untried if entry[0] is not term]
        others = [entry for entry in untried if entry[0].factor != term.factor]
        for rest in _covers(others, passing & mask, length - len(term.spans)):
            yield (term, *rest)


def _preference(clause: Clause) -> tuple[int, int, list[int]]:
    return len(clause), sum(term.negated for term in clause), [term.factor for term in clause]
