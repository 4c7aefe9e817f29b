"""Flags on top of a matrix file change what they name, and nothing else."""

import json
import sys

import pytest

from torch_matrix import catalog
from torch_matrix.errors import InputError
from torch_matrix.plan.expand import expand
from torch_matrix.search.bisect.releases import Where, fixed_environment
from torch_matrix.spec.flags import Flags
from torch_matrix.starter import spec_for
from torch_matrix.workspace import Workspace

ENTRY = {"torch": "2.2.2", "python": "3.10", "backend": "local", "cuda": "cpu"}


@pytest.fixture
def expanded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "r.txt").write_text("einops==0.7.0\n")
    (tmp_path / "Dockerfile").write_text("FROM python\n")

    def with_flags(file, **flags):
        (tmp_path / "matrix.yaml").write_text(json.dumps(file, indent=0))
        return expand(spec_for(None, Flags(**flags)), catalog.load(), lambda: "docker")

    return with_flags


@pytest.mark.parametrize("key", ["matrix", "include"])
@pytest.mark.parametrize(
    "change", [{"torch": "2.6.0"}, {"python": "3.11"}, {"backend": "docker"}, {"cuda": "12.1"}]
)
def test_a_flag_changes_only_its_axis(expanded, key, change):
    entry = ENTRY | {"requirements": "r.txt", "env": {"A": "1"}, "packages": {"six": ["1.16"]}}
    [env] = expanded({key: entry}, **{name: [value] for name, value in change.items()}).environments
    assert {axis: getattr(env, axis) for axis in ENTRY} == ENTRY | change
    assert env.packages.requirements == ("einops==0.7.0", "six==1.16.*")
    assert env.variables == {"A": "1"}


def test_each_included_entry_gets_the_torch_or_is_said_to_be_left_out(expanded):
    include = [
        {"name": "mine", "interpreter": sys.executable},
        {"image": "some/image"},
        {"from": "Dockerfile"},
        {"from": "r.txt"},
        {"torch": "1.7.1", "cuda": "10.2"},
        {"name": "old", "torch": "2.0.1", "python": "3.9"},
        {"name": "new", "torch": "2.5.1", "python": "3.9"},
    ]
    found = expanded({"matrix": ENTRY, "include": include}, torch=["2.6.0"])
    assert [env.torch for env in found.environments] == ["2.6.0"] * 4
    assert found.environments[-1].name == "torch2.6.0-cu124-py3.9-docker"
    assert "mine is left out, since --torch cannot change it." in found.notes
    assert "some/image is left out, since --torch cannot change it." in found.notes
    assert ["no wheel for CUDA 10.2" in why for why in found.dropped.values()] == [True]


def test_the_torch_of_a_bisect_changes_only_torch_too(expanded):
    expanded({"matrix": ENTRY | {"requirements": "r.txt"}})
    with Workspace(spec_for(None, Flags())) as workspace:
        env = fixed_environment(workspace, Where(torch="2.6.0"))
    assert {axis: getattr(env, axis) for axis in ENTRY} == ENTRY | {"torch": "2.6.0"}
    assert env.packages.requirements == ("einops==0.7.0",)


def test_where_no_entry_can_change(expanded):
    file = {"include": [{"interpreter": sys.executable}], "packages": ["six"]}
    [env] = expanded(file, torch=["2.6.0"]).environments
    assert (env.torch, env.packages.requirements) == ("2.6.0", ("six",))
    with pytest.raises(InputError, match=r"no environment remains.*--backend"):
        expanded(file, backend=["docker"])


def test_an_error_keeps_its_line_when_an_entry_is_left_out(expanded):
    file = {"include": [{"image": "a"}, {"torch": "2.2.2", "requirements": "gone.txt"}]}
    with pytest.raises(InputError, match=r"matrix\.yaml:8: 'gone\.txt' does not exist"):
        expanded(file, torch=["2.6.0"])


def test_flags_outrank_an_entry(expanded):
    file = {"matrix": ENTRY | {"packages": ["six<1.10", "attrs==22.1"], "env": {"A": "1"}}}
    flags = {"packages": ["six"], "vary": ["attrs=23.1"], "requirements": ["r.txt"]}
    [env] = expanded(file, command=["A=2", "true"], **flags).environments
    assert set(env.packages.requirements) == {"six", "attrs==23.1.*", "einops==0.7.0"}
    assert env.variables == {"A": "2"}


def test_a_requirements_flag_starts_at_the_current_folder_and_adds(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "ci").mkdir()
    (tmp_path / "ci/matrix.yaml").write_text("matrix: {torch: 2.6.0}")
    for name in ("requirements.txt", "more.txt"):
        (tmp_path / name).touch()
    spec = spec_for(tmp_path / "ci/matrix.yaml", Flags(requirements=["more.txt"]))
    assert [spec.path(name) for name in spec.file.requirements] == [tmp_path / "more.txt"]
    spec = spec_for(None, Flags(["true"], ["2.6.0"], requirements=["more.txt"]))
    assert spec.file.requirements == ["requirements.txt", "more.txt"]
    assert spec.arguments == ("--torch", "2.6.0", "-r", "more.txt", "--", "true")
