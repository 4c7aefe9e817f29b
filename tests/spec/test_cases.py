import pytest

from torch_matrix.errors import InputError
from torch_matrix.spec.cases import find_cases
from torch_matrix.spec.matrix_file import read_spec


def load(project, /, **keys):
    project.matrix({"torch": "2.1"}, **keys)
    return {case.name: case for case in find_cases(read_spec(project.folder / "matrix.yaml"))}


def test_parameters_have_types_but_words_stay_words(project):
    project.write("cases/a/only.py", "")
    project.write(
        "cases/a/case.yaml",
        "params:\n  p: [true, 3, 1e-3, no, '3', 007, [3, 1], ~, 3]\n  q: fp16\ntimeout: 2m",
    )
    case = load(project)["a"]
    values = [row["p"] for row in case.combinations()]
    assert values == [True, 3, 0.001, "no", "3", "007", [3, 1], None]
    assert (case.script.name, case.timeout, case.combinations()[0]["q"]) == ("only.py", 120, "fp16")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("timout: 3", "Did you mean 'timeout'"),
        ("timeout: -3", "not a length of time"),
        ("script: ../x.py", "outside the case's folder"),
        ("script: repo.py", "Did you mean 'repro.py'"),
        ("params: {a: []}", "at least one value"),
        ("needs: {gpus: two}", "valid integer"),
        ("needs: {torch: soon}", "not a range of versions"),
        ("args: --lr {nope}", "no parameter is 'nope'"),
        ("args: --name 'open", "no closing quotation"),
        ("expect: {when: {params: {nope: 1}}}", "no parameter is 'nope'"),
    ],
)
def test_faults_in_case_yaml(project, text, words):
    project.write("cases/a/repro.py", "")
    project.write("cases/a/case.yaml", f"# a case\n{text}")
    with pytest.raises(InputError, match=r"case\.yaml:2: ") as raised:
        load(project)
    assert words in str(raised.value)


def test_starting_in_the_project_needs_no_project_key(project):
    project.case("a", "")
    assert load(project)["a"].folder == project.folder / "cases"
    assert load(project, workdir="project")["a"].folder == project.folder


def test_a_folder_of_tests_gives_its_files_of_tests_at_any_depth(project):
    test = "def test_a(): pass"
    for name in ("test_top.py", "unit/test_same.py", "slow/test_same.py", "slow/io_test.py"):
        project.write(f"tests/{name}", test)
    project.write("tests/conftest.py", "import pytest")
    project.write("tests/tools.py", "import os\nSIZE = 1\ndef build(): pass")
    project.write("tests/smoke.py", "print(1)")
    assert set(load(project, cases="tests")) == {
        "smoke", "test_top", "io_test", "tests.unit.test_same", "tests.slow.test_same",
    }  # fmt: skip


@pytest.mark.parametrize(
    ("name", "code", "has_tests"),
    [
        ("test_a.py", "def test_x(tmp_path): pass", True),
        ("checks.py", "def test_x(): pass", True),
        (
            "checks.py",
            "from unittest import TestCase as T\nclass TestA(T):\n def test_a(s): 1",
            True,
        ),
        ("test_model.py", "def test(model): pass\nprint(test(1))", False),
        ("train.py", "def test_epoch(model): pass\nprint(1)", False),
        ("train.py", "class TestSet(list):\n    def __len__(self): pass", False),
    ],
)
def test_tests_are_told_from_scripts(project, name, code, has_tests):
    project.write(name, code)
    [case] = load(project, cases=name).values()
    assert case.outline.has_tests is has_tests


@pytest.mark.parametrize(("path", "words"), [("nope", "does not exist"), ("..", "outside the")])
def test_what_is_brought_must_be_in_the_project(project, path, words):
    project.case("a", "")
    with pytest.raises(InputError, match=words):
        load(project, bring=path)


def test_two_cases_cannot_share_a_name(project):
    project.write("x/a.py", "")
    project.write("y/a.py", "")
    with pytest.raises(InputError, match="both 'a'"):
        load(project, cases=["x/*", "y/*"])
