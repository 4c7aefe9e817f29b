"""Runs part of a test suite again: what a crash left unrun, or what failed."""

from collections.abc import Callable, Collection, Iterable

from torch_matrix.agent.protocol import Answer, Done, Request
from torch_matrix.analysis.suites import signature_of_test
from torch_matrix.execute.judge import signal_name
from torch_matrix.execute.outcome import Outcome, Tests
from torch_matrix.model.result import Test, failed_tests

#: After so many tests have killed the process, the rest are left unrun.
MOST_RESTARTS = 50


def run_past_crashes(run: Callable[[Request], Done | Answer], request: Request) -> Done | Answer:
    """Run a request. Each time that a test kills the process, start again with the tests left."""
    done = _with_cause_of_death(run(request))
    for _ in range(MOST_RESTARTS):
        if isinstance(done, Answer) or not done.tests or not _died_in_a_test(done):
            break
        finished = [test["id"] for test in done.tests]
        again = request._replace(
            skip_tests=[*request.skip_tests, *finished], timeout=request.timeout - done.seconds
        )
        rest = _with_cause_of_death(run(again))
        if isinstance(rest, Answer):
            break
        known = set(finished)
        new = [test for test in rest.tests or () if test["id"] not in known]
        if not new:
            break
        opened = None if done.opened is None or rest.opened is None else done.opened + rest.opened
        done = rest._replace(
            seconds=done.seconds + rest.seconds,
            log=f"{done.log[-100_000:]}\n{rest.log[-150_000:]}",
            tests=[*done.tests, *new],
            opened=opened,
            kept=done.kept | rest.kept,
        )
    return done


def _with_cause_of_death(done: Done | Answer) -> Done | Answer:
    """Say, in the test that the process did not survive, how it ended."""
    if isinstance(done, Answer) or not done.tests or done.tests[-1]["status"] != "crash":
        return done
    if done.timed_out:
        ending = {"status": "timeout", "message": "the cell's time ran out"}
    elif done.code < 0:
        ending = {"message": f"killed by {signal_name(-done.code)}"}
    else:
        ending = {"message": f"{done.tests[-1]['message']}, with status {done.code}"}
    return done._replace(tests=[*done.tests[:-1], done.tests[-1] | ending])


def _died_in_a_test(done: Done) -> bool:
    return (done.tests or [])[-1]["status"] == "crash"


def only_the_failures(request: Request, outcome: Outcome) -> Request | None:
    """Return a request for just the tests that failed; None if the cell failed in another way."""
    failed = {test["id"] for test in failed_tests(outcome.tests)}
    if outcome.status != "fail" or not failed:
        return None
    rest = [*request.skip_tests, *ids_other_than(failed, outcome.tests)]
    return request._replace(skip_tests=rest, keep=[], free_port=False, may_pause=False)


def ids_other_than(chosen: Collection[str], tests: Tests) -> tuple[str, ...]:
    """Return the tests to skip so that only the chosen ones run."""
    return tuple(test["id"] for test in tests if test["id"] not in chosen)


def errors_of(tests: Iterable[Test]) -> set[tuple[str, str]]:
    """Return the id and the signature of each test that fails."""
    return {(t["id"], signature_of_test(t["message"], t["status"])) for t in failed_tests(tests)}
