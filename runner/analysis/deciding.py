"""Chooses the cell to run where several conditions fit the measured cells equally well."""

from collections.abc import Callable, Iterator, Sequence

from runner.analysis.axes import version_key
from runner.analysis.factors import Clause, Evidence, Point, Term
from runner.model.result import Result
from runner.util.versions import minor, release

#: The (CUDA, Python) pairs that a torch release was published for, oldest first; none if unknown.
Published = Callable[[str], Sequence[tuple[str, str]]]

_BUILD = ("torch", "cuda", "python")
_MAX_STARTS = 6


def deciding_point(
    evidence: Evidence,
    failing: dict[int, Result],
    clause: Clause,
    rivals: Sequence[Clause],
    published: Published,
) -> tuple[Point, list[Clause]]:
    """A point where the clause holds and as many rivals as possible do not, and those rivals."""
    named = {term.factor for rival in rivals for term in rival if term not in clause}
    starts = {tuple(evidence.points[n][f] for f in named): n for n in failing}
    indexes = list(starts.values())
    options = []
    for index in indexes[:: -(-len(indexes) // _MAX_STARTS)]:
        start = evidence.points[index]
        builds = list(_builds(evidence, start, failing[index], named, published))
        fixed = set(_build_axes(evidence).values()) if builds else set()
        for point in builds or [start]:
            if _holds(clause, point):
                point = _escape(evidence, point, clause, rivals, fixed)
                told = [rival for rival in rivals if not _holds(rival, point)]
                options.append((-len(told), evidence.distance(start, point), point, told))
    best = min(options, key=lambda option: option[:2], default=None)
    return (best[2], best[3]) if best else ((), [])


def _build_axes(evidence: Evidence) -> dict[str, int]:
    return {
        f.name: n for n, f in enumerate(evidence.factors) if f.name in _BUILD and not f.is_param
    }


def _builds(
    evidence: Evidence, start: Point, cell: Result, named: set[int], published: Published
) -> Iterator[Point]:
    """The point moved to each build that exists and differs only in what the rivals name."""
    axes = _build_axes(evidence)
    free = {name for name, factor in axes.items() if factor in named}
    own = dict(zip(_BUILD, (release(cell.torch), cell.cuda, minor(cell.python)), strict=True))
    if not free or not published(own["torch"]):
        return
    yield start
    if cell.gpu == "cpu" and "cuda" not in axes:
        own["cuda"] = ""  # Any will do.
    for torch in evidence.values(axes["torch"]) if "torch" in free else [own["torch"]]:
        for cuda, python in reversed(published(torch)):
            build = {"torch": torch, "cuda": cuda, "python": python}
            kept = all(name in free or own[name] in ("", build[name]) for name in _BUILD)
            if kept and (cuda != "cpu" or cell.gpu == "cpu"):
                moved = {axes[name]: build[name] for name in free}
                yield tuple(moved.get(factor, value) for factor, value in enumerate(start))


def _escape(
    evidence: Evidence, point: Point, clause: Clause, rivals: Sequence[Clause], fixed: set[int]
) -> Point:
    """Moves a point out of each rival, by the least step that keeps the clause true."""
    for rival in rivals:
        if _holds(rival, point):
            moves = (
                (*point[: term.factor], value, *point[term.factor + 1 :])
                for term in rival
                if term.factor not in fixed and term not in clause
                for value in evidence.values(term.factor)
                if value not in term.values
            )
            allowed = [(evidence.distance(point, to), to) for to in moves if _holds(clause, to)]
            point = min(allowed)[1] if allowed else point
    return point


def _holds(clause: Clause, point: Point) -> bool:
    return all(_admits(term, point[term.factor]) for term in clause)


def _admits(term: Term, value: str) -> bool:
    """As the term reads: a range also admits the versions within it that were not measured."""
    if term.negated:
        return (value,) not in term.spans
    return value in term.values or any(
        version_key(span[0]) < version_key(value) < version_key(span[-1])
        for span in term.spans
        if span[2:]
    )
