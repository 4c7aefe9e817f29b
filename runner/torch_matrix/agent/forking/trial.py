"""Settles whether a fork goes on. The cell and the server may both try, and only one succeeds."""

import os
from contextlib import suppress


class ForkTrial:
    """A file in the cell's scratch folder, which either side renames."""

    def __init__(self, scratch: str) -> None:
        self._open, self._kept, self._dropped = (
            os.path.join(scratch, f"fork-{state}") for state in ("open", "kept", "dropped")
        )

    def begin(self) -> None:
        open(self._open, "w").close()

    def keep(self) -> bool:
        """Let the fork go on. Return False if the server has dropped it."""
        return self._close_as(self._kept)

    def drop(self) -> bool:
        """Return False if there is no trial to end: the fork is kept, or there was none."""
        return self._close_as(self._dropped)

    def explain(self, reason: str) -> None:
        """Leave word of why the fork is about to end itself."""
        with open(self._open, "r+", encoding="utf-8", errors="replace") as stream:
            stream.write(reason)

    @property
    def reason(self) -> str:
        with open(self._dropped, encoding="utf-8", errors="replace") as stream:
            return stream.read()

    @property
    def is_open(self) -> bool:
        return os.path.exists(self._open)

    @property
    def is_kept(self) -> bool:
        return os.path.exists(self._kept)

    def _close_as(self, state: str) -> bool:
        with suppress(FileNotFoundError):
            os.rename(self._open, state)
        return os.path.exists(state)
