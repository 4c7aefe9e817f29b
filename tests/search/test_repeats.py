"""A diff names a side, and a bisect a release, only where repeats rule out chance."""

from random import Random

import pytest

from tests.support.simulate import bisect, diff
from torch_matrix.search.diff.printed import compare_printed


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
@pytest.mark.parametrize("cells", [1, 8])
def test_a_diff_seldom_names_a_side_for_a_coin(rate, cells):
    random = Random(1)
    assert sum(diff((rate, rate), random, cells)[0] for _ in range(100)) <= 2


@pytest.mark.parametrize("rates", [(0.5, 0), (0, 0.5), (1, 0.5)])
def test_a_diff_finds_a_case_that_is_flaky_on_one_side(rates):
    random = Random(2)
    assert sum(diff(rates, random)[0] for _ in range(100)) >= 90


def test_a_diff_spends_little_on_steady_and_on_slow_cases():
    assert diff((0, 0), Random(3)) == (False, 10)
    assert diff((0, 0), Random(3), seconds=60) == (False, 6)
    assert diff((1, 0), Random(3)) == (True, 16)
    assert max(diff((0.3, 0), Random(seed), seconds=60)[1] for seed in range(20)) == 16


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_a_bisect_seldom_names_a_release_for_a_coin(rate):
    random = Random(4)
    assert sum(bool(bisect([rate] * 12, random)[0].boundary) for _ in range(300)) <= 3


@pytest.mark.parametrize("first_bad", [1, 6, 11])
def test_a_bisect_finds_where_an_intermittent_failure_starts(first_bad):
    random = Random(5)
    rates = [0] * first_bad + [0.5] * (12 - first_bad)
    answers = [bisect(rates, random)[0] for _ in range(300)]
    assert sum(a.confirmed and a.boundary.bad == str(first_bad) for a in answers) >= 294


def test_a_steady_bisect_takes_eight_repeats_or_says_that_it_had_none():
    rates = [0] * 5 + [1] * 4
    for budget, confirmed, runs in ((1000, True, 13), (7, False, 5)):
        answer, spent = bisect(rates, Random(6), budget)
        assert (answer.boundary.bad, answer.confirmed, spent) == ("5", confirmed, runs)


def test_an_intermittent_bisect_that_runs_out_of_time_is_in_doubt():
    answers = [bisect([0] * 5 + [0.5] * 4, Random(seed), budget=10)[0] for seed in range(100)]
    assert sum(answer.boundary is None for answer in answers) >= 90
    assert all(answer.confirmed for answer in answers if answer.boundary)


@pytest.mark.parametrize(
    ("a", "b", "numbers", "text"),
    [
        (["loss 1.25"] * 2, ["loss 1.19"] * 2, True, False),
        (["loss=nan"] * 2, ["loss=1e-3"] * 2, True, False),
        (["tensor([2, 10])"] * 2, ["tensor([ 2.5000, 10.0000])"] * 2, True, False),
        (["t 5 loss 1", "t 6 loss 1"], ["t 7 loss 2", "t 8 loss 2"], True, False),
        (["loss 1.2500001 nan"] * 2, ["loss 1.25 nan"] * 2, False, False),
        (["loss 0.3", "loss 0.4"], ["loss 0.7"] * 2, False, False),
        (["done in 0.1s at 10:15:01"] * 2, ["done in 0.2s at 10:15:02"] * 2, False, False),
        (["torch 1.7.1 /opt/a/x.py:3"] * 2, ["torch 2.1.2+cpu /usr/b/x.py:9"] * 2, False, False),
        (["class cat"] * 2, ["class dog"] * 2, False, True),
        (["step 1"] * 2, ["step 1\nstep 2"] * 2, False, True),
        (["ok", "retrying\nok"], ["ok"] * 2, False, False),
    ],
)
def test_what_counts_as_other_output(a, b, numbers, text):
    for found in (compare_printed(a, b), compare_printed(b, a)):
        assert (bool(found.numbers), found.other_text) == (numbers, text)
