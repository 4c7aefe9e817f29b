"""The matrix that `matrix init` writes in a project, and that `run` uses without a file."""

import platform

import pytest
import yaml

from tests.support.index import Index
from torch_matrix.api.starter import write_starter
from torch_matrix.errors import InputError
from torch_matrix.spec.flags import Flags
from torch_matrix.starter import spec_for
from torch_matrix.workspace import Workspace

PACKAGE = '[project]\nname = "p"\nversion = "1"\n'
TESTS = {"tests/test_a.py": "def test_a(): pass"}
CONDA = "dependencies:\n- python=3.10\n- pytorch=2.1.2\n- einops"


def only_for(python):
    tag = "cp" + python.replace(".", "")
    abi = tag + "m" * (python in ("3.6", "3.7"))
    return f"{tag}-{abi}-manylinux_2_17_{platform.machine()}"


@pytest.fixture(scope="module")
def index():
    index = Index()
    for name in ("six", "pytest", "hypothesis", "pytest-cov"):
        index.add(name, "1.0")
    for python in ("3.7", "3.8"):
        index.add("fast", "1.0", tag=only_for(python))
    index.add("fast", "2.0")
    index.add_source("plain", "1.0", {"setup.py": "raise SystemExit('never built')"})
    index.add("trainer", "1.0", requires=["torch>=2.1"])
    for release in ("1.13.0", "2.0.0", "2.1.0"):
        index.add("torch", release)
    yield index
    index.close()


@pytest.fixture
def folder(tmp_path, tmp_path_factory, monkeypatch, index):
    monkeypatch.setenv("UV_DEFAULT_INDEX", index.url)
    monkeypatch.setenv("MATRIX_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "init-cache"))
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("DOCKER_HOST", raising=False)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def written(folder, files):
    write(folder, files)
    write_starter(folder)
    return yaml.safe_load((folder / "matrix.yaml").read_text())


def planned(**flags):
    """Return each environment's torch and Python, and the notes."""
    with Workspace(spec_for(None, Flags(**flags))) as workspace:
        plan = workspace.plan("none")
    return [(env.torch, env.python) for env in plan.environments], "\n".join(plan.notes)


@pytest.mark.parametrize(
    ("files", "install", "requirements"),
    [
        ({"pyproject.toml": f"\ufeff{PACKAGE}optional-dependencies.test = []"}, ".[test]", None),
        (
            {"pyproject.toml": f"{PACKAGE}[dependency-groups]\ndev = []\ntest = []"},
            ".",
            "pyproject.toml[test]",
        ),
        ({"requirements-dev.txt": ""}, None, "requirements-dev.txt"),
    ],
)
def test_the_project_is_installed_with_what_its_tests_need(folder, files, install, requirements):
    matrix = written(folder, files | TESTS)
    assert (matrix.get("install"), matrix.get("requirements")) == (install, requirements)
    assert matrix["cases"][0]["run"] == ("pytest tests" if install else "python -m pytest tests")


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ("six", [("2.2.2", "3.11"), ("latest", "3.11")]),
        ("torch>=2.1,<2.5", [("2.1.0", "3.8"), ("2.4.1", "3.8")]),
        ("torch==2.1.2+cu118", [("2.1.2", "3.11"), ("latest", "3.11")]),
        ("torchvision>=0.21,<0.23", [("2.6.0", "3.9"), ("2.7.1", "3.9")]),
        ("torch==1.0.1\nfast==1.0", [("1.0.1", "3.7"), ("latest", "3.12")]),
        ("torch==1.13.1\nfast==1.0\nplain==1.0", [("1.13.1", "3.8"), ("latest", "3.12")]),
        ("torch==1.13.1\nfast==1.0\npytest<9", [("1.13.1", "3.8"), ("latest", "3.12")]),
        ("torch==1.13.1\npytest<6", [("1.13.1", "3.8"), ("latest", "3.12")]),
        ("torch>=1.13,<2.2\ntrainer", [("2.1.0", "3.8"), ("2.1.2", "3.8")]),
    ],
)
def test_the_releases_are_the_oldest_and_newest_that_can_be_installed(folder, asked, expected):
    matrix = written(folder, {"requirements.txt": asked, "train.py": ""})
    entries = [matrix["matrix"], *matrix.get("include", [])]
    assert [(torch, *one["python"]) for one in entries for torch in one["torch"]] == expected
    assert (matrix["requirements"], matrix["cases"]) == ("requirements.txt", ["train.py"])
    assert entries[-1].get("packages") == ([n for n in ("fast", "pytest") if n in asked] or None)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"pyproject.toml": 'dependencies = ["torch==2.6.0"]'}, ["2.6.0"]),
        ({"pyproject.toml": 'dependencies = ["torch>=2.1", "fast==1.0"]'}, ["2.1.0", "2.4.1"]),
        (
            {"pyproject.toml": 'dependencies = ["torch<2.7"]', "test-reqs.txt": "torch==1.13.1"},
            ["1.13.1", "2.6.0"],
        ),
        (
            {"pyproject.toml": 'optional-dependencies = {a = ["torch>=2.6"], b = ["torch>2.6"]}'},
            ["2.6.0", "latest"],
        ),
        (
            {"pyproject.toml": "", "tox.ini": "[testenv]\ndeps =\n a: torch==2.0.*\n b: torch<2.7"},
            ["2.0.1", "2.6.0"],
        ),
    ],
)
def test_a_package_gets_only_what_it_allows(folder, files, expected):
    files = files | {"pyproject.toml": PACKAGE + files["pyproject.toml"]}
    assert written(folder, files | TESTS)["matrix"]["torch"] == expected


