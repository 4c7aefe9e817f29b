"""Finds the release at which an outcome changes, stepping round those that tell nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Boundary:
    good: str
    bad: str
    #: The releases between the two. Each was tried and told nothing.
    unknown: tuple[str, ...]


def find_boundary(releases: Sequence[str], is_good: Callable[[str], bool | None]) -> Boundary:
    """`releases` lead from one known to be good to one known to be bad, forward or back in time."""
    good, bad = 0, len(releases) - 1
    unknown: set[int] = set()
    while untried := [place for place in range(good + 1, bad) if place not in unknown]:
        # Releases that cannot be built come in runs, so the widest stretch without one is halved.
        walls = sorted({good, bad} | {place for place in unknown if good < place < bad})
        place = max(untried, key=lambda place: min(abs(place - wall) for wall in walls))
        answer = is_good(releases[place])
        if answer is None:
            unknown.add(place)
        elif answer:
            good = place
        else:
            bad = place
    return Boundary(releases[good], releases[bad], tuple(releases[good + 1 : bad]))
