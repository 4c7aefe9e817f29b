"""Tries choices, and repairs of them, until the command runs or the budget ends."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from torch_matrix.errors import BuildError
from torch_matrix.model.result import Result, failed_tests
from torch_matrix.search.init.bench import Bench
from torch_matrix.search.init.choice import Choice
from torch_matrix.search.init.failure import Failure, failure_of
from torch_matrix.search.init.pins import Resolved
from torch_matrix.search.init.repairs import Repairs
from torch_matrix.search.init.start import Start
from torch_matrix.search.init.stops import MissingData, missing_data
from torch_matrix.trials.options import Progress
from torch_matrix.uv import is_out_of_reach

MOST_TRIES = 25
#: A run gets at least so many seconds, however little of the budget is left.
_SHORTEST_RUN = 30.0


@dataclass(frozen=True)
class Limits:
    #: For the whole search, without the builds of torch; and for one run of the command.
    seconds: float
    timeout: float
    steps: int | None


@dataclass(frozen=True)
class Try:
    """One environment, and how the command ended in it."""

    resolved: Resolved
    result: Result
    failure: Failure | None
    missing_data: MissingData | None

    @property
    def steps(self) -> int:
        return self.result.training.steps if self.result.training else 0

    @property
    def works(self) -> bool:
        """A training that met its timeout between two steps is only slow."""
        return self.failure is None or (self.result.status == "timeout" and self.steps > 0)

    @property
    def is_answer(self) -> bool:
        return self.works or self.missing_data is not None

    @property
    def progress(self) -> tuple[object, ...]:
        """Return a key that is larger for a try that got further."""
        tests = self.result.tests
        passed = len(tests) - len(failed_tests(tests))
        position = self.failure.position if self.failure else ()
        has_run = self.result.status not in ("unavailable", "crash")
        return self.is_answer, self.steps, has_run, passed, position

    def ends_like(self, other: "Try") -> bool:
        ours, theirs = self.result, other.result
        errors = [
            one.failure and (one.result.signature or one.failure.error) for one in (self, other)
        ]
        return (
            errors[0] == errors[1]
            and ours.location == theirs.location
            and self.progress == other.progress
        )


@dataclass
class Search:
    start: Start
    bench: Bench
    limits: Limits
    progress: Progress
    tries: list[Try] = field(default_factory=list)
    best: Try | None = None
    is_out_of_budget: bool = False
    _tried: set[Choice] = field(default_factory=set)
    _seconds: float = 0.0

    def run(self, choice: Choice) -> Try:
        """Return the try that got furthest.

        The search goes on from each try that ends in a new way. If that got no further and leads
        nowhere, it goes back to the repairs that are left of the try before.
        """
        self.best = first = self._try(choice)
        path = [(first, self._repairs(first, may_guess=True))]
        while path and not self.best.is_answer:
            parent, repairs = path[-1]
            repair = next((one for one in repairs if one not in self._tried), None)
            if repair is None:
                path.pop()
                continue
            if len(self._tried) >= MOST_TRIES or self._seconds >= self.limits.seconds:
                self.is_out_of_budget = True
                break
            found = self._try_repair(repair, parent)
            if found is None or any(map(found.ends_like, self.tries[:-1])):
                continue
            if found.progress > parent.progress:
                path.clear()  # That error is cured, so its other repairs are of no use.
            is_no_worse = found.progress >= parent.progress
            if found.progress > self.best.progress or (
                parent is self.best and is_no_worse and not self._is_guess(repair, parent)
            ):
                self.best = found
            may_guess = found.progress > parent.progress or found is self.best
            path.append((found, self._repairs(found, may_guess)))
        return self.best

    def _repairs(self, failed: Try, may_guess: bool) -> Iterator[Choice]:
        if failed.failure is None or failed.result.status in ("timeout", "wrong"):
            return
        repairs = Repairs(self.start, failed.resolved, failed.failure)
        yield from repairs.known()
        if may_guess:
            yield from repairs.guessed()

    def _is_guess(self, repair: Choice, parent: Try) -> bool:
        return repair not in self._repairs(parent, may_guess=False)

    def _try_repair(self, repair: Choice, parent: Try) -> Try | None:
        try:
            return self._try(repair, said=len(parent.resolved.choice.repairs))
        except BuildError as error:
            if is_out_of_reach(error):
                raise
            self.progress.note(f"That cannot be installed: {error.message:.300}")
            return None

    def _try(self, choice: Choice, said: int = 0) -> Try:
        """Build a choice and run it. So many of its repairs have been `said` before."""
        self._tried.add(choice)
        name = f"try{len(self._tried)}"
        for repair in choice.repairs[said:]:
            self.progress.note(f"{name}: {repair}")
        self.bench.base(choice)
        began, limits = time.monotonic(), self.limits
        try:
            built = self.bench.build(choice, name)
            for repair in built.resolved.choice.repairs[len(choice.repairs) :]:
                self.progress.note(f"{name}: {repair}")
            left = limits.seconds - self._seconds - (time.monotonic() - began)
            timeout = min(limits.timeout, max(round(left), _SHORTEST_RUN))
            result = self.bench.run(built, {"steps": limits.steps, "timeout": timeout})
        finally:
            self._seconds += time.monotonic() - began
        failure = failure_of(result)
        folder = self.start.repository.folder
        is_an_error = failure and result.status in ("fail", "pass") and not result.tests
        missing = missing_data(failure, folder) if failure and is_an_error else None
        self.tries.append(Try(built.resolved, result, failure, missing))
        return self.tries[-1]