def test_run_without_a_file_has_the_environments_that_init_writes(folder):
    files = {
        "requirements.txt": "torch==1.13.1\nfast==1.0",
        "pytest.ini": "[pytest]\naddopts=--cov",
    }
    write(folder, files | TESTS)

    def settings():
        spec = spec_for(None, Flags(["pytest", "tests"]))
        return [(e.name, e.settings()) for e in Workspace(spec).expansion.environments]

    without = settings()
    assert "pytest-cov" in without[0][1]["packages"]
    write_starter(folder)
    assert settings() == without


def test_a_torch_that_is_named_keeps_its_usual_python_unless_a_pin_has_no_wheel(folder):
    write(folder, {"requirements.txt": "fast==1.0"})
    flags = {"command": ["true"], "backend": ["local"]}
    found, notes = planned(torch=["2.2.2", "2.6.0"], **flags)
    assert found == [("2.2.2", "3.8"), ("2.6.0", "3.12")]
    assert "Read requirements.txt." in notes
    assert "Python 3.12 has no wheel of fast==1.0" in notes
    assert planned(python=["3.7"], **flags)[0][0] == ("1.13.1", "3.7")


def test_from_takes_a_python_that_the_pins_have_wheels_for_even_without_the_index(
    folder, monkeypatch
):
    entry = "include: {from: r.txt, backend: local}"
    write(folder, {"r.txt": "torch==1.13.1\nfast==1.0", "matrix.yaml": entry})
    assert planned()[0] == [("1.13.1", "3.8")]
    monkeypatch.setattr("torch_matrix.starter.lookups._SECONDS_AN_ANSWER_IS_KEPT", 0)
    monkeypatch.setenv("UV_OFFLINE", "1")
    assert planned()[0] == [("1.13.1", "3.8")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("envs/train.yaml", CONDA),
        ("spec.txt", "python=3.10.4=h1_0\npytorch=2.1.2=cpu_0"),
        ("pixi.toml", '[dependencies]\npython = "3.10.*"\npytorch = "==2.1.2"'),
    ],
)
def test_a_conda_project_gets_its_own_packages_with_every_torch(folder, name, text):
    matrix = written(folder, {name: text, "config.yaml": "dependencies: {a: 1}"})
    local = {"from": name, "backend": ["local"]}
    assert matrix == {"include": [local, local | {"torch": ["latest"]}]}


def test_a_package_is_only_offered_its_conda_file_and_dockerfile(folder):
    files = {
        "pyproject.toml": f'{PACKAGE}dependencies = ["torch"]',
        "environment.yml": CONDA,
        "docker/Dockerfile": "FROM python\nCOPY pyproject.toml /",
        "pylock.toml": 'lock-version = "1.0"\npackages = [{name = "torch", version = "2.5.1"}]',
    }
    assert [entry["from"] for entry in written(folder, files)["include"]] == ["pylock.toml"]
    text = (folder / "matrix.yaml").read_text()
    assert "# - {from: docker/Dockerfile, context: .}" in text
    assert "# - {from: environment.yml" in text


def test_what_only_the_tests_import_is_added_where_its_package_is_known(folder):
    code = "import mine, six, yaml, apex, not_known\ntry: import cv2\nexcept ImportError: pass"
    files = {
        "pyproject.toml": f'{PACKAGE}optional-dependencies.more = ["six<2"]',
        "mine.py": "import scipy",
        "tests/test_a.py": code,
    }
    assert written(folder, files)["packages"] == ["six<2", "pyyaml"]


def test_only_an_empty_folder_gets_the_demo(folder):
    write(folder, {"empty/.git/HEAD": "", "other/model.py": ""})
    assert folder / "empty/cases/example/repro.py" in write_starter(folder / "empty").files
    assert write_starter(folder / "other").files == [folder / "other/matrix.yaml"]
    with pytest.raises(InputError, match="exists already"):
        write_starter(folder / "other")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"pyproject.toml": "[project"}, r"pyproject\.toml: not valid TOML"),
        ({"requirements.txt": "six\ntorch 1.1"}, r"requirements\.txt:2: 'torch 1\.1' is not"),
        ({"train.py": "", "cases/a/case.yaml": "", "tox.ini": "deps"}, "not a valid INI file"),
    ],
)
def test_a_broken_file_is_named_and_nothing_is_written(folder, files, message):
    write(folder, files | TESTS)
    with pytest.raises(InputError, match=message):
        write_starter(folder)
    assert not (folder / "matrix.yaml").exists()
