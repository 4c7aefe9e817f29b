"""The repeats that confirm a finding run only the tests that decide it."""

from collections import Counter

import pytest

import torch_matrix
from torch_matrix.search import confirm, partial_runs

START = """
import os, unittest
OLD = os.environ["SIDE"] == "old"

class T(unittest.TestCase):
    seen = []
    def setUp(self):
        name = self._testMethodName
        with open(LOG, "a+") as stream:
            print(os.environ["SIDE"], name, file=stream)
            stream.seek(0)
            self.runs = stream.read().count(f"{os.environ['SIDE']} {name}")
    def test_a_other(self): self.seen.append(1)
"""


@pytest.fixture
def run(project, plain, tmp_path, monkeypatch):
    """Runs a suite on two sides. Returns the results, and how often each test ran on each."""
    monkeypatch.setattr(partial_runs, "QUICK_SECONDS", 0)
    log = tmp_path / "log"

    def run_suite(*tests):
        body = "".join(f"    {test}\n" for test in tests)
        project.write("test_x.py", f"LOG = {str(log)!r}{START}{body}")
        sides = (plain | {"name": side, "env": {"SIDE": side}} for side in ("old", "new"))
        project.matrix(*sides, cases=[{"run": "python -m unittest test_x"}])
        file = project.folder / "matrix.yaml"
        results = torch_matrix.run(file, gpu="none", out=tmp_path / "out", jobs=1)
        return results, Counter(log.read_text().splitlines())

    return run_suite


def test_only_the_deciding_tests_run_again_and_a_flaky_one_gets_no_cause(run):
    results, runs = run(
        "def test_known(self): raise KeyError('known')",
        "def test_steady(self): assert not OLD, 'steady'",
        "def test_coin(self): assert not (OLD and self.runs in (1, 2, 4)), 'coin'",
    )
    found = {finding.tests[0].rpartition("_")[2]: finding for finding in results.findings}
    assert found["steady"].confirmed
    assert "SIDE" in found["steady"].condition
    assert (found["coin"].flaky, found["coin"].condition) == (True, "")
    assert runs["old test_steady"] == runs["new test_steady"] >= 4
    assert {runs[f"{s} test_{name}"] for s in ("old", "new") for name in ("a_other", "known")} == {
        1
    }
    assert [cell.status for cell in results.cells] == ["fail", "fail"]


NEEDS_THE_OTHER = "def test_b(self): assert not (OLD and self.seen)"


def test_a_failure_that_needs_the_other_tests_is_confirmed_by_whole_runs(run):
    results, runs = run(NEEDS_THE_OTHER)
    (finding,) = results.findings
    assert (finding.confirmed, finding.status) == (True, "fail")
    assert runs["old test_a_other"] == 4


def test_with_no_time_for_whole_runs_a_test_that_passes_alone_gets_no_cause(run, monkeypatch):
    monkeypatch.setattr(confirm, "BUDGET", 12)
    slow = [f"def test_{n}(self): OLD and __import__('time').sleep(0.05)" for n in range(30)]
    results, runs = run(NEEDS_THE_OTHER, *slow)
    (finding,) = results.findings
    assert (finding.flaky, finding.condition) == (True, "")
    assert (runs["old test_a_other"], results.exit_status) == (1, 1)


def test_a_slow_test_does_not_keep_a_quick_one_from_being_confirmed(run, monkeypatch):
    monkeypatch.setattr(confirm, "_MOST_PARTIAL_SECONDS", 2)
    results, _ = run(
        "def test_quick(self): assert not OLD, 'quick'",
        "def test_slow(self): self.runs == 2 and __import__('time').sleep(60); assert not OLD",
    )
    assert [(f.confirmed, f.flaky) for f in results.findings] == [(True, False)] * 2
