"""Repeats the releases that decide a bisect, and searches again where a repeat overturns one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from torch_matrix.analysis.release_search import Boundary, find_boundary
from torch_matrix.analysis.repeats import MAX_CHANCE, Counts, chance_of_split

#: Runs that a release gets before the search relies on its pass, once the failure is intermittent.
SCREENING_RUNS = 5
#: Runs of one release after which the answer is left in doubt.
MAX_RELEASE_RUNS = 60
_BATCH = 4

#: For each run: True for a pass, False for the failure that is followed, None for anything else.
Runs = list[bool | None]


@dataclass(frozen=True)
class SearchOutcome:
    """Says where a failure starts, and whether repeats rule out chance."""

    #: None where the failure is intermittent and the runs do not show where it starts.
    boundary: Boundary | None
    confirmed: bool


def judge(runs: Runs) -> bool | None:
    """Return whether a release is good. One failure makes it bad; None where it told nothing."""
    if False in runs:
        return False
    return True if True in runs else None


class ReleaseTrials:
    """Searches `releases`, which lead from the good end to the bad one.

    `first` gives a release's first runs. `again` runs releases so many more times each, and gives
    nothing where that would take too long.
    """

    def __init__(
        self,
        releases: Sequence[str],
        first: Callable[[str], Runs],
        again: Callable[[Mapping[str, int]], Mapping[str, Runs]],
    ) -> None:
        self._releases, self._first, self._again = releases, first, again
        self.runs = {release: first(release) for release in (releases[0], releases[-1])}

    def search(self) -> SearchOutcome:
        while judge(self.runs[self._releases[0]]):
            stretch = self._open_stretch()
            if not self._is_good(stretch[0]):
                continue
            boundary = find_boundary(stretch, self._is_good)
            if self._chance(boundary) <= MAX_CHANCE:
                return SearchOutcome(boundary, confirmed=True)
            if not self._repeat(self._next_batch(boundary)):
                return SearchOutcome(None if self.is_intermittent() else boundary, confirmed=False)
        return SearchOutcome(None, confirmed=False)

    def _open_stretch(self) -> Sequence[str]:
        """Return the releases up to the first bad one, from the last good one before it."""
        verdicts = [judge(self.runs.get(release, [])) for release in self._releases]
        bad = verdicts.index(False)
        good = max(index for index in range(bad) if verdicts[index])
        return self._releases[good : bad + 1]

    def _is_good(self, release: str) -> bool | None:
        if release not in self.runs:
            self.runs[release] = self._first(release)
        runs = self.runs[release]
        if judge(runs) and len(runs) < SCREENING_RUNS and self.is_intermittent():
            self._repeat({release: SCREENING_RUNS - len(runs)})
        return judge(runs)

    def is_intermittent(self) -> bool:
        return any(True in runs and False in runs for runs in self.runs.values())

    def _chance(self, boundary: Boundary) -> float:
        good, bad = self.runs[boundary.good], self.runs[boundary.bad]
        failed = bad.count(False)
        if self.is_intermittent():
            failed -= 1  # The release was chosen for its first failure, so that is no evidence.
        failing = Counts(1, failed + bad.count(True), failed)
        return chance_of_split(failing, Counts(1, good.count(True), 0))

    def _next_batch(self, boundary: Boundary) -> dict[str, int]:
        """Bring both releases to a few more runs than the one with fewer has."""
        counts = {release: len(self.runs[release]) for release in (boundary.good, boundary.bad)}
        goal = min(counts.values()) + _BATCH
        if min(counts.values()) < SCREENING_RUNS:
            goal = SCREENING_RUNS
        goal = min(goal, MAX_RELEASE_RUNS)
        return {release: goal - count for release, count in counts.items() if count < goal}

    def _repeat(self, times: Mapping[str, int]) -> bool:
        """Return whether the runs were made."""
        more = self._again(times) if times else {}
        for release, runs in more.items():
            self.runs[release] += runs
        return bool(more)
