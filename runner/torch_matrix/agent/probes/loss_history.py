"""Decides from the losses that a training backpropagates whether it has gone wrong."""

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import List, Optional, Tuple

    Fault = Tuple[int, str, str]

MOST_KEPT = 1000
#: Under a gradient scaler, so many bad losses in a row mean that skipping steps does not help.
SCALER_PATIENCE = 5
#: A scaler of the script's own may need so many steps to find its scale.
MOST_SKIPPED = 32


class LossHistory:
    """A loss that is NaN or infinite is a fault, unless its step was skipped and did no harm.

    A step was skipped if a gradient scaler was in charge of it, or if the weights stayed as they
    were. torch counts the changes to a tensor in its `_version`.
    """

    def __init__(self) -> None:
        self.first: List[float] = []
        self.steps = self.skipped = 0
        self._fault: Optional[Fault] = None
        #: The start of the present run of bad losses, its length, and the weights' version then.
        self._start: Optional[Fault] = None
        self._length, self._version, self._is_scaled = 0, -1, False
        self._first_bad: Optional[Fault] = None
        self._last_bad: Optional[Fault] = None

    def add(self, loss: float, is_scaled: bool, version: int, line: str = "") -> None:
        """Take the next loss. `version` is that of a weight at the time; -1 if none is known."""
        self.steps += 1
        if len(self.first) < MOST_KEPT:
            self.first.append(loss)
        if loss - loss != 0:
            if self._start is None:
                self._start, self._length = (self.steps, str(loss), line), 0
                self._version, self._is_scaled = version, is_scaled
                self._first_bad, self._last_bad = self._first_bad or self._start, self._start
            self._length += 1
        elif self._start is not None:
            weights_stayed = version == self._version >= 0
            if self._length <= MOST_SKIPPED and (self._is_scaled or weights_stayed):
                self.skipped += self._length
            else:
                self._fault = self._fault or self._start
            self._start = None

    def weights_are_bad(self) -> None:
        """The last bad loss was not skipped after all: it was accumulated, or another model's."""
        self._fault = self._fault or self._last_bad

    @property
    def is_bad(self) -> bool:
        """Whether the last loss was NaN or infinite."""
        return self._start is not None

    @property
    def stays_bad(self) -> bool:
        """Whether the losses have been bad for longer than any scaler needs."""
        return self.is_bad and self._length > MOST_SKIPPED

    @property
    def is_settled(self) -> bool:
        """Whether there is a fault that nothing later can excuse."""
        return self._fault is not None

    @property
    def fault(self) -> "Optional[Fault]":
        """Return the step, the value and the line of the fault, if the training ended now."""
        if self._fault or (self._start and not self.is_skipping):
            return self._fault or self._start
        is_mostly_skipped = self.skipped > MOST_SKIPPED and self.skipped * 3 > self.steps
        return self._first_bad if is_mostly_skipped else None

    @property
    def is_skipping(self) -> bool:
        """Whether the last losses are bad, and the training is one that may yet get past them."""
        if self._start is None or not (self._is_scaled or self.skipped):
            return False
        return self._length < min(SCALER_PATIENCE, self.steps)
