"""`matrix diff` as a user runs it."""

import json
import os
import sys
import venv
from pathlib import Path

import pytest

from tests.support.fixtures import site_settings
from torch_matrix import catalog
from torch_matrix.backends.local import LocalBackend
from torch_matrix.plan.expand import environment_for
from torch_matrix.util.cancel import Cancel


def diff(project, *arguments, **variables):
    return json.loads(project.call("diff", *arguments, "--json", status=0, **variables).stdout)


def two(project, a, b):
    """Environments `a` and `b`: the tests' own Python, with these variables."""
    sides = {"a": a, "b": b}.items()
    project.matrix(*({"name": n, "interpreter": sys.executable, "env": env} for n, env in sides))


def test_two_causes_among_many_variables(project):
    two(project, {f"V{n}": "1" for n in range(40)}, {})
    project.case("both", "import os; assert not ('V7' in os.environ and 'V31' in os.environ)")
    project.case("either", "import os; assert 'V2' not in os.environ and 'V9' not in os.environ")
    project.case("steady", "raise ValueError('everywhere')")
    answer = diff(project, "a", "b", "--repeat", 2)
    cells = {cell["case"]: cell for cell in answer["cells"]}
    assert answer["matters"] is True
    assert cells["both"]["causes"] in (["V7"], ["V31"])
    assert cells["either"]["causes"] == ["V2", "V9"]
    assert cells["steady"]["comparison"] == "same"
    assert "In a, unset V2 and unset V9." in answer["remedy"]
    assert answer["runs"] < 60
    assert answer["confirmed"] is False
    assert "With 2 runs a side, chance is not ruled out" in answer["verdict"]


def test_a_path_is_narrowed_by_its_entries(project):
    two(project, {}, {"LD_LIBRARY_PATH": None})
    project.case(
        "conv",
        """
        import os
        folders = os.environ.get("LD_LIBRARY_PATH", "").split(":")
        if folders != [""]:
            assert "/driver" in folders, "no driver"
            assert "/system" not in folders, "another cuDNN"
        """,
    )
    path = "/driver:/other:/system"
    said = project.call("diff", "b", "a", status=0, LD_LIBRARY_PATH=path).stdout
    assert said.endswith("In a, take /system out of LD_LIBRARY_PATH.\n")


def test_another_error_and_another_number_are_differences(project):
    two(project, {"WORD": "x", "NUMBER": "1"}, {"WORD": "y", "NUMBER": "2"})
    project.case("error", "import os; raise KeyError(os.environ['WORD'])")
    project.case("number", "import os; print('::matrix::value n=' + os.environ['NUMBER'])")
    answer = diff(project, "a", "b", "--repeat", 2)
    assert [cell["causes"] for cell in answer["cells"]] == [["WORD"], ["NUMBER"]]
    assert "For the outcome of b in a, set NUMBER=2." in answer["remedy"]


def test_a_case_that_is_flaky_on_one_side_is_found_and_noise_is_not(project, tmp_path):
    two(project, {"IDLE": "1"}, {})
    project.case(
        "flaky",
        f"""
        import os
        with open({str(tmp_path / "count")!r}, "a") as count:
            if "IDLE" in os.environ:
                count.write("x")
                assert count.tell() % 2
        """,
    )
    project.case("timed", "import os; print('::matrix::value a_seconds=%d' % len(os.environ))")
    project.case("noisy", "import random; print('::matrix::value x=%f' % random.random())")
    answer = diff(project, "a", "b")
    assert (answer["matters"], answer["confirmed"], answer["causes"]) == (True, True, [])
    assert [cell["comparison"] for cell in answer["cells"]] == ["flaky", "same", "same"]
    assert answer["verdict"].startswith(
        "flaky is flaky in a only: it failed 8 of 16 runs there, and 0 of 16 in b."
    )
    verdict = diff(project, "a", "b", "--case", "flaky", "--repeat", 3)["verdict"]
    assert verdict.startswith("flaky is flaky, in too few runs to tell a side from chance")


def test_other_printed_numbers_are_a_difference(project):
    two(project, {"RATE": "0.5"}, {"RATE": "0.25"})
    project.case("fit", "import os; print('pid', os.getpid()); print('rate', os.environ['RATE'])")
    project.case("seeded", "import random; print('loss 0.5, noise', random.random())")
    project.case("silent", "pass")
    answer = diff(project, "a", "b", "--case", "fit")
    assert (answer["matters"], answer["confirmed"]) == (True, True)
    assert answer["verdict"] == (
        'Both sides pass fit, but the printed numbers differ: "rate 0.5" in a, '
        'against "rate 0.25" in b.'
    )
    verdict = diff(project, "a", "b", "--case", "seeded", "--repeat", 2)["verdict"]
    assert verdict.startswith("The environment does not matter")
    assert verdict.endswith("are the same too.")
    verdict = diff(project, "a", "b", "--case", "silent", "--repeat", 1)["verdict"]
    assert "Only statuses were compared" in verdict


