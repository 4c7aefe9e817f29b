"""What a project's own files come to, under `requirements` and under `from`."""

import json

import pytest

from tests.support.planning import expanded
from torch_matrix.build.dockerfile import render_dockerfile
from torch_matrix.build.fingerprint import environment_fingerprint
from torch_matrix.build.recipe import recipe_for
from torch_matrix.errors import InputError
from torch_matrix.settings import Settings

FREEZE = "torch==2.0.1\ntorchvision==0.15.2\ntriton==2.0.0\nnvidia-cudnn-cu11==8.5.0.96\nsix==1.16"
PYPROJECT = """
[project]
name = "demo"
requires-python = ">=3.11"
dependencies = ["torch>=2.5,<2.7", "einops"]
optional-dependencies = {plots = ["matplotlib"], all = ["demo[plots]"]}
[dependency-groups]
lint = ["ruff"]
dev = ["pytest", {include-group = "lint"}]
"""
CPU_INDEX = """
[tool.uv]
sources = {torch = {index = "cpu"}}
index = [{name = "cpu", url = "https://h.test/whl/cpu", explicit = true}]
"""
CONDA = """
name: demo
channels: [pytorch, defaults]
dependencies:
  - python=3.8
  - pytorch=1.7.1
  - torchvision=0.8.2
  - cudatoolkit=11.0
  - scipy=1.5
  - pip:
    - einops==0.3.0
variables: {MODE: fast}
"""
PYLOCK = """
lock-version = "1.0"
requires-python = "==3.11.*"
extras = ["plots"]
packages = [
  {name = "torch", version = "2.5.1"},
  {name = "sympy", version = "1.13.1"},
  {name = "triton", version = "3.1.0"},
  {name = "numpy", version = "2.1.3", marker = "python_version >= '3.10'"},
  {name = "numpy", version = "1.24.4", marker = "python_version < '3.10'"},
  {name = "colorama", version = "0.4.6", marker = "sys_platform == 'win32'"},
  {name = "matplotlib", version = "3.9.0", marker = "'plots' in extras"},
]
"""


def made_from(folder, name, text, **keys):
    (folder / name.partition("[")[0]).write_bytes(text if type(text) is bytes else text.encode())
    found = expanded(folder, json.dumps({"include": [{"from": name, **keys}]}))
    [env] = found.environments
    return env


def installed(env, folder):
    """Return the requirements of the last step, which repeats torch's."""
    return recipe_for(env, Settings(folder)).steps[-1].requirements


def test_the_pins_that_torch_owns_give_way_with_it(tmp_path):
    (tmp_path / "r.txt").write_text(FREEZE)
    found = expanded(tmp_path, "matrix: {torch: [2.0.1, 2.6.0]}\nrequirements: r.txt")
    same, other = (set(installed(env, tmp_path)) for env in found.environments)
    assert {"torch==2.0.1", "triton==2.0.0", "six==1.16"} <= same
    assert other == {"torch==2.6.0", "torchvision==0.21.0", "numpy", "six==1.16"}
    assert any("triton, nvidia-cudnn-cu11 give way" in note for note in found.notes)


def test_a_page_or_a_pin_for_one_torch_is_named_by_its_line(tmp_path):
    lines = "-f https://h.test/torch-2.0.1+cu118.html", "torch-cluster==1.6.1+pt20cu118"
    (tmp_path / "r.txt").write_text("\n".join(lines))
    assert not expanded(tmp_path, "matrix: {torch: 2.0.1+cu118, requirements: r.txt}").notes
    notes = expanded(tmp_path, "matrix: {torch: 2.6.0, requirements: r.txt}").notes
    assert [note[:7] for note in notes] == ["r.txt:1", "r.txt:2"]


def test_a_local_version_gets_its_page_of_pytorchs_index(tmp_path):
    text = "--extra-index-url https://h.test/whl/cu118\ntorch==2.2.0+cu118\nxformers==0.0.24+cu118"
    env = made_from(tmp_path, "r.txt", text)
    assert (env.torch, env.cuda, env.packages.indexes) == ("2.2.0", "11.8", ())
    assert env.packages.links == ("https://h.test/whl/cu118/xformers/",)
    assert made_from(tmp_path, "r.txt", text, torch="2.6.0").cuda == "11.8"


