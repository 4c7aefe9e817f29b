"""Narrows a list of changes to a set that flips an outcome, and from which none can be left out."""

from collections.abc import Callable, Hashable, Sequence
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)

#: Changes that spoil a trial, and so are set aside, before the search gives up.
MOST_SPOILERS = 4


class Narrowing(Generic[T]):
    """Minimises changes. `trial` says whether some flip the outcome, or None if unsure.

    No set is tried twice. k causes among n changes take about 2 k log2(n) trials, and fewer the
    earlier they stand in the list. `complete` adds to some changes those that they cannot be made
    without.
    """

    def __init__(
        self, trial: Callable[[list[T]], bool | None], complete: Callable[[list[T]], list[T]] = list
    ) -> None:
        self._trial, self.complete = trial, complete
        self._answers: dict[frozenset[T], bool | None] = {frozenset(): False}

    def causes(self, changes: Sequence[T]) -> list[T]:
        """Return a minimal set of changes that flips the outcome; empty if none was seen to.

        It has the changes that can only be made together with a cause, and not those that a cause
        needs and that were seen to do nothing without it.
        """
        needs = {change: self.complete([change]) for change in changes}
        # What a change needs is tried before the change, and so is ruled out or named.
        start = self._flipping(sorted(changes, key=lambda change: len(needs[change])))
        found = _least(start, lambda some: self._ask(some) is True) if start else []
        # Where a change can undo another, the search may have kept one too many.
        while spare := [c for c in found if self._ask([x for x in found if x != c])][:1]:
            found.remove(spare[0])
        made = self.complete(found)
        return [c for c in changes if c in made and any(cause in needs[c] for cause in found)]

    def tied(self, causes: Sequence[T]) -> list[T]:
        """Return the causes that need another cause, and so could not be told apart from it."""
        return [c for c in causes if any(o != c and o in causes for o in self.complete([c]))]

    def _ask(self, changes: list[T]) -> bool | None:
        changes = self.complete(changes)
        key = frozenset(changes)
        if key not in self._answers:
            self._answers[key] = self._trial(changes)
        return self._answers[key]

    def _flipping(self, changes: list[T]) -> list[T]:
        """Return the changes, less those with which a trial tells nothing."""
        for spoilers in range(MOST_SPOILERS + 1):
            if self._ask(changes) is not None or spoilers == MOST_SPOILERS:
                break
            spoiler = changes[_shortest(changes, lambda some: self._ask(some) is not False) - 1]
            if seen := [key for key, flips in self._answers.items() if flips and key <= {*changes}]:
                return [change for change in changes if change in min(seen, key=len)]
            changes = [change for change in changes if change != spoiler]
        return changes if self._ask(changes) else []


def _least(changes: list[T], holds: Callable[[list[T]], bool]) -> list[T]:
    """Collect the needed changes: each is the last of the shortest prefix that holds."""
    found: list[T] = []
    while not holds(found):
        *changes, needed = changes[: _shortest(changes, lambda some: holds(found + some))]
        found.append(needed)
    return found


def _shortest(changes: list[T], holds: Callable[[list[T]], bool]) -> int:
    """Return a length at which the prefix holds and one less does not. The whole list holds."""
    low, high = 0, 1
    while high < len(changes) and not holds(changes[:high]):
        low, high = high, min(2 * high, len(changes))
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if holds(changes[:middle]) else (middle, high)
    return high