def test_another_loss_is_another_outcome_and_an_unseeded_one_is_not(project):
    two(project, {"RATE": "0.5", "IDLE": "1"}, {"RATE": "0.25"})
    project.case("fit", "import os; print('loss 2'); print('loss', os.environ['RATE'])")
    project.case("unseeded", "import random; print('loss', random.random())")
    answer = diff(project, "a", "b", "--repeat", 5)
    assert [cell["comparison"] for cell in answer["cells"]] == ["different", "same"]
    assert (answer["confirmed"], answer["causes"]) == (True, ["RATE"])
    assert answer["verdict"].startswith("The loss of fit differs: the last is 0.5 in a, and 0.25")
    assert "prove no bug" in answer["notes"][0]
    assert answer["notes"][0].endswith("matrix trace a b --case fit")


def test_a_case_that_is_flaky_on_both_sides_blames_neither(project, tmp_path):
    two(project, {"SIDE": "a"}, {"SIDE": "b"})
    project.case(
        "flaky",
        f"""
        import os
        with open(os.path.join({str(tmp_path)!r}, "count-" + os.environ["SIDE"]), "a") as count:
            count.write("x")
            assert count.tell() > 1
        """,
    )
    assert diff(project, "a", "b")["verdict"].startswith("Nothing is to blame: flaky is flaky")


def test_a_case_that_one_side_skips_is_no_evidence(project):
    two(project, {"SKIP": "1"}, {})
    project.case("runs", "pass")
    project.case("half", "import os; print('::matrix::skip no' * ('SKIP' in os.environ))")
    answer = diff(project, "a", "b", "--repeat", 1)
    assert answer["matters"] is False
    assert "does not matter" not in answer["verdict"]
    assert answer["verdict"].endswith(
        "the same outcomes in 1 run a side. half could not be compared."
    )


def test_it_says_what_remains_where_no_change_helps(project, library, tmp_path):
    """The index has no pytest to install."""
    site = tmp_path / "venv/lib" / "python{}.{}".format(*sys.version_info) / "site-packages"
    venv.create(tmp_path / "venv", symlinks=True)
    (site / "private-1.0.dist-info").mkdir()
    project.matrix(
        {"name": "a", "interpreter": str(tmp_path / "venv"), "env": {"IDLE": "1"}},
        {"name": "b", "interpreter": sys.executable},
    )
    project.case("needs", "import pytest")
    answer = diff(project, "a", "b", "--repeat", 1)
    assert (answer["matters"], answer["causes"]) == (True, [])
    assert "no change tried explains why" in answer["verdict"]
    remaining = {difference["name"] for difference in answer["remaining"]}
    assert {"pytest", "private"} <= remaining
    assert "IDLE" not in remaining
    assert [path.name for path in site.iterdir()] == ["private-1.0.dist-info"]


def test_a_secret_may_be_the_cause_and_is_never_written(project):
    two(project, {"API_TOKEN": "first-secret"}, {"API_TOKEN": "second-secret", "FROM_SHELL": None})
    project.case("token", "import os; assert os.environ['API_TOKEN'].startswith('s')")
    project.case("shell", "import os; assert 'FROM_SHELL' not in os.environ")
    done = project.call("diff", "a", "b", "--repeat", 1, status=0, FROM_SHELL="third-secret")
    assert "set API_TOKEN as b does" in done.stdout
    assert "unset FROM_SHELL" in done.stdout
    kept = [p.read_text() for p in (project.folder / "reports").rglob("*") if p.is_file()]
    assert not any(
        f"{word}-secret" in text
        for word in ("first", "second", "third")
        for text in (done.stdout, done.stderr, *kept)
    )


