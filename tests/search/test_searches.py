"""The two searches, against planted answers."""

import math
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from torch_matrix.search.bisection import bisect
from torch_matrix.search.narrowing import MOST_SPOILERS, Narrowing


def narrow(size, answer):
    trials = []

    def trial(changes):
        trials.append(frozenset(changes))
        return answer(set(changes))

    found = Narrowing(trial).causes(range(size))
    assert len(trials) == len(set(trials))
    return set(found), len(trials)


@st.composite
def planted(draw, spoilers=0):
    """How many changes there are, those that flip the outcome together, and those that spoil."""
    size = draw(st.integers(8, 400))
    picks = draw(st.lists(st.integers(0, size - 1), min_size=1, max_size=4 + spoilers, unique=True))
    causes = draw(st.integers(max(1, len(picks) - spoilers), min(4, len(picks))))
    return size, set(picks[:causes]), set(picks[causes:])


@given(planted())
def test_planted_causes_come_back_in_few_trials(plant):
    size, causes, _ = plant
    found, trials = narrow(size, causes.issubset)
    assert found == causes
    assert trials <= 1 + len(causes) * (2 * math.ceil(math.log2(size)) + 2)


@given(planted(spoilers=MOST_SPOILERS))
def test_changes_that_spoil_a_trial_are_stepped_round(plant):
    size, causes, spoilers = plant
    found, trials = narrow(size, lambda some: None if some & spoilers else causes <= some)
    assert found == causes
    assert trials <= (len(causes) + len(spoilers)) * (2 * math.ceil(math.log2(size)) + 3)


@given(planted())
def test_half_of_a_cause_may_give_a_third_outcome(plant):
    size, causes, _ = plant
    found, _ = narrow(size, lambda some: causes <= some or (None if some & causes else False))
    assert found == causes


@given(st.integers(1, 7), st.randoms(use_true_random=False))
def test_whatever_the_trials_say_an_answer_flips_and_has_nothing_spare(size, random):
    table = {frozenset(): False}

    def answer(some):
        return table.setdefault(frozenset(some), random.choice([True, True, False, None]))

    found, _ = narrow(size, answer)
    assert found or answer(range(size)) is not True
    assert not found or answer(found) is True
    assert not any(answer(found - {change}) for change in found)


def test_the_likeliest_cause_takes_two_trials_and_no_cause_one():
    assert narrow(300, lambda some: 0 in some) == ({0}, 2)
    assert narrow(300, lambda some: False) == (set(), 1)
    assert narrow(300, lambda some: None) == (set(), 2 * MOST_SPOILERS + 1)


@given(st.integers(2, 60), st.data())
def test_a_planted_break_is_found_round_unknown_releases(size, data):
    first_bad = data.draw(st.integers(1, size - 1))
    unknown = data.draw(st.sets(st.integers(0, size - 1))) - {0, size - 1}
    tried = []

    def judge(release):
        return None if release in unknown else release < first_bad

    oracle = SimpleNamespace(judge=judge, tells_apart=lambda good, bad: True)
    names = [str(n) for n in range(size)]
    found = bisect(names, int, oracle, lambda name, _: tried.append(int(name))).boundary
    good = max(set(range(first_bad)) - unknown)
    bad = min(set(range(first_bad, size)) - unknown)
    assert (found.good, found.bad) == (str(good), str(bad))
    assert found.unknown == tuple(map(str, range(good + 1, bad)))
    assert len(tried) == len(set(tried))
    assert set(range(good + 1, bad)) <= set(tried)
    assert unknown or len(tried) <= math.ceil(math.log2(size))
