from itertools import combinations, product

from hypothesis import assume, given
from hypothesis import strategies as st

from torch_matrix.analysis.factors import Factor, Measurements

DOMAINS = [("1", "2", "3", "4", "5"), ("a", "b", "c"), ("x", "y"), ("p", "q"), ("m", "n")]
FACTORS = [Factor("version", scale=DOMAINS[0]), *(Factor(name) for name in "ABCD")]
GRID = list(product(*DOMAINS))


@st.composite
def conditions(draw):
    """A range of the version or one value of another factor, for one to four factors."""
    planted = {}
    for factor in draw(st.sets(st.integers(0, 4), min_size=1, max_size=4)):
        low = draw(st.integers(0, len(DOMAINS[factor]) - 1))
        width = draw(st.integers(1, 4)) if factor == 0 else 1
        planted[factor] = frozenset(DOMAINS[factor][low : low + width])
    return planted


def holds(condition, point):
    return all(point[factor] in values for factor, values in condition.items())


def as_dict(clause):
    return {term.factor: term.values for term in clause}


def evidence_of(points, fails, factors=FACTORS):
    failing = [n for n, point in enumerate(points) if fails(point)]
    passing = [n for n, point in enumerate(points) if not fails(point)]
    return Measurements(factors, points, passing), failing, passing


some_points = st.lists(st.sampled_from(GRID), min_size=8, max_size=60, unique=True)


@given(conditions())
def test_a_planted_condition_comes_back_from_the_whole_grid(planted):
    evidence, failing, _ = evidence_of(GRID, lambda point: holds(planted, point))
    found = evidence.separate(failing)
    assert [as_dict(clause) for clause in found.clauses] == [planted]
    assert found.rivals == ()


@given(conditions(), some_points)
def test_on_part_of_the_grid_every_answer_separates_and_is_no_longer(planted, points):
    points = list(dict.fromkeys([*points, next(p for p in GRID if holds(planted, p))]))
    evidence, failing, passing = evidence_of(points, lambda point: holds(planted, point))
    assume(passing)
    found = evidence.separate(failing)
    assert len(found.clauses) == 1
    for clause in found.clauses + found.rivals:
        assert [n for n, p in enumerate(points) if holds(as_dict(clause), p)] == failing
        assert sum(len(term.spans) for term in clause) <= len(planted)
        for fewer in combinations(clause, len(clause) - 1):
            assert any(holds(as_dict(fewer), points[n]) for n in passing)


@given(some_points, st.randoms(use_true_random=False))
def test_whatever_fails_an_answer_is_true_and_the_nearest_pass_is_nearest(points, chance):
    broken = set(chance.sample(points, chance.randint(1, 5)))
    evidence, failing, passing = evidence_of(points, broken.__contains__)
    if clauses := evidence.separate(failing).clauses:
        assert {p for p in points if any(holds(as_dict(c), p) for c in clauses)} == broken

    def differences(a, b):
        return sum(x != y for x, y in zip(points[a], points[b], strict=True))

    pair = evidence.nearest(failing)
    assert pair[0] in failing and pair[1] in passing
    assert differences(*pair) == min(differences(a, b) for a in failing for b in passing)


def test_two_causes_give_two_clauses():
    evidence, failing, _ = evidence_of(GRID, lambda p: p[0] == "2" or p[1:3] == ("b", "y"))
    found = [as_dict(clause) for clause in evidence.separate(failing).clauses]
    assert len(found) == 2 and {0: {"2"}} in found and {1: {"b"}, 2: {"y"}} in found


def test_scattered_failures_get_no_condition():
    evidence, failing, _ = evidence_of(GRID, lambda point: GRID.index(point) % 7 == 0)
    assert evidence.separate(failing).clauses == ()


def test_a_costly_factor_changes_only_where_nothing_else_passes():
    factors = [Factor("gpu", costly=True), Factor("A"), Factor("B")]
    points = [("gpu", "a", "x"), ("cpu", "a", "x"), ("gpu", "b", "y")]
    assert Measurements(factors, points, [1, 2]).nearest([0]) == (0, 2)
    assert Measurements(factors, points, [1]).nearest([0]) == (0, 1)
