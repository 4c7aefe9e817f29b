"""What keeps a run from passing against a baseline, and what does not."""

import json
from dataclasses import replace
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.report.samples import HOSTILE, cell, run_of, suite
from tests.report.test_formats import GITHUB, terminal
from torch_matrix import InputError, Results, load
from torch_matrix.model.result import EnvironmentInfo, Run
from torch_matrix.report import render
from torch_matrix.report.counterparts import counterparts
from torch_matrix.report.document import SCHEMA

KNOWN = {"t.py::a": "pass", "t.py::known": "KeyError: known", "t.py::z": "pass"}
BASE = suite(KNOWN)
RELEASED = Path(__file__).parents[1] / "released"


def judged(before, after, **fields):
    return Results(run_of(*after, **fields), baseline=run_of(*before))


def ended(result, status, error):
    return replace(result, status=status, message=error, signature=error)


def with_counts(result, runs, failed):
    status = "flaky" if failed < runs else "fail"
    counts = {"status": status, "runs": str(runs), "failed": str(failed)}
    tests = tuple(t | counts if t["status"] == "fail" else t for t in result.tests)
    attempts = ("fail",) * failed + ("pass",) * (runs - failed)
    return replace(result, status=status, tests=tests, attempts=attempts)


def without(*names):
    return suite({name: said for name, said in KNOWN.items() if name not in names})


FLAKY = with_counts(BASE, 8, 2)
FLAKY_SCRIPT = cell("flaky", attempts=("fail", "pass"))
AT_EXIT = ended(BASE, "crash", "killed by SIGSEGV")
PASSING = suite(KNOWN | {"t.py::known": "pass"})

NEWLY_BROKEN = {
    "beside a known failure": (BASE, suite(KNOWN | {"t.py::z": "New"}), "t.py::z"),
    "a new test": (BASE, suite(KNOWN | {"t.py::new": "KeyError: known"}), "t.py::new"),
    "another error": (BASE, suite(KNOWN | {"t.py::known": "OSError"}), "t.py::known"),
    "one is fixed, one breaks": (
        BASE,
        suite(KNOWN | {"t.py::known": "pass", "t.py::a": "KeyError: known"}),
        "t.py::a",
    ),
    "at collection": (BASE, suite({"t.py": "ImportError: no"}), "t.py"),
    "before any test": (BASE, cell("fail", case="unit"), "unit"),
    "a crash at exit": (BASE, AT_EXIT, "unit"),
    "a timeout": (BASE, ended(without("t.py::z"), "timeout", "timeout"), "unit"),
    "after the tests": (BASE, ended(PASSING, "fail", "coverage is too low"), "unit"),
    "a crash in a later run": (
        BASE,
        replace(BASE, status="flaky", attempts=("fail", "crash")),
        "unit",
    ),
    "newly flaky": (PASSING, FLAKY, "t.py::known"),
    "flaky no more": (FLAKY, with_counts(BASE, 8, 8), "t.py::known"),
    "a script that is flaky no more": (FLAKY_SCRIPT, cell("fail"), "conv"),
    "a script's other error": (cell("fail"), cell("fail", signature="OSError"), "conv"),
    "no record of the tests": (ended(cell(case="unit"), "fail", "Old"), BASE, "t.py::known"),
    "behind exit status 0": (PASSING, replace(BASE, status="pass"), "t.py::known"),
    "behind it no more": (replace(BASE, status="pass"), BASE, "unit"),
}


@pytest.mark.parametrize(("before", "after", "name"), NEWLY_BROKEN.values(), ids=NEWLY_BROKEN)
def test_newly_broken(before, after, name):
    results = judged([before], [after])
    assert (results.exit_status, [one.name for one in results.verdict.broken]) == (1, [name])
    assert str(results).startswith("Newly broken: 1 ")


NOTHING_NEW = {
    "the same": (BASE, BASE),
    "a fix": (BASE, PASSING),
    "a deleted test": (BASE, without("t.py::a")),
    "a deleted failure": (BASE, without("t.py::known")),
    "a test that is skipped now": (BASE, suite(KNOWN | {"t.py::z": "skipped"})),
    "a moved file": (PASSING, suite({"moved.py::a": "pass"})),
    "flaky both times": (FLAKY, with_counts(BASE, 3, 2)),
    "a flaky script": (FLAKY_SCRIPT, FLAKY_SCRIPT),
    "a crash at exit is gone": (AT_EXIT, BASE),
    "the same crash": (AT_EXIT, AT_EXIT),
    "under expect": (PASSING, replace(BASE, expectation="still_broken")),
    "a script under expect": (cell(), cell("fail", expectation="still_broken")),
    "an expected failure is fixed": (cell("fail"), cell(expectation="fixed")),
    "an error that names its release": (
        suite({"a": "OSError: not in 2.5.1"}, "2.5.1", env="e"),
        suite({"a": "OSError: not in 2.6.0"}, "2.6.0", env="e"),
    ),
}


@pytest.mark.parametrize(("before", "after"), NOTHING_NEW.values(), ids=NOTHING_NEW)
def test_nothing_is_newly_broken(before, after):
    results = judged([before], [after])
    assert results.exit_status == 0 and str(results).startswith("Nothing is newly broken.")


@pytest.mark.parametrize(
    ("before", "after", "words"),
    [
        (BASE, cell("unavailable", case="unit", message="no wheel"), "unavailable: no wheel"),
        (BASE, cell("error", case="unit", message="disk"), "error: disk"),
        (BASE, cell("skipped", case="unit", message="no GPU used"), "is skipped now: no GPU"),
        (BASE, without("t.py::z"), "without running t.py::z"),  # As under `pytest -x`.
        (AT_EXIT, ended(without("t.py::a"), "crash", "killed by SIGSEGV"), "running t.py::a"),
    ],
)
def test_what_was_not_tested_is_no_pass(before, after, words):
    results = judged([before, cell()], [after, cell()])
    assert results.exit_status == 3 and words in results.verdict.untested[0]
    assert str(results).startswith("Not tested in full: 1 cell.")


