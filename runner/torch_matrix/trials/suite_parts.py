"""Runs part of a test suite again: what a crash left unrun, or what failed."""

from collections.abc import Callable, Collection, Iterable

from torch_matrix.agent.protocol import Answer, Done, Request
from torch_matrix.analysis.suites import signature_of_test
from torch_matrix.model.result import Test, failed_tests
from torch_matrix.trials.attempt import Attempt, Tests
from torch_matrix.trials.failure_cause import signal_name

#: After so many tests have killed the process, the rest are left unrun.
MOST_RESTARTS = 50


def run_past_crashes(run: Callable[[Request], Done | Answer], request: Request) -> Done | Answer:
    """Run a request. Each time that a test kills the process, start again with the tests left."""
    first = done = _with_cause_of_death(run(request))
    for _ in range(MOST_RESTARTS):
        if isinstance(first, Answer) or isinstance(done, Answer) or first.code == 0:
            break
        tests = done.seen.tests
        if not tests or tests[-1].status != "crash":
            break
        finished = {test.id for test in tests}
        again = request._replace(
            skip_tests=[*request.skip_tests, *finished], timeout=request.timeout - done.seconds
        )
        rest = _with_cause_of_death(run(again))
        if isinstance(rest, Answer):
            break
        new = [test for test in rest.seen.tests or () if test.id not in finished]
        if not new:
            break
        done = rest._replace(
            code=rest.code or 1,  # The command itself has failed already.
            seconds=done.seconds + rest.seconds,
            log=f"{done.log[-100_000:]}\n{rest.log[-150_000:]}",
            seen=rest.seen._replace(
                deprecations=[*done.seen.deprecations, *rest.seen.deprecations],
                tests=[*tests, *new],
            ),
            kept=done.kept | rest.kept,
            dropped=[*done.dropped, *rest.dropped],
            held_back=[*done.held_back, *rest.held_back],
        )
    return done


def _with_cause_of_death(done: Done | Answer) -> Done | Answer:
    """Say, in the test that the process did not survive, how it ended."""
    if isinstance(done, Answer) or not done.seen.tests or done.seen.tests[-1].status != "crash":
        return done
    *before, test = done.seen.tests
    if done.timed_out:
        test = test._replace(status="timeout", message="the cell's time ran out")
    elif done.code < 0:
        test = test._replace(message=f"killed by {signal_name(-done.code)}")
    else:
        test = test._replace(message=f"{test.message}, with status {done.code}")
    return done._replace(seen=done.seen._replace(tests=[*before, test]))


def only_the_failures(request: Request, attempt: Attempt) -> Request | None:
    """Return a request for just the tests that failed; None if the cell failed in another way."""
    failed = {test["id"] for test in failed_tests(attempt.tests)}
    if attempt.status != "fail" or not failed:
        return None
    rest = [*request.skip_tests, *ids_other_than(failed, attempt.tests)]
    return request._replace(skip_tests=rest, keep=[], free_port=False, may_pause=False)


def ids_other_than(chosen: Collection[str], tests: Tests) -> tuple[str, ...]:
    """Return the tests to skip so that only the chosen ones run."""
    return tuple(test["id"] for test in tests if test["id"] not in chosen)


def errors_of(tests: Iterable[Test]) -> set[tuple[str, str]]:
    """Return the id and the signature of each test that fails."""
    return {(t["id"], signature_of_test(t["message"], t["status"])) for t in failed_tests(tests)}