def test_a_file_without_torch_says_that_it_gets_the_newest(tmp_path):
    (tmp_path / "r.txt").write_text("six")
    [note] = expanded(tmp_path, "include: {from: r.txt}").notes
    assert note == "r.txt names no torch, so it gets the newest."


def test_conda_forges_versions_in_a_freeze_stand_for_the_releases(tmp_path):
    env = made_from(tmp_path, "r.txt", "torch==2.1.2.post100\ntorchvision==0.16.1a0+b88453f")
    assert {"torch==2.1.2", "torchvision==0.16.2"} <= set(installed(env, tmp_path))


def test_a_numpy_that_lost_its_version_in_a_freeze_suits_torch(tmp_path):
    env = made_from(tmp_path, "r.txt", "torch==1.13.1\nnumpy @ file:///croot/numpy_1/work")
    assert (env.packages.requirements, env.packages.constraints) == (("numpy",), ("numpy<2",))
    assert not made_from(tmp_path, "r.txt", "torch==1.13.1\nnumpy").packages.constraints


@pytest.mark.parametrize(
    ("extras", "added"), [("", ()), ("[all]", ("matplotlib",)), ("[dev]", ("pytest", "ruff"))]
)
def test_requirements_from_a_pyproject(tmp_path, extras, added):
    (tmp_path / "pyproject.toml").write_text(PYPROJECT)
    text = f"matrix: {{torch: 2.2.2}}\nrequirements: pyproject.toml{extras}"
    [env] = expanded(tmp_path, text).environments
    assert (env.torch, env.packages.requirements) == ("2.2.2", ("einops", *added))


def test_a_pyproject_chooses_torch_its_build_and_python(tmp_path):
    env = made_from(tmp_path, "pyproject.toml", PYPROJECT + CPU_INDEX)
    assert (env.name, env.build.label, env.python) == ("pyproject.toml-docker", "2.6.0+cpu", "3.12")
    (tmp_path / ".python-version").write_text("3.11\n")
    assert made_from(tmp_path, "pyproject.toml", PYPROJECT).python == "3.11"
    assert (
        "needs Python >=3.11"
        in made_from(tmp_path, "pyproject.toml", PYPROJECT, python="3.10").missing
    )


def test_a_lock_gives_the_pins_for_its_python_and_platform(tmp_path):
    env = made_from(tmp_path, "pylock.toml", PYLOCK)
    assert (env.torch, env.python) == ("2.5.1", "3.11")
    assert env.packages.locked == ("sympy==1.13.1", "triton==3.1.0", "numpy==2.1.3")
    assert "matplotlib==3.9.0" in made_from(tmp_path, "pylock.toml[plots]", PYLOCK).packages.locked
    assert made_from(tmp_path, "pylock.toml", PYLOCK, torch="2.7.1").packages.locked == (
        "numpy==2.1.3",
    )


def test_an_environment_yml_goes_to_conda_as_written(tmp_path):
    env = made_from(tmp_path, "environment.yml", CONDA, backend="local")
    recipe = recipe_for(env, Settings(tmp_path))
    assert (env.torch, env.python, env.variables) == ("1.7.1", "3.8", {"MODE": "fast"})
    assert recipe.conda_channels == ("pytorch", "main")
    assert recipe.conda_specs == (
        "pytorch=1.7.1",
        "torchvision=0.8.2",
        "cudatoolkit=11.0",
        "scipy=1.5",
    )
    assert [step.requirements for step in recipe.steps] == [("einops==0.3.0",)]


def test_another_torch_leaves_the_rest_of_an_environment_yml(tmp_path):
    env = made_from(tmp_path, "environment.yml", CONDA, torch="1.13.1")
    assert (env.name, env.python) == ("environment.yml-torch1.13.1-docker", "3.8")
    assert env.conda.specs == ("scipy=1.5", "numpy<2", "setuptools<70")
    assert installed(env, tmp_path) == ("torch==1.13.1", "einops==0.3.0", "torchvision==0.14.1")


@pytest.mark.parametrize(("release", "source"), [("1.7.1", "conda"), ("1.8.1", "wheel")])
def test_the_pip_section_has_the_last_word_on_torch(tmp_path, release, source):
    env = made_from(
        tmp_path, "environment.yml", CONDA.replace("einops==0.3.0", f"torch=={release}")
    )
    assert (env.torch, env.build.source) == (release, source)


