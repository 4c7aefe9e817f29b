"""Findings on the tests of a suite, and which tests tell two environments apart."""

from dataclasses import replace
from random import Random

import pytest

from tests.report.samples import NO_NUMPY, cell, run_of, suite, suite_run
from torch_matrix.analysis.chance import repeats_needed
from torch_matrix.analysis.findings import find
from torch_matrix.search.diff.cell_runs import CellRuns, differ, paired
from torch_matrix.search.diff.sampling import is_confirmed, sample
from torch_matrix.search.sampler import Sampler
from torch_matrix.trials.attempt import join_runs


def test_tests_are_grouped_by_error_and_the_package_is_named():
    numpy, known = find(suite_run())
    assert numpy.sentence == "24 tests fail on torch 2.2.2 with numpy 2.1.3 only."
    assert (numpy.error, len(numpy.tests), len(numpy.places)) == (NO_NUMPY, 24, 1)
    assert known.sentence == "t.py::known fails in every cell that ran it."


def test_a_skipped_test_is_no_pass():
    (finding,) = find(run_of(suite({"a": "Error"}), suite({"a": "skipped", "b": "pass"}, "2.6.0")))
    assert (finding.condition, finding.nearest) == ("", None)


def test_a_file_that_cannot_be_imported_passes_where_its_tests_ran():
    run = run_of(suite({"t.py": "ImportError: x"}), suite({"t.py::a": "pass"}, "2.6.0"))
    assert [f.sentence for f in find(run)] == ["t.py fails on torch 2.1.2 only."]


def test_a_cell_that_started_no_test_has_its_own_finding():
    run = run_of(cell("fail", case="unit"), suite({"a": "KeyError: 1"}, "2.6.0"))
    assert {(f.signature, f.tests) for f in find(run)} == {
        ("RuntimeError: boom", ()),
        ("KeyError: 1", ("a",)),
    }


def with_repeats(outcomes_on):
    """Return a run of two releases, after all the repeats that it asks for."""
    cells = {torch: suite(outcomes_on(torch), torch) for torch in ("2.2.2", "2.6.0")}
    cells = {torch: replace(own, attempts=(own.status,)) for torch, own in cells.items()}
    while wanted := repeats_needed(run_of(*cells.values())):
        for old, _ in wanted:
            new = suite(outcomes_on(old.torch), old.torch)
            tests = join_runs([(old.tests, len(old.attempts)), (new.tests, 1)])
            cells[old.torch] = replace(old, tests=tests, attempts=(*old.attempts, new.status))
    return run_of(*cells.values())


@pytest.mark.parametrize("coins", [1, 6])
def test_a_flaky_test_is_seldom_given_a_cause_and_hides_no_steady_one(coins):
    random = Random(coins)

    def outcomes_on(torch):
        tosses = {f"coin{n}": random.choice(["pass", "Heads"]) for n in range(coins)}
        return {"known": "Known", "steady": "Old" if torch == "2.2.2" else "pass"} | tosses

    blamed = 0
    for _ in range(60):
        named = {f.signature: f for f in find(with_repeats(outcomes_on)) if f.condition}
        assert (named["Old"].condition, named["Old"].confirmed) == ("on torch 2.2.2 only", True)
        blamed += "Heads" in named
    assert blamed <= 1


def sampled(a, b):
    sampler = Sampler(lambda sides: [suite(side()) for side in sides])
    sampler.start([a, b])
    return sample(sampler, {"unit": (a, b)}, 8)


def test_a_diff_follows_the_test_that_differs_past_a_known_failure_and_a_flaky_one():
    random = Random(0)

    def side(late):
        return lambda: {"known": "Known", "coin": random.choice(["pass", "Heads"]), "late": late}

    pairs = sampled(side("pass"), side("Late"))
    a, b = pairs["unit"]
    assert (a.followed, differ(a, b), is_confirmed("unit", pairs)) == (("late",), True, True)
    alike = (sampled(side("pass"), side("pass")) for _ in range(40))
    assert sum(differ(*p["unit"]) or is_confirmed("unit", p) for p in alike) <= 1


def test_the_same_failures_are_no_difference():
    sides = (CellRuns((suite({"a": "Known", "b": "pass"}),)) for _ in "ab")
    assert not differ(*paired(*sides))
