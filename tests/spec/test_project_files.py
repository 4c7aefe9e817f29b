"""The formats besides pyproject.toml and pip's, and which of a folder's files are chosen."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.planning import expanded
from torch_matrix.errors import InputError
from torch_matrix.spec.declared import read_project
from torch_matrix.spec.declared.formats import read_environment_file, split_extras
from torch_matrix.spec.declared.pytest_plugins import plugins_for

SETUP_CFG = """
[metadata]
name = Heron  # as on the index
[options]
python_requires = >=3.9
install_requires =
    torch>=1.13  # for functorch
    six; python_version < "3.10"
tests_require = mock; nose
[options.extras_require]
plots = file: plots.txt
Testing =
    hypothesis
    heron[plots]
"""
PIPFILE = """
[[source]]
url = "https://pypi.org/simple"
[packages]
torch = "==2.2.2"
rich = {version = "*", extras = ["jupyter"], sys_platform = "== 'linux'"}
tool = {git = "https://h.test/tool.git", ref = "v1", subdirectory = "py"}
near = {path = ".", editable = true}
[dev-packages]
mock = ">=4"
[requires]
python_version = "3.9"
"""
PIXI = """
[workspace]
channels = ["pytorch", {channel = "conda-forge", priority = 1}]
[dependencies]
python = "3.10.*"
pytorch = {version = "2.1.2", channel = "pytorch", build = "*cpu*"}
scipy = "*"
[target.linux-64.dependencies]
scipy = ">= 1.10, <2"
[target.win-64.dependencies]
pywin32 = "*"
[pypi-dependencies]
einops = ">=0.7"
[feature.check.dependencies]
pytest = "*"
[environments]
test = {features = ["check"]}
[activation.env]
MODE = "fast"
DATA = "$HOME/data"
"""
TOX = """
[base]
deps = mock
[testenv]
extras = plots
deps =
    {[base]deps}
    -r{toxinidir}/ci.txt
    old: torch==1.13.1
    py{39,310}-new , !old: torch~=2.6.0
    lint: ruff
    test: hypothesis
    {env:MORE}
[testenv:docs]
deps = sphinx
"""
DOCKERFILE = """
ARG PY=3.11
FROM --platform=linux/amd64 python:${PY} AS Train
ARG TORCH TARGETARCH
# COPY gone /
COPY --chown=1 requirements.txt \\
     src/ /app/
RUN <<END
FROM nothing
END
FROM scratch AS notes
COPY --from=train /etc/os-release /
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())


def contents(folder, name, text):
    path, extras = split_extras(name)
    write(folder, {path: text})
    return read_environment_file(folder / path, extras)


def places(dependencies):
    return [(one.requirement, one.place) for one in dependencies]


def test_setup_cfg(tmp_path):
    write(tmp_path, {"setup.cfg": SETUP_CFG, "plots.txt": "seaborn", "setup.py": ""})
    project = read_project(tmp_path, ["pytest"])
    assert places(project.dependencies) == [
        ("torch>=1.13", "setup.cfg:7"),
        ('six; python_version < "3.10"', "setup.cfg:8"),
    ]
    assert (project.name, project.python, project.python_line) == ("Heron", ">=3.9", 5)
    assert project.as_keys() == {"install": ".[testing]", "packages": ["mock", "nose"]}
    assert [one.name for one in project.extras["testing"]] == ["hypothesis", "seaborn"]
    assert project.summary() == [
        "Read setup.cfg.",
        "Not read: setup.py (its build backend was not asked).",
    ]


def test_each_dependency_has_its_own_file_and_line(tmp_path):
    pyproject = '[project]\nname = "a"\nkeywords = [\n"torch"]\ndependencies = [\n"Torch >=2"]'
    files = {"tests/requirements.txt": "mock\n-r ../requirements.txt", "requirements.txt": "\nsix"}
    write(tmp_path, files | {"pyproject.toml": pyproject})
    project = read_project(tmp_path, ["pytest"])
    assert places([*project.dependencies, *project.test_dependencies]) == [
        ("Torch>=2", "pyproject.toml:6"),
        ("mock", "tests/requirements.txt:1"),
        ("six", "requirements.txt:2"),
    ]


def test_a_pipfile_and_its_lock(tmp_path):
    found = contents(tmp_path, "Pipfile[dev]", PIPFILE)
    assert found.requirements.packages == [
        "torch==2.2.2",
        'rich[jupyter]; sys_platform == "linux"',
        "tool @ git+https://h.test/tool.git@v1#subdirectory=py",
        "mock>=4",
    ]
    assert (found.python, found.requirements.indexes) == ("3.9", [])
    lock = {"default": {"torch": {"version": "==2.2.2"}}, "develop": {"mock": {"version": "==5"}}}
    found = contents(tmp_path, "Pipfile.lock[dev]", json.dumps(lock))
    assert found.requirements.locked == ["torch==2.2.2", "mock==5"]
    project = read_project(tmp_path, ["pytest"])
    assert project.requirements == ["Pipfile", "Pipfile[dev]"]
    assert [one.file for one in project.environments] == ["Pipfile.lock[dev]"]


