"""Finds the release at which an outcome changes, stepping round those that tell nothing."""

from collections.abc import Callable, Mapping, Sequence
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
    verdicts: dict[str, bool | None] = {}
    while (release := next_release(releases, verdicts)) is not None:
        verdicts[release] = is_good(release)
    good, bad = _open_range(releases, verdicts)
    return Boundary(releases[good], releases[bad], tuple(releases[good + 1 : bad]))


def next_release(releases: Sequence[str], verdicts: Mapping[str, bool | None]) -> str | None:
    """Return the release to try after those with a verdict, or None if the search is over."""
    good, bad = _open_range(releases, verdicts)
    untried = [index for index in range(good + 1, bad) if releases[index] not in verdicts]
    # Releases that cannot be built come in runs, so the widest stretch without one is halved.
    tried = [good, bad, *(index for index in range(good, bad) if releases[index] in verdicts)]
    if not untried:
        return None
    return releases[max(untried, key=lambda index: min(abs(index - other) for other in tried))]


def _open_range(releases: Sequence[str], verdicts: Mapping[str, bool | None]) -> tuple[int, int]:
    """Return the positions of the first bad release, and of the last good one before it."""
    last = len(releases) - 1
    bad = next((index for index in range(1, last) if verdicts.get(releases[index]) is False), last)
    good = max((index for index in range(bad) if verdicts.get(releases[index])), default=0)
    return good, bad
