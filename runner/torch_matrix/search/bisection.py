"""Finds the candidate at which an outcome changes, stepping round those that tell nothing."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from torch_matrix.model.cell import Cell
from torch_matrix.search.oracle import BisectOracle, Verdict

#: Cheap candidates may make a whole search so much longer than the longest plain one.
_MOST_FURTHER_STEPS = 2


@dataclass(frozen=True)
class Boundary:
    """Holds the candidates on either side of a change."""

    good: str
    bad: str
    #: The candidates between the two. Each was tried and told nothing.
    unknown: tuple[str, ...]


@dataclass(frozen=True)
class Bisected:
    """Says where the change is, and whether repeats rule out chance."""

    #: None where the runs do not show where the change is.
    boundary: Boundary | None
    confirmed: bool
    #: The candidates that were judged, from the good end to the bad one.
    tried: list[str]


def bisect(
    names: Sequence[str],
    cell_of: Callable[[str], Cell],
    oracle: BisectOracle,
    prepare: Callable[[str, list[str]], None] | None = None,
    cheap: Collection[str] = (),
) -> Bisected:
    """Search candidates that lead from a good one to a bad one, forward or back in time.

    `prepare` is told of each before it is tried, and of those that may be tried after it. Where
    repeats show a good candidate to be bad, the search goes on before it. `cheap` ones
    are tried first, where that adds few steps.
    """
    verdicts: dict[str, Verdict] = {names[0]: True, names[-1]: False}

    def answer(boundary: Boundary | None, confirmed: bool) -> Bisected:
        return Bisected(boundary, confirmed, [name for name in names if name in verdicts])

    oracle.judge(cell_of(names[-1]))  # It may show that the failure comes only at times.
    while verdicts[names[0]]:
        good, bad = _open_range(names, verdicts)
        boundary = Boundary(names[good], names[bad], tuple(names[good + 1 : bad]))
        if not oracle.judge(cell_of(boundary.good)):
            verdicts[boundary.good] = False
        elif name := _next_to_try(names, verdicts, cheap):
            upcoming = (_next_to_try(names, verdicts | {name: end}, cheap) for end in (True, False))
            if prepare:
                prepare(name, list(filter(None, upcoming)))
            verdicts[name] = oracle.judge(cell_of(name))
        elif oracle.tells_apart(cell_of(boundary.good), cell_of(boundary.bad)):
            return answer(boundary, confirmed=True)
        elif oracle.judge(cell_of(boundary.good)):
            return answer(boundary if oracle.is_steady else None, confirmed=False)
    return answer(None, confirmed=False)


def _next_to_try(
    names: Sequence[str], verdicts: Mapping[str, Verdict], cheap: Collection[str]
) -> str | None:
    """Return the candidate to try after those with a verdict, or None if the search is over."""
    good, bad = _open_range(names, verdicts)
    untried = [index for index in range(good + 1, bad) if names[index] not in verdicts]
    # Candidates that cannot be built come in runs, so the widest stretch without one is halved.
    tried = [good, bad, *(index for index in range(good, bad) if names[index] in verdicts)]
    if not untried:
        return None
    allowed = _halvings(len(names) - 1) + _MOST_FURTHER_STEPS - (len(verdicts) - 2)
    preferred = [
        index
        for index in untried
        if names[index] in cheap and 1 + _halvings(max(index - good, bad - index)) <= allowed
    ]
    return names[max(preferred or untried, key=lambda i: min(abs(i - other) for other in tried))]


def _halvings(distance: int) -> int:
    """Return the most steps that it takes to bring two candidates so far apart side by side."""
    return (distance - 1).bit_length()


def _open_range(names: Sequence[str], verdicts: Mapping[str, Verdict]) -> tuple[int, int]:
    """Return the positions of the first bad candidate, and of the last good one before it."""
    last = len(names) - 1
    bad = next((index for index in range(1, last) if verdicts.get(names[index]) is False), last)
    good = max((index for index in range(bad) if verdicts.get(names[index])), default=0)
    return good, bad
