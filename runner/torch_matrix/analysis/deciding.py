"""Chooses the cell to run where several conditions fit the measured cells equally well."""

from collections.abc import Callable, Iterator, Sequence

from torch_matrix.analysis.factors import Clause, Measurements, Point, Term
from torch_matrix.model.result import Result
from torch_matrix.util.versions import minor, numbers, release, version_key

#: The (CUDA, Python) pairs that a torch release was published for, oldest first; none if unknown.
Published = Callable[[str], Sequence[tuple[str, str]]]

_BUILD = ("torch", "cuda", "python")
_MAX_STARTS = 6


def deciding_point(
    measurements: Measurements,
    failing: dict[int, Result],
    clause: Clause,
    rivals: Sequence[Clause],
    published: Published,
) -> tuple[Point, list[Clause]]:
    """Return a point where the clause holds and the most rivals do not, and those rivals."""
    named = {term.factor for rival in rivals for term in rival if term not in clause}
    starts = {tuple(measurements.points[n][f] for f in named): n for n in failing}
    indexes = list(starts.values())
    options = []
    for index in indexes[:: -(-len(indexes) // _MAX_STARTS)]:
        start = measurements.points[index]
        builds = list(_builds(measurements, start, failing[index], named, published))
        fixed = set(_build_axes(measurements).values()) if builds else set()
        for point in builds or [start]:
            if _holds(clause, point) and _moves_toward_a_pass(measurements, start, point):
                point = _escape(measurements, point, clause, rivals, fixed)
                told = [rival for rival in rivals if not _holds(rival, point)]
                options.append((-len(told), measurements.distance(start, point), point, told))
    best = min(options, key=lambda option: option[:2], default=None)
    return (best[2], best[3]) if best else ((), [])


def _moves_toward_a_pass(measurements: Measurements, start: Point, point: Point) -> bool:
    """Return whether each version moves toward one that passes. Python 3.13 is no test of 3.8."""
    for factor, (old, new) in enumerate(zip(start, point, strict=True)):
        if old != new and numbers(old) and numbers(new):
            passing = [v for v in measurements.passing_values(factor) if v != old and numbers(v)]
            is_later = numbers(new) > numbers(old)
            if not any((numbers(value) > numbers(old)) == is_later for value in passing):
                return False
    return True


def _build_axes(measurements: Measurements) -> dict[str, int]:
    return {
        f.name: n for n, f in enumerate(measurements.factors) if f.name in _BUILD and not f.is_param
    }


def _builds(
    measurements: Measurements, start: Point, cell: Result, named: set[int], published: Published
) -> Iterator[Point]:
    """Yield the point moved to each published build that differs only as the rivals do."""
    axes = _build_axes(measurements)
    free = {name for name, factor in axes.items() if factor in named}
    own = dict(zip(_BUILD, (release(cell.torch), cell.cuda, minor(cell.python)), strict=True))
    if not free or not published(own["torch"]):
        return
    yield start
    if cell.gpu == "cpu" and "cuda" not in axes:
        own["cuda"] = ""  # Any will do.
    for torch in measurements.values(axes["torch"]) if "torch" in free else [own["torch"]]:
        for cuda, python in reversed(published(torch)):
            build = {"torch": torch, "cuda": cuda, "python": python}
            kept = all(name in free or own[name] in ("", build[name]) for name in _BUILD)
            if kept and (cuda != "cpu" or cell.gpu == "cpu"):
                moved = {axes[name]: build[name] for name in free}
                yield tuple(moved.get(factor, value) for factor, value in enumerate(start))


def _escape(
    measurements: Measurements,
    point: Point,
    clause: Clause,
    rivals: Sequence[Clause],
    fixed: set[int],
) -> Point:
    """Move a point out of each rival, by the least step that keeps the clause true."""
    for rival in rivals:
        if _holds(rival, point):
            moves = (
                (*point[: term.factor], value, *point[term.factor + 1 :])
                for term in rival
                if term.factor not in fixed and term not in clause
                for value in measurements.values(term.factor)
                if value not in term.values
            )
            allowed = [(measurements.distance(point, to), to) for to in moves if _holds(clause, to)]
            point = min(allowed)[1] if allowed else point
    return point


def _holds(clause: Clause, point: Point) -> bool:
    return all(_admits(term, point[term.factor]) for term in clause)


def _admits(term: Term, value: str) -> bool:
    """Return whether a term holds. A range also admits versions that were not measured."""
    if term.negated:
        return (value,) not in term.spans
    return value in term.values or any(
        version_key(span[0]) < version_key(value) < version_key(span[-1])
        for span in term.spans
        if span[2:]
    )
