"""Printed numbers are kept, compared between environments and drawn."""

import json
import sys
from random import Random

import jsonschema
import pytest

from tests.report.samples import cell, run_of
from torch_matrix.analysis.curves import cells_to_repeat, drifts
from torch_matrix.report import render
from torch_matrix.report.document import SCHEMA
from torch_matrix.report.plot import draw_curves

TRAIN = """
    import os, random
    rate = float(os.environ["RATE"])
    for step in range(4):
        print(f"step {step} loss {rate**step:.4f}")
    print("Acc@1 71.5")
"""


def printing(env, *runs, name="loss"):
    series = tuple({name: list(enumerate(run))} for run in runs)
    return cell(env=env, series=series, attempts=("pass",) * len(runs))


def test_a_run_says_that_the_losses_differ_and_plots_them(project):
    envs = [
        {"name": name, "interpreter": sys.executable, "env": {"RATE": rate}}
        for name, rate in (("a", "0.5"), ("b", "0.4"))
    ]
    project.matrix(*envs)
    project.case("train", TRAIN, values={"top1": r"Acc@1 (\S+)", "bleu": r"BLEU (\S+)"})
    said = " ".join(project.call("run", "--gpu", "none", status=0).stdout.split())
    assert "by more than between repeats: the last is 0.125 in a, and 0.064 in b." in said
    assert "prove no bug" in said and "$ matrix trace a b --case train" in said
    assert "train never printed bleu in a and b" in said

    report = project.report()
    jsonschema.validate(report, json.loads(SCHEMA.read_text()))
    first = report["cells"][0]
    assert first["values"] == {"loss": 0.125, "top1": 71.5}
    assert first["series"][4]["loss"] == [[0, 1], [1, 0.5], [2, 0.25], [3, 0.125]]
    assert [(drift["name"], drift["confirmed"]) for drift in report["drifts"]] == [("loss", True)]
    project.write("stored.json", report)
    assert project.report("stored.json")["drifts"] == report["drifts"]
    page = (project.folder / "reports/report.html").read_text()
    assert page.count('<figure class="plot">') == 2 and "loss of train" in page


@pytest.mark.parametrize(
    ("pattern", "words"), [("(", "not a regular expression"), ("(a)(b)", "must have one group")]
)
def test_a_pattern_that_cannot_work_is_refused(project, plain, pattern, words):
    project.matrix(plain)
    project.case("train", "pass", values={"top1": pattern})
    assert words in project.call("plan", status=2).stderr


@pytest.mark.parametrize(
    ("a", "b", "words"),
    [
        ([1, 0.5], [1, 0.5000001], None),
        ([1, 0.5, 0], [1, 0.6, 0], "number 2 is 0.5 in a, and 0.6 in b"),
        ([None, 0.5], [1, 0.5], "number 1 is not finite in a"),
        ([1, 0.5], [1, 0.7, 0.5], None),
    ],
)
def test_which_curves_differ(a, b, words):
    found = drifts([printing("a", *[a] * 5), printing("b", *[b] * 5)])
    assert [words in drift.sentence for drift in found] == ([True] if words else [])


def test_one_run_a_side_confirms_nothing():
    (drift,) = drifts([printing("a", [1]), printing("b", [2])])
    assert not drift.confirmed and "chance is not ruled out" in drift.advice


def repeated_as_a_run_does(means, random):
    runs = {f"e{n}": [] for n in range(len(means))}
    wanted = list(runs)
    while wanted:
        for env in wanted:
            runs[env].append([random.gauss(means[int(env[1:])], 1) for _ in range(5)])
        cells = [printing(env, *own) for env, own in runs.items()]
        wanted = [one.env for one in cells_to_repeat(cells)]
    return drifts(cells)


@pytest.mark.parametrize("environments", [2, 6])
def test_an_unseeded_script_seldom_differs_and_a_real_gap_is_found(environments):
    random, rest = Random(1), [0] * (environments - 1)
    assert sum(bool(repeated_as_a_run_does([0, *rest], random)) for _ in range(200)) <= 2
    assert all(repeated_as_a_run_does([20, *rest], random)[0].confirmed for _ in range(20))


def test_a_plot_has_a_gap_for_a_nan_and_keeps_names_as_text():
    figure = draw_curves("<b>", {"<i>": [(0, 2.0), (1, None), (2, 0.0)], "far": [(0, 1.0)]})
    assert 'd="M68.0 10.0h0M510.0 200.0h0"' in figure
    assert "<b>" not in figure and "<i>" not in figure
    assert "nan" not in draw_curves("wide", {"a": [(0, -1e308), (1, 1e308)], "b": [(0, None)]})
    page = render(run_of(printing("a", [1], name="<script>loss")), "html")
    assert "&lt;script&gt;loss" in page
