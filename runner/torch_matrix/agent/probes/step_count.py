"""Counts the steps of a training that may have several optimizers."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Iterable, Set


class StepCount:
    """A step is a round in which each optimizer may move once, as in a GAN.

    The next one begins when an optimizer moves again. An optimizer is known by a number that
    stands for its weights, so one that is made anew for each batch is still the same.
    """

    def __init__(self) -> None:
        self.steps = 0
        #: The optimizers that have moved in this step, and those that moved in the one before.
        self._moved: Set[int] = set()
        self._expected: Set[int] = set()

    def begins_a_step(self, optimizer: int) -> bool:
        return not self.steps or optimizer in self._moved

    def add(self, optimizer: int) -> None:
        """Count one move of an optimizer."""
        if self.begins_a_step(optimizer):
            self.steps += 1
            self._moved, self._expected = set(), self._moved
        self._moved.add(optimizer)

    def expect(self, optimizers: "Iterable[int]") -> None:
        """Name optimizers that may yet move in this step. The first step has none before it."""
        self._expected.update(optimizers)

    @property
    def is_step_complete(self) -> bool:
        return self._expected <= self._moved
