import pytest

from tests.support.planning import expanded
from torch_matrix.build.recipe import Step, recipe_for
from torch_matrix.settings import Settings

GRID = "matrix: {torch: [2.2.2, 2.6.0], packages: {NumPy: [1.26.4, 2.1]}}\n"


def test_names_show_the_packages_that_vary(tmp_path):
    text = "matrix: {torch: 2.6.0, packages: {numpy: [1.26.4, '<2', latest], six: 1.16}}"
    envs = expanded(tmp_path, text).environments
    assert [env.name for env in envs] == [
        "torch2.6.0-cu124-numpy1.26.4-py3.12-docker",
        "torch2.6.0-cu124-numpy-lt2-py3.12-docker",
        "torch2.6.0-cu124-numpy-latest-py3.12-docker",
    ]
    assert envs[0].packages.requirements == ("numpy==1.26.4", "six==1.16.*")


def test_no_deps_installs_the_packages_without_resolving(tmp_path):
    text = "include: [{torch: 2.2.2, packages: {torchaudio: 2.4.0}, no_deps: true}]"
    (env,) = expanded(tmp_path, text).environments
    assert recipe_for(env, Settings(tmp_path)).later == (
        Step(("torchaudio==2.4.0",), no_deps=True),
    )


def test_an_axis_replaces_the_pin_of_a_file(tmp_path):
    (tmp_path / "r.txt").write_text("numpy==1.21.0\nsix")
    envs = expanded(tmp_path, GRID + "requirements: r.txt").environments
    assert {env.packages.requirements for env in envs} == {
        ("six", "numpy==1.26.4"),
        ("six", "numpy==2.1.*"),
    }


@pytest.mark.parametrize(
    ("rule", "left"),
    [
        ("{torch: 2.2, packages: {numpy: 2}}", ["2.2.2 1.26.4", "2.6.0 1.26.4", "2.6.0 2.1"]),
        ("{packages: {numpy: '<2'}}", ["2.2.2 2.1", "2.6.0 2.1"]),
        ("{packages: {numpy: [1.26.4, 2.1]}, torch: 2.6.0}", ["2.2.2 1.26.4", "2.2.2 2.1"]),
        ("{packages: {six: 1}}", ["2.2.2 1.26.4", "2.2.2 2.1", "2.6.0 1.26.4", "2.6.0 2.1"]),
    ],
)
def test_exclude(tmp_path, rule, left):
    envs = expanded(tmp_path, f"{GRID}exclude: [{rule}]").environments
    assert [f"{env.torch} {env.package_axes['numpy']}" for env in envs] == left
