import pytest

from runner.errors import InputError
from runner.spec.cases import find_cases
from runner.spec.matrix_file import read_spec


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
    assert (case.script, case.timeout, case.combinations()[0]["q"]) == ("only.py", 120, "fp16")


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


@pytest.mark.parametrize(
    ("changed", "stale"),
    [
        ("a.py", {"a"}),
        ("b.py", {"b"}),
        ("helper.py", {"a", "b"}),
        ("settings.json", {"a"}),
        ("models/net.py", {"a"}),
        ("unrelated/x.py", set()),
        ("run.log", set()),
        (".env", set()),
    ],
)
def test_what_makes_a_loose_script_stale(project, changed, stale):
    project.write("a.py", "import helper, models.net\nopen('settings.json')\n")
    project.write("b.py", "a = 1\n")
    for name in ("helper.py", "settings.json", "models/net.py", "unrelated/x.py"):
        project.write(name, "")
    before = load(project, cases=["a.py", "b.py"])
    with (project.folder / changed).open("a") as stream:
        stream.write("# more")
    after = load(project, cases=["a.py", "b.py"])
    assert {name for name in before if before[name].digest != after[name].digest} == stale


def test_a_project_leaves_out_what_git_ignores_and_other_cases(project):
    project.write(".gitignore", "data/\n")
    for name in ("lib/x.py", "data/big.bin", ".venv/a.py", "cases/a.py", "cases/b.py"):
        project.write(name, "")
    before = load(project, project=".")
    assert {"project/lib/x.py", "project/cases/a.py"} <= set(before["a"].files)
    assert not any("big.bin" in name or ".venv" in name for name in before["a"].files)
    project.write("cases/b.py", "# edited")
    assert load(project, project=".", gpus="V100")["a"].digest == before["a"].digest
    project.write("lib/x.py", "# edited")
    assert load(project, project=".")["a"].digest != before["a"].digest


def test_starting_in_the_project_takes_a_project(project):
    project.case("a", "")
    with pytest.raises(InputError, match="there is no project"):
        load(project, workdir="project")


def test_two_cases_cannot_share_a_name(project):
    project.write("x/a.py", "")
    project.write("y/a.py", "")
    with pytest.raises(InputError, match="both 'a'"):
        load(project, cases=["x/*", "y/*"])


@pytest.mark.parametrize(
    ("code", "exclusive"),
    [
        ("os.environ['MASTER_PORT'] = '29500'", True),
        ("init_process_group('gloo', init_method='tcp://127.0.0.1:2345')", True),
        ("torch.save(x, '/tmp/model.pt')", True),
        ("sock.bind(('', 0))", False),
        ("os.environ.setdefault('MASTER_PORT', '29500')", False),
    ],
)
def test_a_fixed_port_or_file_runs_alone(project, code, exclusive):
    project.case("a", code)
    assert load(project)["a"].exclusive is exclusive
