"""Runs things again, so that chance can be told from a cause. Every repeat is made here."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Generic, Protocol, TypeVar

from torch_matrix.analysis.ratios import LOOKS

#: Seconds that one question may spend on repeats that the user did not ask for.
BUDGET = 120.0


class Timed(Protocol):
    @property
    def seconds(self) -> float: ...


Key = TypeVar("Key", bound=Hashable)
Sample = TypeVar("Sample", bound=Timed)


class Sampler(Generic[Key, Sample]):
    """Keeps every run of each key, which is usually a cell, and makes more within a budget.

    `run` runs each key of a list, in which one may stand many times. `first` takes its place for a
    key's first run.
    """

    def __init__(
        self,
        run: Callable[[list[Key]], Sequence[Sample]],
        first: Callable[[list[Key]], Sequence[Sample]] | None = None,
        seconds: float = BUDGET,
    ) -> None:
        self._run, self._first, self.seconds_left = run, first or run, seconds
        self.runs: defaultdict[Key, list[Sample]] = defaultdict(list)

    def start(self, keys: Iterable[Key]) -> None:
        """Run those of the keys that have not run yet."""
        self._keep([key for key in keys if not self.runs[key]], self._first)

    def of(self, key: Key) -> list[Sample]:
        """Return the runs of a key, of which there is at least one."""
        self.start([key])
        return self.runs[key]

    def add(self, times: Mapping[Key, int]) -> list[Sample]:
        """Run each key so many more times, whatever that costs. The budget does not pay for it."""
        return self._keep([key for key, count in times.items() for _ in range(count)], self._run)

    def cost(self, times: Mapping[Key, int]) -> float:
        """Return the seconds that so many more runs would take, going by the latest of each."""
        return sum(
            count * run.seconds for key, count in times.items() for run in self.runs[key][-1:]
        )

    def spend(self, times: Mapping[Key, int]) -> list[Sample]:
        """Make so many more runs if the budget covers them all, and else none."""
        return self._charge(times) if self.cost(times) < self.seconds_left else []

    def repeat(self, wanted: Callable[[], Mapping[Key, int]]) -> None:
        """Make the runs that are `wanted`, until that asks for none or for too many."""
        while self.spend(wanted()):
            pass

    def take_turns(
        self,
        keys: Sequence[Key],
        is_enough: Callable[[], bool],
        is_usable: Callable[[Sample], bool] = lambda _: True,
    ) -> None:
        """Run the keys one at a time, in an order that flips, until a run is not usable.

        Each look at the runs may err, so `is_enough` and the budget are asked only at the `LOOKS`.
        """
        for turn in range(1, LOOKS[-1] + 1):
            for key in keys if turn % 2 else reversed(keys):
                if not is_usable(self._charge({key: 1})[0]):
                    return
            twice = dict.fromkeys(keys, turn)
            if turn in LOOKS and (is_enough() or self.cost(twice) >= self.seconds_left):
                return

    def _charge(self, times: Mapping[Key, int]) -> list[Sample]:
        runs = self.add(times)
        self.seconds_left -= sum(run.seconds for run in runs)
        return runs

    def _keep(self, keys: list[Key], run: Callable[[list[Key]], Sequence[Sample]]) -> list[Sample]:
        runs = list(run(keys)) if keys else []
        for key, one in zip(keys, runs, strict=True):
            self.runs[key].append(one)
        return runs
