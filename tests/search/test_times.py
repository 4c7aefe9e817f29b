"""Time and memory are compared in turns, and a ratio is given only where chance is ruled out."""

import json
import sys
from itertools import pairwise
from random import Random
from unittest.mock import Mock

import jsonschema
import pytest

import torch_matrix
from tests.report.samples import cell
from tests.support.simulate import timed
from torch_matrix.analysis.differences import Side
from torch_matrix.analysis.ratios import difference, t_quantile
from torch_matrix.model.environment import Environment
from torch_matrix.report.document import SCHEMA
from torch_matrix.search.diff.cell_runs import CellRuns
from torch_matrix.search.diff.diff import Diff
from torch_matrix.search.diff.times import Times
from torch_matrix.search.diff.verdict import verdict
from torch_matrix.search.timer import Turns

WORK = """
    import os, time
    held = b"x" * (int(os.environ["SIZE"]) << 20)
    time.sleep(float(os.environ["WAIT"]))
"""


def two(project, monkeypatch, a, b):
    sides = {"quick": a, "slow": b}.items()
    project.matrix(*({"name": n, "interpreter": sys.executable, "env": env} for n, env in sides))
    monkeypatch.chdir(project.folder)


@pytest.mark.parametrize(
    ("risk", "degrees", "t"),
    [(0.05, 1, 12.706), (0.01, 4, 4.604), (0.01, 9, 3.25), (0.01, 19, 2.861)],
)
def test_the_quantiles_are_those_of_the_tables(risk, degrees, t):
    assert t_quantile(risk, degrees) == pytest.approx(t, abs=0.001)


@pytest.mark.parametrize("noise", [0.02, 0.1, 0.25])
def test_equal_sides_seldom_differ_and_a_factor_of_one_and_a_half_is_found(noise):
    random = Random(1)
    assert sum(bool(timed(1, noise, random)[0]) for _ in range(400)) <= 20
    found = [timed(1.5, noise, random)[0] for _ in range(100)]
    assert sum(bool(ratio and ratio.low > 1) for ratio in found) >= 90


def test_a_steady_but_tiny_difference_is_none():
    assert difference([1.0] * 5, [1.03] * 5, "seconds") is None
    assert difference([0.002] * 5, [0.004] * 5, "seconds") is None
    assert difference([0] * 5, [1 << 30] * 5, "peak_gpu_memory") is None


def test_a_run_shows_time_and_memory_as_a_table(project, monkeypatch):
    two(project, monkeypatch, {"WAIT": "0", "SIZE": "1"}, {"WAIT": "0.2", "SIZE": "100"})
    step = "    print('step', 1 if os.environ['SIZE'] == '100' else 2)"
    project.case("work", WORK + step, values={"step_seconds": r"step (\d)"})
    said = project.call("run", "--gpu", "none", "--time", status=0, COLUMNS="200").stdout
    assert "The fastest is quick." in said and "matrix trace quick slow --case work --time" in said
    assert "By step_seconds, the fastest is slow." in said and said.count(" times (") == 3

    order = [cell["env"] for cell in project.stored("reports/time")]
    assert order[2:10] == ["quick", "slow", "slow", "quick"] * 2
    results = torch_matrix.load("reports")
    report = json.loads(results.report("json"))
    jsonschema.validate(report, json.loads(SCHEMA.read_text()))
    assert report["times"][0]["ratio"] is None and report["times"][1]["ratio"]["low"] > 1
    quick, slow = (cell.timing for cell in results.cells)
    assert len(slow["seconds"]) == len(order) // 2 - 1  # The warm-up does not count.
    assert 90 << 20 < slow["peak_memory"][0] - quick["peak_memory"][0] < 110 << 20
    assert all("The fastest is quick." in results.report(format) for format in ("md", "html"))


def test_timed_runs_never_overlap_and_one_that_fails_makes_its_cell_flaky(
    project, monkeypatch, tmp_path
):
    two(project, monkeypatch, {}, {"FAIL": "1"})
    code = f"""
        import os, time
        began = time.time()
        if "MATRIX_TIMED" in os.environ:
            assert "FAIL" not in os.environ
            print(began, time.time(), file=open({str(tmp_path / "spans")!r}, "a"))
    """
    project.case("work", code, params={"n": [1, 2]})
    results = torch_matrix.run(gpu="none", time=True, jobs=4)
    assert [cell.status for cell in results.cells] == ["pass", "pass", "flaky", "flaky"]
    assert results.exit_status == 1
    times = list(map(float, (tmp_path / "spans").read_text().split()))
    assert len(times) >= 24 and all(a <= b for a, b in pairwise(times))


def test_a_diff_notices_a_slow_side_unasked_and_finds_the_cause(project, monkeypatch):
    two(project, monkeypatch, {"WAIT": "0", "SIZE": "1"}, {"WAIT": "0.2", "SIZE": "1"})
    project.case("work", WORK)
    found = torch_matrix.diff("quick", "slow", gpu="none", repeat=3)
    assert (found.matters, found.confirmed, found.causes) == (True, True, ["WAIT"])
    assert found.cells[0].comparison == "different_time"
    assert list(found.cells[0].ratios) == ["seconds"]
    assert f"work takes {found.cells[0].ratios['seconds']} as long in slow" in found.verdict
    assert found.remedy == "For the speed of quick in slow, set WAIT=0."
    assert "matrix trace quick slow --case work --time" in str(found)


@pytest.mark.parametrize(("slow", "is_large"), [(0.09, False), (0.5, True)])
def test_a_small_difference_counts_only_where_time_was_asked_for(slow, is_large):
    turns = {"work": Turns([[cell(seconds=seconds)] * 5 for seconds in (0.03, slow)])}
    assert bool(Times(turns).differences()) is is_large
    assert Times(turns, is_asked=True).differences()["work"].value == pytest.approx(slow / 0.03)


def test_other_memory_matters_where_it_was_asked_for():
    runs = [[cell(seconds=1.0, peak_memory=size << 20)] * 5 for size in (100, 200)]
    pair = tuple(CellRuns(tuple(results), ("",)) for results in runs)
    sides = tuple(Side(Environment(name, "local"), {}, {}) for name in "ab")
    work = Mock(title="work")
    for is_asked in (False, True):
        diff = Diff(sides, {work: pair}, [], False, Times({work: Turns(runs)}, is_asked=is_asked))
        assert diff.matters is is_asked is ("does not matter" not in verdict(diff))
        assert "work takes 2.00 times (2.00 to 2.00) as much memory in b" in verdict(diff)
