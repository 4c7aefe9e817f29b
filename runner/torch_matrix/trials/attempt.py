"""An attempt is one run of a cell. Attempts are only ever added, and make the cell's outcome."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from torch_matrix.agent.series import Series
from torch_matrix.analysis.repeats import MAX_RUNS
from torch_matrix.model.result import (
    FAILING,
    MEASURED,
    Deprecation,
    Retry,
    Stack,
    Status,
    Test,
    Training,
    show_statuses,
    status_of,
)

Tests = tuple[Test, ...]


@dataclass(frozen=True)
class Attempt:
    """How one run of a cell ended. `Result` describes the fields that it shares."""

    status: Status
    message: str = ""
    signature: str = ""
    seconds: float = 0.0
    log: str = ""
    values: dict[str, float] = field(default_factory=dict)
    stack: Stack = field(default_factory=dict)
    tests: Tests = ()
    location: str = ""
    #: The files that it wrote, by name, each with the temporary file that holds it.
    artifacts: dict[str, str] = field(default_factory=dict)
    dropped_files: tuple[str, ...] = ()
    series: tuple[Series, ...] = ()
    #: The first losses that it backpropagated, by rank; outside a launcher the rank is "".
    backward_losses: dict[str, list[float]] = field(default_factory=dict)
    training: Training | None = None
    cuda_on_cpu: bool = False
    deprecations: tuple[Deprecation, ...] = ()
    peak_memory: int = 0
    peak_gpu_memory: int = 0
    forked: bool = False
    #: The names in its script that pytest would collect, as `events.Ended` has them. None if it
    #: ran tests.
    unrun_tests: dict[str, bool] | None = None
    ran_beside_others: bool = False
    #: The cause of ours that a retry removed. Such an attempt is kept, and does not count.
    excuse: str = ""

    def discard_artifacts(self) -> None:
        for file in self.artifacts.values():
            Path(file).unlink(missing_ok=True)


@dataclass(frozen=True)
class Outcome(Attempt):
    """How a cell ended over all its attempts. The rest is of the attempt that shows that best."""

    attempts: tuple[Status, ...] = ()
    retries: tuple[Retry, ...] = ()
    #: Its work was stopped from outside, so that the next run resumes this one.
    was_interrupted: bool = False


def outcome_of(attempts: Sequence[Attempt]) -> Outcome:
    """Sum up a cell's attempts."""
    counted = [attempt for attempt in attempts if not attempt.excuse]
    retries = tuple(Retry(a.status, a.message, a.excuse) for a in attempts if a.excuse)
    status = status_of([attempt.status for attempt in counted])
    if status not in MEASURED:
        return Outcome(**vars(counted[-1]), retries=retries)
    measured = [attempt for attempt in counted if attempt.status in MEASURED]
    statuses = tuple(attempt.status for attempt in measured)
    shown = next((attempt for attempt in measured if attempt.status != "pass"), measured[0])
    return replace(
        Outcome(**vars(shown), attempts=statuses, retries=retries),
        status=status,
        message=flaky_message(statuses, shown.message) if status == "flaky" else shown.message,
        tests=join_runs([(attempt.tests, 1) for attempt in measured]),
        series=tuple(run for attempt in measured for run in attempt.series)[:MAX_RUNS],
    )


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
