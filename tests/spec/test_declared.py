"""What a project and its tests need, wherever it says so."""

import pytest

from torch_matrix.errors import InputError
from torch_matrix.spec.declared import read_project
from torch_matrix.spec.declared.formats import read_packages
from torch_matrix.spec.declared.requirements import Requirements

POETRY = """
[tool.poetry]
package-mode = false
extras = {Plots = ["Seaborn"]}
source = [
  {name = "pt", url = "https://download.pytorch.org/whl/cu121", priority = "explicit"},
  {name = "unused", url = "https://unused.test/simple", priority = "explicit"},
]

[tool.poetry.dependencies]
python = "^3.10"
torch = {version = "~2.3", source = "pt"}
einops = "0.8.0"
rich = {version = "^0.2.1 || ^1", extras = ["jupyter"]}
six = ">=1.10,!=1.12"
numpy = [{version = "<2", python = "<3.12"}, {version = "2.*", python = ">=3.12"}]
tool = {git = "https://h.test/tool.git", tag = "v1"}
near = {path = "../near", develop = true}
seaborn = {version = "*", optional = true}

[tool.poetry.group.test]
include-groups = ["cover"]
dependencies = {hypothesis = "*"}

[tool.poetry.group.cover.dependencies]
coverage = "^7"
"""


def needs(folder, command="pytest"):
    return read_project(folder, command.split()).as_keys()


def read(folder, text, *extras):
    (folder / "pyproject.toml").write_text(text)
    found = Requirements()
    read_packages(folder / "pyproject.toml", extras, found)
    return found


def test_poetrys_dependencies(tmp_path):
    found = read(tmp_path, POETRY)
    assert found.packages == [
        "torch<2.4,>=2.3",
        "einops==0.8.0",
        "rich[jupyter]<2,>=0.2.1",
        "six!=1.12,>=1.10",
        'numpy<2; python_version < "3.12"',
        'numpy==2.*; python_version >= "3.12"',
        "tool @ git+https://h.test/tool.git@v1",
    ]
    assert (found.python, found.indexes) == (">=3.10,<4.0", [])
    assert found.torch_indexes == ["https://download.pytorch.org/whl/cu121"]
    assert found.notes == ["pyproject.toml: near is a path, and is left out; see `install`."]
    more = read(tmp_path, POETRY, "test", "plots").packages[len(found.packages) :]
    assert more == ["coverage<8,>=7", "hypothesis", "seaborn"]
    assert needs(tmp_path) == {"requirements": ["pyproject.toml", "pyproject.toml[test]"]}


@pytest.mark.parametrize(
    "table",
    [
        "[tool.poetry.dev-dependencies]\nmock = '*'",
        "[tool.poetry.group.dev.dependencies]\nmock = '*'",
        "[tool.pdm.dev-dependencies]\ndev = ['mock', '-e file:///near']",
        "[tool.hatch.envs.default]\ndependencies = ['mock', 'near @ {root:uri}/near']",
        "[tool.uv]\ndev-dependencies = ['mock']",
        "[dependency-groups]\nDev = [{include-group = 'a_b'}]\na-b = ['mock']",
    ],
)
def test_a_package_gets_its_dev_group_only_for_tests(tmp_path, table):
    assert read(tmp_path, f"[project]\nname = 'a'\n{table}", "dev").packages == ["mock"]
    assert needs(tmp_path) == {"install": ".", "requirements": ["pyproject.toml[dev]"]}
    assert needs(tmp_path, "python train.py") == {"install": "."}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[dependency-groups]\ntest = [{include-group = 'test'}]", "'test' is not valid: Cyclic"),
        ("[dependency-groups]\ntest = ['a b']", "'test' is not valid"),
        ("[dependency-groups]\ntest = [{include-group = 'gone'}]", "gone"),
        ("[tool.poetry.group.test.dependencies]\na = 'newest'", "pyproject.toml.*newest"),
    ],
)
def test_a_broken_group_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text, "test")


@pytest.mark.parametrize(
    "name",
    [
        "requirements/_tests.txt",
        "requirements/test.in",
        "requirements/requirements-testing.txt",
        "requirements.test.txt",
        "test_requirements.txt",
        "tests/requirements.txt",
        "tests/requirements_test.txt",
    ],
)
def test_the_usual_places_of_test_requirements(tmp_path, name):
    others = ["requirements/base.txt", "requirements/docs.txt", "requirements-dev.txt", "test.txt"]
    for file in (name, *others):
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).touch()
    assert needs(tmp_path) == {"requirements": ["requirements/base.txt", name]}
    assert set(read_project(tmp_path, ["pytest"]).unread) == set(others[1:3])
