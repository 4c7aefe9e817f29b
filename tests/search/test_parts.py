"""The parts that every search is made of."""

from dataclasses import replace
from functools import cache
from types import SimpleNamespace

from tests.report.samples import cell, suite
from torch_matrix.analysis.endings import end_alike, error_of
from torch_matrix.search.bisection import bisect
from torch_matrix.search.oracle import FailureOracle
from torch_matrix.search.sampler import Sampler
from torch_matrix.search.subjects import choose_cases, subjects_of
from torch_matrix.search.trials import Trials
from torch_matrix.workspace import Workspace


def test_a_new_search_finds_the_batch_size_from_which_a_case_fails(project, plain):
    project.matrix(plain)
    project.case("fit", "import os; assert int(os.environ['BATCH']) <= 11, 'too large'")
    with Workspace(project.folder / "matrix.yaml") as workspace:
        env, trials = workspace.environment("plain"), Trials(workspace, "batches")
        (subject,) = subjects_of(workspace, choose_cases(workspace, []), {"local"}, "none")

        @cache
        def cell_of(size):
            return subject.cell(replace(env, name=f"batch-{size}", variables={"BATCH": size}))

        sizes, sampler = [str(size) for size in range(9, 14)], trials.sampler()
        oracle = FailureOracle(sampler, error_of(sampler.of(cell_of(sizes[-1]))[0]))
        found = bisect(sizes, cell_of, oracle)
    assert (found.boundary.good, found.boundary.bad, found.confirmed) == ("11", "12", True)
    assert (trials.ran, trials.repeats) == (len(found.tried), 8)


def taking(seconds, budget):
    return Sampler(lambda keys: [SimpleNamespace(seconds=seconds) for _ in keys], seconds=budget)


def test_only_repeats_that_were_not_asked_for_use_up_the_budget():
    sampler = taking(10, budget=45)
    sampler.add({"a": 100})
    assert sampler.spend({"a": 5}) == []
    sampler.repeat(lambda: {"a": 2})
    assert (len(sampler.of("a")), sampler.seconds_left) == (104, 5)


def test_turns_end_at_the_last_look_that_the_budget_covers():
    for seconds, turns in ((0.1, 40), (2, 20), (5, 10), (1000, 5)):
        sampler = taking(seconds, budget=120)
        sampler.take_turns("ab", lambda: False)
        assert (len(sampler.runs["a"]), len(sampler.runs["b"])) == (turns, turns)


def test_suites_end_alike_test_by_test_or_in_the_tests_that_are_followed():
    ours = suite({"a": "KeyError: 1", "b": "pass", "c": "OSError"})
    assert end_alike(ours, suite({"c": "OSError", "b": "pass", "a": "KeyError: 1"}))
    theirs = suite({"a": "KeyError: 1", "b": "skipped", "c": "ValueError"})
    assert not end_alike(ours, theirs)
    assert [end_alike(ours, theirs, [name]) for name in "abc"] == [True, False, False]
    assert not end_alike(cell("pass"), cell("skipped"))
