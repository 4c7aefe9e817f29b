import pytest

from tests.report.samples import H100, cell, run_of
from torch_matrix.report import render
from torch_matrix.report.changes import compare
from torch_matrix.report.commands import repeat_command
from torch_matrix.report.merge import merge
from torch_matrix.report.summary import Summary


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    ("older", "newer", "kept"),
    [
        ("fail", "pass", "pass"),
        ("pass", "error", "pass"),
        ("fail", "unavailable", "fail"),
        ("pass", "skipped", "pass"),
        ("error", "unavailable", "unavailable"),
    ],
)
def test_a_measurement_wins_and_then_the_newer(older, newer, kept, order):
    runs = [run_of(cell(older, finished="2026-01-01")), run_of(cell(newer, finished="2026-02-01"))]
    assert [c.status for c in merge(runs[::order]).cells] == [kept]


def test_runs_that_disagree_are_not_joined_in_silence():
    runs = [run_of(cell(status, finished=day)) for status, day in (("pass", "2"), ("fail", "1"))]
    assert "was fail, then pass" in merge(runs).warnings[0]
    assert merge([runs[0], runs[0], run_of(cell("error"))]).warnings == []


def test_a_measurement_replaces_only_the_predictions_that_it_satisfies():
    predicted = [cell("not_run", gpu=gpu) for gpu in ("H100", "sm_90", "V100")]
    predicted += [cell("not_run", gpu="H100", case=case) for case in ("rnn", "broken")]
    measured = run_of(cell("fail", gpu=H100), cell("error", gpu=H100, case="broken"))
    cells = merge([measured, run_of(*predicted)]).cells
    assert {(c.gpu, c.case) for c in cells if c.status == "not_run"} == {
        ("V100", "conv"),
        ("H100", "rnn"),
        ("H100", "broken"),
    }


@pytest.mark.parametrize(
    ("wanted", "torch", "columns"),
    [("H100", "2.1.2", 1), ("H100", "1.7.1", 2), ("sm_90", "2.1.2", 2), ("V100", "2.1.2", 2)],
)
def test_predictions_fill_the_gaps_of_their_cards_column(wanted, torch, columns):
    predicted = cell("not_run", torch, gpu=wanted, case="rnn", prediction="native")
    run = merge([run_of(cell("pass", "1.7.1", gpu=H100)), run_of(predicted)])
    assert len(Summary(run).columns) == columns
    assert "_(can run)_" in render(run, "md") and "can run" in render(run, "html")


def test_different_environments_of_one_name_stay_apart_and_keep_their_commands():
    first = run_of(cell("fail", "1.7.1", env="mine"))
    second = run_of(cell("pass", "2.1.2", env="mine"), matrix_file="other.yaml")
    merged = merge([first, second, second])
    assert [(c.env, c.status) for c in merged.cells] == [("mine", "fail"), ("mine (2)", "pass")]
    assert repeat_command(merged, merged.cells[1]) == (
        "matrix run -f other.yaml --env mine --case conv --gpu none --rerun"
    )
    assert len(merged.warnings) == 1 and "mine (2)" in merged.warnings[0]
    assert merge([merged, second]).cells == merged.cells


@pytest.mark.parametrize(
    ("a", "b", "environments"),
    [
        ({"torch": "2.1.2"}, {"torch": "2.1.2"}, 1),
        ({"torch": "2.1.2"}, {"torch": "2.1.2", "packages": ["timm"]}, 2),
        ({"interpreter": "/usr/bin/python3"}, {"interpreter": "/usr/bin/python3"}, 2),
    ],
)
def test_where_digests_differ_the_settings_decide(a, b, environments):
    runs = [
        run_of(cell(env="e", env_digest=digest), settings={"e": settings})
        for digest, settings in (("1", a), ("2", b))
    ]
    assert len(merge(runs).environments) == environments


def test_a_case_that_was_edited_between_runs_is_warned_of():
    runs = [run_of(cell(case_digest="1")), run_of(cell(case_digest="2", gpu=H100))]
    assert merge(runs).warnings == ["The runs used different versions of the case conv."]


def test_only_cells_that_were_measured_can_have_changed():
    history = {
        "a": ("pass", "crash"),
        "b": ("fail", "pass"),
        "c": ("pass", "error"),
        "d": ("unavailable", "fail"),
        "e": ("fail", "fail"),
    }
    earlier, now = (run_of(*(cell(s[n], case=c) for c, s in history.items())) for n in (0, 1))
    earlier.cells.append(cell("fail", case="f", signature="other"))
    now.cells += [cell("fail", case="f"), cell("fail", case="new")]
    comparison = compare(now, earlier)
    assert comparison.compared == 4
    assert [(c.after.case, c.kind) for c in comparison.changes] == [
        ("a", "newly_broken"),
        ("b", "newly_fixed"),
        ("c", "no_longer_measured"),
        ("d", "newly_broken"),
        ("f", "fails_differently"),
        ("new", "newly_broken"),
    ]