@pytest.mark.parametrize(
    "new", [suite(KNOWN, "2.6.0"), suite(KNOWN, case="more"), cell("crash", params={"n": 2})]
)
def test_a_failure_in_a_new_environment_or_case_counts(new):
    [one] = judged([BASE], [BASE, new]).verdict.broken
    assert (one.cells, one.history) == ([new], "not in the baseline")


@pytest.mark.parametrize(
    "before",
    [[], [cell("unavailable", case="unit")], [suite(KNOWN, "1.7.1")], [suite({"x::y": "pass"})]],
)
def test_a_baseline_with_nothing_in_common_is_an_error(before):
    with pytest.raises(InputError, match="nothing in common"):
        judged(before, [PASSING])


def test_a_shard_of_only_new_cells_counts_all_its_failures():
    statuses = [judged([cell()], [new], shards=["2/2"]).exit_status for new in (PASSING, BASE)]
    assert statuses == [0, 1]


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(
    *[st.dictionaries(st.sampled_from("abcd"), st.sampled_from(["pass", "skipped", "E", "F"]))] * 2
)
def test_a_test_is_newly_broken_exactly_if_the_baseline_lacks_its_error(before, after):
    last = {"z": "pass"}
    results = judged([suite(before | last)], [suite(after | last)])
    new = {name for name, said in after.items() if said in "EF" and before.get(name) != said}
    assert {one.test for one in results.verdict.broken} == new
    assert results.exit_status == bool(new)


def test_every_format_leads_with_the_verdict():
    after = suite(KNOWN | {HOSTILE: HOSTILE})
    run, earlier = run_of(after, cell("fail")), run_of(BASE)
    headline = "Newly broken: 1 test and 1 case. 1 known failure does not count."
    assert terminal(run, earlier).startswith(headline)
    markdown, page = (render(run, format, earlier) for format in ("md", "html"))
    assert markdown.splitlines()[2] == f"**{headline}**" and headline in page
    assert "<img" not in GITHUB.render(markdown) + page
    document = json.loads(render(run, "json", earlier))
    jsonschema.validate(document, json.loads(SCHEMA.read_text()))
    assert [one["cells"] for one in document["verdict"]["broken"]] == [[0], [1]]


def test_an_error_of_many_tests_hides_no_other():
    after = suite(KNOWN | {f"t.py::n{n}": "Wide" for n in range(40)} | {"t.py::last": "Narrow"})
    lead = str(judged([BASE], [after])).partition("\n\n")[0]
    assert "and 35 more\n    Wide\n" in lead and lead.endswith("Narrow")


@pytest.mark.parametrize("source", ["run", "report.json"])
def test_a_baseline_of_0_1(source):
    folder = RELEASED / "format-1-suites"
    verdict = load(folder / "run", against=folder / source).verdict
    assert (verdict.broken, verdict.untested) == ([], []) and verdict.known > 1


def environments(*rows):
    """Each row is a torch, and how it was asked for; None for a run of 0.1."""
    infos = []
    for torch, asked, *more in rows:
        identity = "" if asked is None else f"torch{asked}-{{}}-py{{}}-local"
        name = f"torch{torch}-cu{torch[2]}-py3.1{torch[2]}-local{'-abc123' if more else ''}"
        own = {"torch": torch, "env": more}
        infos.append(EnvironmentInfo(name, "local", settings=own, identity=identity))
    return {info.name: info for info in infos}


@pytest.mark.parametrize(
    ("earlier", "now", "found"),
    [
        ([("2.2.2", "2.2.2"), ("2.6.0", "{latest}")], [("2.7.0", "{latest}")], ["2.6.0"]),
        ([("2.2.2", None), ("2.6.0", None)], [("2.7.0", "{latest}")], ["2.6.0"]),
        ([("2.2.2", "{lowest}"), ("2.3.1", "2.3.1")], [("2.4.1", "{lowest}")], ["2.2.2"]),
        (
            [("2.4.0", "{>=2.4}"), ("2.5.1", "{>=2.4}")],
            [("2.4.1", "{>=2.4}"), ("2.5.1", "{>=2.4}"), ("2.6.0", "{>=2.4}")],
            ["2.4.0", "2.5.1", "2.5.1"],
        ),
        ([("2.2.2", "2.2.2")], [("2.2.2", "2.2.2"), ("2.7.0", "{latest}")], ["2.2.2", None]),
        ([("2.6.0", None)], [("2.7.0", "2.7.0")], [None]),
        (
            [("2.6.0", "{latest}"), ("2.5.0", "{latest}", "X")],
            [("2.7.0", "{latest}", "X")],
            ["2.5.0"],
        ),
    ],
)
def test_an_environment_is_found_again_when_its_release_moves(earlier, now, found):
    earlier, now = environments(*earlier), environments(*now)
    names = counterparts(now, earlier)
    assert [earlier[names[n]].settings["torch"] if n in names else None for n in now] == found


def test_a_new_release_that_breaks_a_test_is_named():
    def run(torch, outcomes):
        infos = environments((torch, "{latest}"))
        return Run([suite(outcomes, torch, env=next(iter(infos)))], infos)

    results = Results(run("2.7.0", KNOWN | {"t.py::a": "New"}), baseline=run("2.6.0", KNOWN))
    [one] = results.verdict.broken
    assert (one.test, one.history) == ("t.py::a", "passed before; torch was 2.6.0")
