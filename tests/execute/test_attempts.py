"""No attempt is dropped: a failure stops counting only if it was seen to be matrix's doing."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from torch_matrix.agent.protocol import Request
from torch_matrix.model.result import FAILING, STATUSES, status_of
from torch_matrix.trials.attempt import Attempt, outcome_of
from torch_matrix.trials.retries import NEIGHBOUR, Trial, run_with_retries

RUN = ("run", "--gpu", "none")
PASSES, FAILS = Attempt("pass"), Attempt("fail", "OSError: busy")
CROWDED = replace(FAILS, ran_beside_others=True)


class Scripted:
    """Gives these attempts in turn."""

    def __init__(self, *attempts):
        self.left = list(attempts)

    def attempt(self, trial):
        return self.left.pop(0)

    def attempt_beside_neighbours(self, trial):
        return self.left.pop(0)


@pytest.mark.parametrize(
    ("attempts", "status", "counted", "causes"),
    [
        ([FAILS], "fail", 1, []),
        ([CROWDED, FAILS], "fail", 2, []),
        ([CROWDED, PASSES, [PASSES, PASSES]], "flaky", 3, []),
        ([CROWDED, PASSES, [FAILS], FAILS], "flaky", 4, []),
        ([CROWDED, PASSES, [PASSES, FAILS], PASSES], "pass", 2, [NEIGHBOUR]),
        ([CROWDED, PASSES, [FAILS], PASSES], "pass", 2, [NEIGHBOUR] * 2),
        ([CROWDED, Attempt("error"), Attempt("error")], "fail", 1, ["matrix could not run it"]),
        ([Attempt("error"), PASSES], "pass", 1, ["matrix could not run it"]),
        ([Attempt("fail", "KeyError: 'MASTER_PORT'"), PASSES], "pass", 1, ["no MASTER_PORT"]),
        ([replace(FAILS, log="KeyError: 'MASTER_PORT'")], "fail", 1, []),
        ([Attempt("fail", "OSError: Invalid cross-device link")], "fail", 1, []),
    ],
)
def test_which_attempts_count(attempts, status, counted, causes):
    runner = Scripted(*attempts)
    trial = Trial(None, Request(["true"], "/", [], 1, {}, [], []))
    outcome = outcome_of(run_with_retries(trial, runner)[0])
    assert (outcome.status, len(outcome.attempts), runner.left) == (status, counted, [])
    assert all(c in retry.cause for c, retry in zip(causes, outcome.retries, strict=True))


@given(st.lists(st.sampled_from(STATUSES), min_size=1, max_size=6))
def test_nothing_outweighs_a_failure(statuses):
    assert (status_of(statuses) in FAILING) == any(status in FAILING for status in statuses)


def test_a_case_that_fails_once_does_not_pass(project, plain, tmp_path):
    code = f"""
        import os, time
        print("MASTER_PORT=1; Invalid cross-device link; No module named 'matrix_case'")
        time.sleep(0.3)
        mark = {str(tmp_path)!r} + "/mark" + os.environ["MATRIX_PARAMS"]
        is_first = not os.path.exists(mark)
        open(mark, "w").close()
        assert not is_first
    """
    project.case("a", code, params={"n": [1, 2]})
    project.matrix(plain)
    project.call(*RUN, "--jobs", 2, "--repeat", 1, status=1)
    assert {cell["status"] for cell in project.cells()} == {"flaky"}


def test_a_retry_is_recorded_with_its_cause(project, plain):
    project.case("a", "import os; os.environ['MASTER_PORT']")
    project.matrix(plain)
    project.call(*RUN, status=0)
    [retry] = project.cells()[0]["retries"]
    assert (retry["status"], retry["cause"]) == ("fail", "it was given no MASTER_PORT")
