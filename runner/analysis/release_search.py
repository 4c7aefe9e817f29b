"""Finds the release at which an outcome changes, stepping round those that tell nothing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Boundary:
    """Holds the releases on either side of a change."""

    good: str
    bad: str
    #: The releases between the two. Each was tried and told nothing.
    unknown: tuple[str, ...]


def find_boundary(releases: Sequence[str], is_good: Callable[[str], bool | None]) -> Boundary:
    """Bisect `releases`, which lead from a good one to a bad one, forward or back in time."""
    good, bad = 0, len(releases) - 1
    unknown: set[int] = set()
    while untried := [index for index in range(good + 1, bad) if index not in unknown]:
        # Releases that cannot be built come in runs, so the widest stretch without one is halved.
        tried = sorted({good, bad} | {index for index in unknown if good < index < bad})
        index = max(untried, key=lambda index: min(abs(index - other) for other in tried))
        answer = is_good(releases[index])
        if answer is None:
            unknown.add(index)
        elif answer:
            good = index
        else:
            bad = index
    return Boundary(releases[good], releases[bad], tuple(releases[good + 1 : bad]))