def test_the_table_of_a_run_is_left_as_it_is(project):
    two(project, {"BREAK": "1"}, {})
    project.case("one", "import os; assert 'BREAK' not in os.environ")
    project.call("run", status=1)
    before = project.report()
    assert diff(project, "a", "b", "--repeat", 1)["causes"] == ["BREAK"]
    assert project.report() == before


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        (["a"], 2, "takes two environments"),
        (["a", "a"], 2, "both sides are a"),
        (["a", "c"], 2, "no environment matches 'c'"),
        (["a", "gone", "--case", "none"], 2, "no case matches 'none'"),
        (["a", "gone", "--python", "python3"], 2, "--python is for"),
        (["--python", "nowhere"], 2, "no interpreter at nowhere"),
        (["--python", sys.executable, "--case", "conv"], 2, "python has no torch"),
        (["a", "gone", "-f", "other.yaml"], 2, "other.yaml does not exist"),
        (["a", "gone"], 3, "no case could run in gone"),
    ],
)
def test_what_cannot_be_answered(project, arguments, status, words):
    project.matrix(
        {"name": "a", "interpreter": sys.executable}, {"name": "gone", "interpreter": "gone/python"}
    )
    project.case("one", "pass")
    done = project.call("diff", *arguments, "--json", status=status)
    assert words in done.stderr
    assert not done.stdout


@pytest.mark.real
def test_small_shared_memory(project, torch_image, torch_python):
    host = {"name": "host", "interpreter": torch_python("1.7.1")}
    project.matrix(host, {"name": "box", "image": torch_image("1.7.1")})
    answer = diff(project, "host", "box", "--case", "small-shm", "--gpu", "none", "--repeat", 2)
    assert (answer["matters"], answer["causes"], answer["container"]) == (True, ["shm_size"], True)
    assert answer["verdict"].startswith("The container matters: /dev/shm is 64 MiB")
    assert answer["remedy"] == "In box, run with --shm-size=1g."


@pytest.mark.real
def test_another_torch_is_not_the_container(project, torch_image, torch_python):
    torch_image("1.6.0"), torch_image("1.7.1")
    host = {"name": "host", "interpreter": torch_python("1.7.1")}
    project.matrix(host, {"name": "box", "torch": "1.6.0", "backend": "docker"})
    arguments = "--case", "integer-division", "--gpu", "none", "--repeat", 2
    answer = diff(project, "box", "host", *arguments)
    assert (answer["matters"], answer["causes"], answer["container"]) == (True, ["torch"], False)
    assert answer["verdict"].startswith("It is not the container: box has another torch")


@pytest.mark.real
def test_the_twin_of_the_python_on_path(project, torch_image, torch_python, tmp_path):
    torch_image("1.7.1")
    (tmp_path / "own/in_house_only-1.0+local.dist-info").mkdir(parents=True)
    variables = {
        "PATH": f"{Path(torch_python('1.7.1')).parent}:{os.environ['PATH']}",
        "VIRTUAL_ENV": "",
        "PYTHONPATH": str(tmp_path / "own"),
    }
    answer = diff(project, "--case", "integer-division", "--gpu", "none", **variables)
    assert (answer["matters"], answer["causes"], answer["container"]) == (False, [], False)
    assert answer["verdict"].startswith("The container does not matter")
    assert {d["name"] for d in answer["unmatched"]} - {"python"} == {"in-house-only"}


@pytest.mark.real
def test_a_package_is_found_over_an_own_interpreter_that_stays_as_it_is(project, torch_python):
    backend = LocalBackend(site_settings())
    old = environment_for("1.7.1", "local", catalog.load()).with_packages(
        requirements=("numpy==1.23.5",)
    )
    backend.build(old, lambda _: None, Cancel())
    project.matrix(
        {"name": "old", "interpreter": str(backend.python(old))},
        {"name": "new", "interpreter": torch_python("1.7.1")},
    )
    project.case("alias", "import numpy; numpy.float")
    answer = diff(project, "old", "new", "--gpu", "none", "--repeat", 1)
    assert answer["causes"] == ["numpy"]
    assert answer["remedy"] == "In new, install numpy==1.23.5."
    assert not list(Path(torch_python("1.7.1")).parents[1].glob("lib/*/*/numpy-1.23.5*"))


def test_a_suite_is_compared_test_by_test(project):
    sides = {"a": {"MODE": "1", "OTHER": "1"}, "b": {}}.items()
    project.matrix(
        *({"name": name, "interpreter": sys.executable, "env": env} for name, env in sides),
        cases=[{"run": "python -m unittest test_x"}],
    )
    project.write(
        "test_x.py",
        "import os, unittest\nclass T(unittest.TestCase):\n"
        "    def test_known(self): self.fail('known')\n"
        "    def test_mode(self): assert 'MODE' not in os.environ\n",
    )
    answer = diff(project, "a", "b", "--repeat", 2)
    assert answer["causes"] == ["MODE"]
    assert [(test["id"], test["statuses"]) for test in answer["cells"][0]["tests"]] == [
        ("test_x.T.test_mode", ["fail", "pass"])
    ]
    assert "1 test differs: test_x.T.test_mode." in answer["verdict"]
