"""`matrix bisect` as a user runs it."""

import json
import shlex

import pytest

LOCAL = "--backend", "local", "--gpu", "none"


def bisect(project, case, good, bad, *flags):
    arguments = "bisect", case, "--good", good, "--bad", bad, *LOCAL, *flags, "--json"
    return json.loads(project.call(*arguments, status=0).stdout)


@pytest.fixture
def built(torch_python):
    for release in ("1.5.1", "1.6.0", "1.7.1"):
        torch_python(release)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("conv --good new --bad 1.7.1", "--good: 'new' is not a torch version"),
        ("conv --good 1.7 --bad 1.7.1", "--good and --bad are both 1.7.1"),
        ("conv --good 1.7.1 --bad 1.7.9", "--bad: there is no wheel of torch 1.7.9"),
        ("conv --good 1.7.1+cu101 --bad 1.8.1+cu111", "different CUDA builds"),
        ("conv --good 1.6 --bad 1.7 --python 3.12", "no build for Python 3.12"),
        ("conv --good 1.6 --bad 1.7 --backend cloud", "--backend:"),
        ("convv --good 1.6 --bad 1.7", "no script, case folder or shipped case is 'convv'"),
    ],
)
def test_bad_input(project, arguments, words):
    assert words in project.call("bisect", *LOCAL, *arguments.split(), status=2).stderr


@pytest.mark.real
def test_a_break_is_found_from_what_a_run_stored(project, built):
    matrix = {"torch": ["1.5.1", "1.6.0"], "backend": "local"}
    cases = ["shipped:integer-division"]
    project.write("matrix.yaml", {"matrix": matrix, "cases": cases, "env": {"SOME": "thing"}})
    project.call("run", "--gpu", "none", status=0)
    table = project.report()
    answer = bisect(project, "integer-division", "1.5.1", "1.6.0", "--reuse")
    assert (answer["good"], answer["bad"], answer["change"]) == ("1.5.1", "1.6.0", "break")
    assert (answer["ran"], answer["reused"]) == (0, 2)
    assert (answer["confirmed"], answer["repeats"]) == (True, 7)  # The run's three attempts count.

    answer = bisect(project, "integer-division", "1.7.1", "1.6.0")
    assert (answer["good"], answer["bad"], answer["change"]) == ("1.7.0", "1.6.0", "fix")
    assert (answer["ran"], answer["reused"]) == (3, 0)  # A local cell is not sealed.
    assert project.report() == table
    again = project.call(*shlex.split(answer["command"])[1:], status=0).stdout
    assert "2 run, 0 reused" in again
    assert "was fixed in torch 1.7.0" in again


@pytest.mark.real
def test_a_case_that_also_fails_on_the_good_end_names_no_release(project, built, tmp_path):
    script = project.case(
        "race",
        f"""
        import torch
        with open({str(tmp_path)!r} + "/" + torch.__version__, "a") as count:
            count.write("x")
            assert count.tell() != 3
        """,
    )
    answer = bisect(project, script, "1.5.1", "1.6.0")
    assert (answer["good"], answer["bad"], answer["confirmed"]) == (None, None, False)
    assert answer["verdict"].endswith("1 of 5 runs on 1.5.1, which was given as good.")


@pytest.mark.real
def test_an_unrelated_error_is_unknown(project, built):
    script = project.case(
        "mixed",
        """
        import torch
        assert torch.__version__ != "1.6.0", "something else"
        assert not hasattr(torch, "heaviside"), "the fault"
        """,
    )
    answer = bisect(project, script, "1.5.1", "1.7.1")
    assert (answer["good"], answer["bad"], answer["unknown"]) == ("1.5.1", "1.7.0", ["1.6.0"])
    assert "broke in torch 1.6.0 or 1.7.0" in answer["verdict"]


@pytest.mark.real
@pytest.mark.parametrize(
    ("good", "bad", "words"),
    [("1.6.0", "1.7.1", "Swap --good and --bad"), ("1.5.1", "1.7.1", "on which it fails")],
)
def test_ends_that_are_not_as_stated(project, built, good, bad, words):
    arguments = "bisect", "integer-division", "--good", good, "--bad", bad, *LOCAL
    assert words in project.call(*arguments, status=2).stderr
