"""A finding names a condition only as far as repeats bear it out."""

import json
from random import Random

import pytest

from tests.report.samples import cell, run_of
from tests.report.test_formats import terminal
from tests.support.simulate import grid, names_anything, releases, run_and_repeat
from torch_matrix.analysis.backend_pairs import compare_backends
from torch_matrix.analysis.chance import repeats_needed
from torch_matrix.analysis.findings import find
from torch_matrix.report import render
from torch_matrix.report.summary import Summary


def ran(failed, passed, **fields):
    attempts = ("fail",) * failed + ("pass",) * passed
    return cell("flaky" if failed and passed else attempts[0], attempts=attempts, **fields)


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
@pytest.mark.parametrize(("size", "cases"), [(2, 1), (4, 1), (8, 1), (16, 1), (2, 10)])
def test_a_coin_is_seldom_given_a_cause(size, cases, rate):
    random = Random(size)
    runs = (run_and_repeat(grid(size, cases), lambda _: rate, random)[0] for _ in range(150))
    assert sum(map(names_anything, runs)) <= 150 / 20


@pytest.mark.parametrize(
    ("failing", "size", "repeats"),
    [({0}, 2, 6), ({0}, 4, 4), ({0, 1}, 4, 6), ({0, 1, 2}, 6, 2), ({0, 2, 4}, 6, 6)],
)
def test_repeats_go_where_chance_is_left(failing, size, repeats):
    places = releases(size)
    run, extra = run_and_repeat(places, lambda place: places.index(place) in failing, Random(0))
    assert (find(run)[0].confirmed, extra) == (True, repeats)


@pytest.mark.parametrize(
    ("error", "failing", "passing", "is_explained"),
    [
        ("AttributeError: module 'torch' has no attribute 'compile'", "1.12.1", "2.2.2", True),
        ("AttributeError: module 'torch' has no attribute 'compile'", "1.7.1", "1.12.1", False),
        ("AttributeError: module 'torch' has no attribute 'nope'", "1.12.1", "2.2.2", False),
        ("ModuleNotFoundError: No module named 'torch._six'", "2.6.0", "1.12.1", True),
        ("ModuleNotFoundError: No module named 'torch._six'", "2.6.0", "2.2.2", False),
        ("_pickle.UnpicklingError: Weights only load failed.", "2.6.0", "2.2.2", True),
        ("AssertionError", "2.6.0", "2.2.2", False),
    ],
)
def test_an_error_that_its_release_explains_runs_once_more(error, failing, passing, is_explained):
    def wanted(times):
        failure = ran(times, 0, torch=failing, message=error, signature=error)
        run = run_of(failure, ran(0, 1, torch=passing))
        return [repeat.cell.torch for repeat in repeats_needed(run, lambda r: Summary(r).found)]

    assert wanted(1) == ([failing] if is_explained else [failing, passing])
    assert (wanted(2) == []) is is_explained


@pytest.mark.parametrize(("size", "cases"), [(2, 1), (4, 1), (16, 1), (400, 1), (2, 2), (4, 40)])
@pytest.mark.parametrize(
    "fails",
    [
        lambda place: place["backend"] == "docker",
        lambda place: place["backend"] == "local" and place["params"]["n"] == 0,
        lambda place: place["backend"] == "local" or place["params"]["n"] > 0,
    ],
)
def test_a_steady_condition_is_confirmed_in_few_runs(size, cases, fails):
    run, extra = run_and_repeat(grid(size, cases), fails, Random(0))
    (finding,) = find(run)
    assert finding.condition
    assert (finding.confirmed, finding.caveat) == (True, "")
    assert "chance" not in compare_backends(run).verdict
    assert extra <= (10 if cases == 1 else 18)  # The verdict on backends may need other cells.


def test_nothing_is_repeated_where_nothing_is_named():
    assert repeats_needed(run_of(cell(), cell(torch="1.6.0"))) == []
    assert repeats_needed(run_of(cell("fail"), cell("fail", "1.6.0"))) == []


def test_every_format_says_that_each_cell_ran_once():
    run = run_of(cell("fail"), cell(backend="local"))
    for text in (terminal(run), *(render(run, format) for format in ("md", "html", "json"))):
        assert "Not confirmed: each cell ran once" in text
    assert "but each cell ran once" in compare_backends(run).verdict
    (finding,) = find(run_of(ran(2, 0), ran(0, 2, torch="1.6.0")))
    assert finding.caveat == "Not confirmed: the cells ran too few times to rule out chance."


def test_a_flaky_cell_takes_back_the_condition_and_the_side():
    others = cell(case="rnn"), cell(case="rnn", backend="local")
    pair = ran(1, 0, torch="1.6.0"), ran(0, 1, torch="1.6.0", backend="local")
    report = json.loads(render(run_of(ran(1, 1), *pair, *others), "json"))
    (finding,) = report["findings"]
    assert finding["sentence"] == "conv is flaky: 2 of 4 runs failed, in 2 of 3 cells."
    assert (finding["condition"], finding["doubt"], finding["nearest_pass"]) == ("", "", None)
    assert (report["backends"]["differences"], report["backends"]["left_out"]) == ([], ["conv"])


def test_flakiness_has_a_condition_once_the_other_side_ran_often():
    (finding,) = find(run_of(ran(10, 10), ran(0, 20, torch="1.6.0")))
    assert (finding.sentence, finding.confirmed) == ("conv is flaky on torch 2.1.2 only.", True)


def test_a_flaky_case_neither_joins_nor_spoils_a_steady_one_with_its_error():
    steady = ran(6, 0), ran(0, 6, torch="1.6.0")
    flaky = ran(1, 1, case="rnn"), ran(0, 2, torch="1.6.0", case="rnn")
    found = {f.cases: (f.condition, f.confirmed) for f in find(run_of(*steady, *flaky))}
    assert found == {("conv",): ("on torch 2.1.2 only", True), ("rnn",): ("", False)}


def test_a_confirmed_cell_is_repeated_by_one_run():
    assert "--repeat" not in terminal(run_of(ran(5, 0), ran(0, 5, torch="1.6.0")))


def test_apptainer_is_the_container_of_a_pair():
    inside, outside = cell("fail", backend="apptainer"), cell(backend="local")
    verdict = compare_backends(run_of(outside, inside))
    assert verdict.differences == ((inside, outside),)
    assert verdict.verdict.startswith("Apptainer and local differ on conv")
    assert compare_backends(run_of(inside, cell(backend="docker"))) is None