def test_a_dockerfile_is_built_as_it_is_unless_torch_is_given(tmp_path):
    env = made_from(tmp_path, "Dockerfile", "FROM mine")
    assert (env.backend, render_dockerfile(env, Settings(tmp_path))) == ("docker", "")
    env = made_from(tmp_path, "Dockerfile", "FROM mine", torch="2.6.0")
    layer = render_dockerfile(env, Settings(tmp_path))
    assert "FROM $BASE\n" in layer and "torch==2.6.0 torchvision==0.21.0" in layer


@pytest.mark.parametrize(
    ("name", "text", "old", "new"),
    [
        ("Dockerfile", "FROM a", "a", "b"),
        ("environment.yml", CONDA, "scipy=1.5", "scipy=1.6"),
        ("pylock.toml", PYLOCK, "2.1.3", "2.1.2"),
        ("r.txt", "-i https://a.test/simple", "a.test", "b.test"),
    ],
    ids=lambda value: value[:15],
)
def test_an_edit_makes_another_environment(tmp_path, name, text, old, new):
    def fingerprint(contents):
        return environment_fingerprint(made_from(tmp_path, name, contents), Settings(tmp_path), "")

    assert fingerprint(text) == fingerprint(text) != fingerprint(text.replace(old, new))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "text"),
    [("environment.yml", CONDA), ("pylock.toml", PYLOCK), ("pyproject.toml", PYPROJECT)],
    ids=lambda value: value[:15],
)
def test_a_file_as_windows_saves_it(tmp_path, name, text, encoding):
    clean = recipe_for(made_from(tmp_path, name, text), Settings(tmp_path))
    saved = made_from(tmp_path, name, text.replace("\n", "\r\n").encode(encoding))
    assert recipe_for(saved, Settings(tmp_path)) == clean


@pytest.mark.parametrize(
    ("name", "text", "keys", "message"),
    [
        ("mypy.ini", "", {}, "no environment can be made from .*mypy.ini"),
        ("setup.cfg", "", {}, "lists no `install_requires`"),
        ("Dockerfile", " ", {}, "Dockerfile is empty"),
        ("Dockerfile", "FROM a", {"backend": "local"}, "local backend builds no Dockerfile"),
        ("Dockerfile", "FROM a", {"image": "a"}, "takes the place of `image`"),
        ("Dockerfile", "FROM a", {"context": "gone"}, "gone is not a folder"),
        ("environment.yml", "name: a", {}, "dependencies"),
        ("environment.yml", "dependencies:\n- a\n- b=>=!1", {}, "yml:3: .* not a conda package"),
        ("environment.yml", "dependencies:\n- pip:\n  - a=1", {}, "yml:3: 'a=1' is not a package"),
        ("pylock.toml", "packages = [", {}, "not valid TOML"),
        ("pylock.toml", "lock-version = '2.0'", {}, "not a lock file of version 1"),
        ("pylock.toml", "lock-version = '1.0'\npackages = [{}]", {}, "'name' is missing"),
        ("pylock.toml", PYLOCK.replace('"torch"', '"other"'), {}, "it has no torch"),
        ("uv.lock", "", {}, "needs its pyproject.toml"),
        ("pyproject.toml", "[tool.poetry]", {}, "does not list its dependencies"),
        ("pyproject.toml", "[project]\ndependencies = 'torch'", {}, "should be a list"),
        ("pyproject.toml[plot]", PYPROJECT, {}, "no extra or group 'plot'"),
        ("r.txt", "torch>99", {}, "no build in the catalogue meets torch>99"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_mistake_is_named(tmp_path, name, text, keys, message):
    with pytest.raises(InputError, match=message):
        made_from(tmp_path, name, text, **keys)


def test_uv_says_what_is_wrong_with_its_lock(tmp_path):
    (tmp_path / "pyproject.toml").write_text("[project]\nname = 'a'\nversion = '1'")
    with pytest.raises(InputError, match=r"uv cannot read .*uv\.lock: .*parse"):
        made_from(tmp_path, "uv.lock", "<<<<<<< HEAD")