@pytest.mark.parametrize("name", ["pixi.toml", "pyproject.toml"])
def test_pixi(tmp_path, name):
    text = PIXI if name == "pixi.toml" else PIXI.replace("\n[", "\n[tool.pixi.") + "[project]\na=1"
    found = contents(tmp_path, f"{name}[test]", text)
    assert [spec.text for spec in found.conda.specs] == [
        "python 3.10.*",
        "pytorch::pytorch 2.1.2 *cpu*",
        "scipy >=1.10,<2",
        "pytest",
    ]
    assert (found.conda.channels, found.conda.variables) == (
        ("pytorch", "conda-forge"),
        {"MODE": "fast"},
    )
    assert found.requirements.packages == ["einops>=0.7"]
    assert [one.file for one in read_project(tmp_path).environments] == [f"{name}[test]"]


def test_a_list_that_conda_exported(tmp_path):
    text = "# platform: linux-64\npython=3.8.5=h7_1\neinops=0.3.0=pypi_0"
    found = contents(tmp_path, "requirements.txt", text)
    assert [spec.text for spec in found.conda.specs] == ["python=3.8.5=h7_1"]
    assert found.requirements.packages == ["einops==0.3.0"]


def test_tox(tmp_path):
    pyproject = '[project]\nname = "a"\noptional-dependencies.plots = ["seaborn"]'
    write(tmp_path, {"tox.ini": TOX, "ci.txt": "six", "pyproject.toml": pyproject})
    project = read_project(tmp_path, ["pytest"])
    assert [one.name for one in project.test_dependencies] == [
        "seaborn",
        "mock",
        "six",
        "hypothesis",
    ]
    assert project.as_keys() == {"install": ".[plots]", "requirements": ["tox.ini"]}
    assert project.tested_torches == ["torch==1.13.1", "torch~=2.6.0"]


def test_tox_in_a_pyproject(tmp_path):
    text = "[tool.tox]\nenv_run_base.deps = ['mock']\nenv.old.deps = ['torch<2']"
    write(tmp_path, {"pyproject.toml": text})
    project = read_project(tmp_path, ["pytest"])
    assert (project.packages, project.tested_torches) == (["mock"], ["torch<2"])


def test_poetrys_lock_pins_what_the_project_needs(tmp_path):
    lock = """package = [
      {name = "torch", version = "1.13.1"},
      {name = "numpy", version = "1.24.4", markers = "python_version < '3.9'"},
      {name = "numpy", version = "1.26.4", markers = {main = "python_version >= '3.9'"}},
      {name = "tool", version = "1", source = {type = "git", url = "https://h.test/t.git"}},
    ]"""
    pyproject = '[tool.poetry.dependencies]\npython = "~3.8"\ntorch = "^1.9"\nnumpy = "*"'
    write(tmp_path, {"poetry.lock": lock, "pyproject.toml": pyproject})
    [env] = expanded(tmp_path, "include: {from: poetry.lock}").environments
    assert (env.torch, env.python, env.packages.requirements) == ("1.13.1", "3.8", ("numpy",))
    assert 'numpy==1.24.4; python_version < "3.9"' in env.packages.constraints


def test_a_uv_lock_needs_no_hashes(tmp_path):
    lock = """version = 1
    requires-python = "==3.11.*"
    [[package]]
    name = "a"
    version = "1"
    source = {virtual = "."}
    dependencies = [{name = "torch"}]
    [[package]]
    name = "torch"
    version = "2.6.0+cu118"
    source = {registry = "https://h.test/whl/cu118"}
    wheels = [{url = "https://h.test/torch-2.6.0%2Bcu118-cp311-cp311-win_amd64.whl"}]
    """
    pyproject = '[project]\nname = "a"\nversion = "1"\ndependencies = ["torch"]'
    write(tmp_path, {"uv.lock": lock, "pyproject.toml": pyproject})
    [env] = expanded(tmp_path, "include: {from: uv.lock}").environments
    assert (env.build.label, env.python) == ("2.6.0+cu118", "3.11")
    assert read_project(tmp_path).as_keys() == {"requirements": ["pyproject.toml"]}


def test_another_torch_may_change_the_python_of_a_conda_file(tmp_path):
    pip = "- pip:\n  - vendor/ops"
    write(tmp_path, {"e.yml": f"dependencies:\n- python=3.8\n- pytorch\n{pip}", "vendor/ops/a": ""})
    found = expanded(tmp_path, "include: {from: e.yml, torch: [2.2.2, 2.6.0]}")
    assert [(env.python, env.missing) for env in found.environments] == [("3.8", ""), ("3.9", "")]
    assert list(found.notes) == ["e.yml:5: vendor/ops is left out; `install` builds a folder."]


