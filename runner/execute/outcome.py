"""How a cell ended, before it is stored."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from runner.model.result import MEASURED, Stack, Status, show_statuses


@dataclass(frozen=True)
class Outcome:
    status: Status
    message: str = ""
    signature: str = ""
    seconds: float = 0.0
    log: str = ""
    values: dict[str, float] = field(default_factory=dict)
    stack: Stack = field(default_factory=dict)
    attempts: tuple[Status, ...] = ()
    tests: tuple[dict[str, str], ...] = ()
    #: The files that it sent back, in base64. One that was past the limit is None.
    artifacts: dict[str, str | None] = field(default_factory=dict)
    #: The files that the cell was seen to load; None if its process could not tell.
    loaded: list[str] | None = None
    #: The project's files that it opened, and the variables that it read. None stands for any.
    opened: list[str] | None = None
    variables: list[str] | None = None


def combine(repeats: Sequence[Outcome]) -> Outcome:
    """Return one outcome for a cell's repeats: `flaky` where they disagree."""
    attempts = tuple(repeat.status for repeat in repeats)
    if trouble := next((repeat for repeat in repeats if repeat.status not in MEASURED), None):
        return trouble
    shown = next((repeat for repeat in repeats if repeat.status != "pass"), repeats[0])
    if len(repeats) > 1:
        shown = replace(
            shown,
            loaded=_union([repeat.loaded for repeat in repeats]),
            opened=_union([repeat.opened for repeat in repeats]),
            variables=_union([repeat.variables for repeat in repeats]),
        )
    if len(set(attempts)) == 1:
        return replace(shown, attempts=attempts)
    message = flaky_message(attempts, shown.message)
    return replace(shown, status="flaky", message=message, attempts=attempts)


def flaky_message(attempts: Sequence[Status], error: str) -> str:
    """Put the count of each status before an error, in place of any earlier count."""
    error = re.sub(r"^(\d+ \w+, )+\d+ \w+ in \d+ runs: ", "", error)
    return f"{show_statuses(attempts)} in {len(attempts)} runs: {error}"


def _union(lists: Sequence[list[str] | None]) -> list[str] | None:
    if None in lists:
        return None
    return sorted({item for items in lists for item in items or ()})
