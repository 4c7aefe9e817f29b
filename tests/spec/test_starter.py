"""The matrix that `matrix init` writes in a project."""

import pytest
import yaml

from torch_matrix.cli.init import init
from torch_matrix.errors import InputError
from torch_matrix.spec.matrix_file import read_spec
from torch_matrix.spec.starter import starter_for

PACKAGE = '[project]\nname = "p"\nversion = "1"\n'
TESTS = {"tests/test_a.py": "def test_a(): pass"}


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8")


def written(folder, files, has_docker=True):
    write(folder, files)
    text, _ = starter_for(folder, has_old_wheels=True, has_docker=has_docker)
    return yaml.safe_load(text)


@pytest.mark.parametrize(
    ("files", "install", "requirements"),
    [
        ({"setup.py": ""}, ".", None),
        ({"pyproject.toml": f"\ufeff{PACKAGE}optional-dependencies.test = []"}, ".[test]", None),
        ({"setup.py": "", "setup.cfg": "[options.extras_require]\ndev = x"}, ".[dev]", None),
        (
            {"pyproject.toml": f"{PACKAGE}[dependency-groups]\ndev = []\ntest = []"},
            ".",
            "pyproject.toml[test]",
        ),
        ({"requirements-dev.txt": ""}, None, "requirements-dev.txt"),
    ],
)
def test_the_project_is_installed_with_what_its_tests_need(tmp_path, files, install, requirements):
    matrix = written(tmp_path, files | TESTS)
    assert (matrix.get("install"), matrix.get("requirements")) == (install, requirements)
    assert matrix["cases"][0]["run"] == ("pytest tests" if install else "python -m pytest tests")


@pytest.mark.parametrize(
    ("asked", "releases"),
    [
        ("numpy", ["2.2.2", "latest"]),
        ("torch>=1.13", ["1.13.0", "latest"]),
        ("torch>=2.1,<2.5", ["2.1.0", "2.4.1"]),
        ("torch==2.1.2+cu118", ["2.1.2", "latest"]),
    ],
)
def test_the_releases_are_the_oldest_and_newest_allowed(tmp_path, asked, releases):
    matrix = written(tmp_path, {"requirements.txt": asked, "train.py": ""})
    assert (matrix["matrix"]["torch"], matrix["cases"]) == (releases, ["train.py"])
    assert matrix["matrix"]["requirements"] == "requirements.txt"


def test_each_file_that_describes_an_environment_is_included(tmp_path):
    files = {
        "Dockerfile": "FROM debian",
        "environment.yml": "dependencies: [pytorch]",
        "uv.lock": '[[package]]\nname = "torch"',
        "pylock.toml": '[[packages]]\nname = "torch"',
    }
    assert [entry["from"] for entry in written(tmp_path, files | TESTS)["include"]] == list(files)
    without = written(tmp_path, {"uv.lock": '[[package]]\nname = "numpy"'}, has_docker=False)
    assert [entry["from"] for entry in without["include"]] == ["environment.yml", "pylock.toml"]


def test_a_project_without_tests_gets_the_example_case(tmp_path):
    write(tmp_path, {"pyproject.toml": f"{PACKAGE}optional-dependencies.test = []"})
    init(tmp_path)
    assert read_spec(tmp_path / "matrix.yaml").file.install == "."
    assert (tmp_path / "cases/example/repro.py").is_file()


def test_a_broken_pyproject_is_named_and_nothing_is_written(tmp_path):
    write(tmp_path, {"pyproject.toml": "[project"})
    with pytest.raises(InputError, match=r"pyproject\.toml: not valid TOML"):
        init(tmp_path)
    assert not (tmp_path / "matrix.yaml").exists()
