"""How a cell ended, before it is stored."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from torch_matrix.agent.series import Series
from torch_matrix.analysis.repeats import MAX_RUNS
from torch_matrix.model.result import FAILING, MEASURED, Stack, Status, Test, show_statuses

Tests = tuple[Test, ...]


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
    tests: tuple[Test, ...] = ()
    #: The files that it sent back, in base64. One that was past the limit is None.
    artifacts: dict[str, str | None] = field(default_factory=dict)
    #: The files that the cell was seen to load; None if its process could not tell.
    loaded: list[str] | None = None
    #: The project's files that it opened, and the variables that it read. None stands for any.
    opened: list[str] | None = None
    variables: list[str] | None = None
    series: tuple[Series, ...] = ()
    peak_memory: int = 0
    peak_gpu_memory: int = 0
    forked: bool = False


def combine(repeats: Sequence[Outcome]) -> Outcome:
    """Return one outcome for a cell's repeats: `flaky` where they disagree."""
    attempts = tuple(repeat.status for repeat in repeats)
    if trouble := next((repeat for repeat in repeats if repeat.status not in MEASURED), None):
        return trouble
    shown = next((repeat for repeat in repeats if repeat.status != "pass"), repeats[0])
    if len(repeats) > 1:
        shown = replace(
            shown,
            tests=join_runs([(repeat.tests, 1) for repeat in repeats]),
            series=tuple(run for repeat in repeats for run in repeat.series)[:MAX_RUNS],
            loaded=_union([repeat.loaded for repeat in repeats]),
            opened=_union([repeat.opened for repeat in repeats]),
            variables=_union([repeat.variables for repeat in repeats]),
        )
    if len(set(attempts)) == 1:
        return replace(shown, attempts=attempts)
    message = flaky_message(attempts, shown.message)
    return replace(shown, status="flaky", message=message, attempts=attempts)


def join_runs(runs: Sequence[tuple[Tests, int]]) -> Tests:
    """Join the tests of a cell's runs; each item is for so many runs. Unsteady ones are flaky."""
    if len(runs) == 1:
        return runs[0][0]
    shown: dict[str, Test] = {}
    counts: dict[str, list[int]] = {}
    for tests, times in runs:
        for test in tests:
            is_failing = test["status"] in FAILING
            count = counts.setdefault(test["id"], [0, 0])
            count[0] += int(test.get("runs", times))
            count[1] += int(test.get("failed", times if is_failing else 0))
            if test["id"] not in shown or (
                is_failing and shown[test["id"]]["status"] not in FAILING
            ):
                shown[test["id"]] = test
    for name, (ran, failed) in counts.items():
        if failed:
            status = shown[name]["status"] if failed == ran else "flaky"
            shown[name] = shown[name] | {"status": status, "runs": str(ran), "failed": str(failed)}
    return tuple(shown.values())


def flaky_message(attempts: Sequence[Status], error: str) -> str:
    """Put the count of each status before an error, in place of any earlier count."""
    error = re.sub(r"^(\d+ \w+, )+\d+ \w+ in \d+ runs: ", "", error)
    return f"{show_statuses(attempts)} in {len(attempts)} runs: {error}"


def _union(lists: Sequence[list[str] | None]) -> list[str] | None:
    if None in lists:
        return None
    return sorted({item for items in lists for item in items or ()})