@pytest.mark.parametrize(
    ("files", "command", "plugins"),
    [
        ({}, "python -m pytest -n4 --cov=a -x", ["pytest-cov", "pytest-xdist"]),
        ({}, "python train.py -n 4 --timeout 3", []),
        ({"setup.cfg": "[tool:pytest]\ntimeout = 9"}, "pytest", ["pytest-timeout"]),
        (
            {"pyproject.toml": "[tool.pytest.ini_options]\naddopts = ['--reruns', '2']"},
            "pytest",
            ["pytest-rerunfailures"],
        ),
        ({"tox.ini": "[pytest]\nrequired_plugins = pytest-a>=2"}, "pytest", ["pytest-a>=2"]),
        ({"tests/conftest.py": "parser.addoption(\n'--count')"}, "pytest --count 2", []),
    ],
)
def test_the_plugins_that_pytests_options_need(tmp_path, files, command, plugins):
    write(tmp_path, files)
    assert plugins_for(tmp_path, command.split()) == plugins


def test_a_plugin_keeps_the_projects_own_version(tmp_path):
    write(tmp_path, {"requirements-test.txt": "pytest_cov==4.0"})
    assert read_project(tmp_path, ["pytest", "--cov"]).packages == []


def test_a_list_that_installs_the_project_brings_its_extras(tmp_path):
    pyproject = '[project]\nname = "a"\noptional-dependencies.all = ["six"]'
    write(tmp_path, {"pyproject.toml": pyproject, "requirements-dev.txt": "-e .[All]\nmock"})
    project = read_project(tmp_path, ["pytest"])
    assert project.install == ".[all]"
    assert [one.name for one in project.test_dependencies] == ["six", "mock"]


def test_a_dockerfiles_stage_arguments_and_context(tmp_path):
    write(tmp_path, {"docker/Dockerfile": DOCKERFILE, "requirements.txt": "", "src/a.py": ""})
    [own] = read_project(tmp_path).environments
    assert own.as_keys() == {"from": "docker/Dockerfile", "context": ".", "target": "train"}

    def planned(**keys):
        return expanded(tmp_path, json.dumps({"include": {"from": own.file, **keys}}))

    assert list(planned().notes) == [
        "The last stage of docker/Dockerfile seems to have no Python. Give `target: train`.",
        "docker/Dockerfile has no default for ARG TORCH. Give values under `args`.",
        "docker/Dockerfile copies requirements.txt, which is not in its context. "
        "Give `context: .`.",
    ]
    old, new = (planned(**own.as_keys(), args={"TORCH": text}) for text in ("1.10", "2.6"))
    assert (old.notes, old.environments[0].settings()["args"]) == ({}, {"TORCH": "1.10"})
    assert old.environments[0].dockerfile.digest != new.environments[0].dockerfile.digest
    with pytest.raises(InputError, match="no stage 'trian'\nDid you mean 'train'"):
        planned(target="trian")
    with pytest.raises(InputError, match="has no ARG CUDA\nIt has PY, TORCH"):
        planned(args={"CUDA": "12"})
    with pytest.raises(InputError, match="`target` is for a Dockerfile"):
        planned(**{"from": "requirements.txt", "target": "a"})


def test_what_is_not_read_is_named_with_the_reason(tmp_path):
    files = {
        "environment-win.yml": "dependencies: [pytorch]",
        "environment.yml": "dependencies:\n- a=>=!1",
        "noxfile.py": "",
        "poetry.lock": "",
        "envs/mac.yml": "name: a\rdependencies:\r- pytorch\r",
    }
    write(tmp_path, files)
    project = read_project(tmp_path)
    assert (set(project.unread), project.environments) == (set(files), [])
    assert "environment.yml:2" in project.unread["environment.yml"]


SAMPLES = {
    "setup.cfg": SETUP_CFG,
    "Pipfile": PIPFILE,
    "pixi.toml": PIXI,
    "tox.ini": TOX,
    "Dockerfile": DOCKERFILE,
}


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(tmp_path, name, encoding):
    write(tmp_path, {"plots.txt": "seaborn", "ci.txt": "six"})
    clean = contents(tmp_path, name, SAMPLES[name])
    project = read_project(tmp_path, ["pytest"])
    assert contents(tmp_path, name, SAMPLES[name].replace("\n", "\r\n").encode(encoding)) == clean
    assert read_project(tmp_path, ["pytest"]) == project


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(list(SAMPLES)), st.data())
def test_a_damaged_file_is_read_or_named(tmp_path_factory, name, data):
    text = SAMPLES[name]
    start = data.draw(st.integers(0, len(text)))
    end = start + data.draw(st.integers(0, 30))
    patch = data.draw(st.sampled_from(["", "1", "[]", "\n", '"', " = 1\n", "\n ", "{}"]))
    folder = tmp_path_factory.mktemp("damaged")
    write(folder, {name: text[:start] + patch + text[end:], "plots.txt": "", "ci.txt": ""})
    try:
        project = read_project(folder, ["pytest"])
    except InputError as error:
        assert name in error.message or str(folder) in error.message
    else:
        assert name == "setup.cfg" or name in (*project.read, *project.unread)
