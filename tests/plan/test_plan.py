import pytest

from tests.support.planning import expanded, gpu, planned
from torch_matrix.errors import InputError
from torch_matrix.plan.case_rules import in_range

MIXED = [gpu(0), gpu(1), gpu(2, "NVIDIA GeForce RTX 3080", "8.6")]


def columns(plan, env=0):
    cells = [cell for cell in plan.cells if cell.env is plan.environments[env]]
    return [cell.column.name + "?" * (not cell.column.present) for cell in cells]


@pytest.mark.parametrize("asked", ["latest", "'2.99'", "latest, '2.99.0'"])
def test_an_environment_keeps_its_identity_when_a_release_has_another_cuda_and_python(
    tmp_path, asked
):
    rows, found = "torch,variant,default,sass,pythons\n", []
    for row in ("2.99.0,cu128,yes,9.0,3.11\n", "2.99.1,cu130,yes,9.0,3.13\n"):
        rows += row
        folder = tmp_path / str(len(found))
        (folder / "rows").mkdir(parents=True)
        (folder / "rows/wheels.csv").write_text(rows)
        text = f"catalog: rows\nmatrix: {{torch: [{asked}]}}"
        found.append(expanded(folder, text).environments[0])
    assert [env.name for env in found] == [
        "torch2.99.0-cu128-py3.11-docker",
        "torch2.99.1-cu130-py3.13-docker",
    ]
    assert found[0].identity == found[1].identity


def test_combinations_that_do_not_exist_are_dropped_with_the_reason(tmp_path):
    found = expanded(tmp_path, "matrix: {torch: [1.7.1, 2.1.2], cuda: [10.2, 12.1], python: 3.10}")
    assert [env.name for env in found.environments] == ["torch2.1.2-cu121-py3.10-docker"]
    reasons = " ".join(found.dropped.values())
    assert "1.7.1 has no build for Python 3.10" in reasons
    assert "2.1.2 has no wheel for CUDA 10.2; it has cpu, 11.8, 12.1" in reasons


def test_a_slip_stays_in_the_table_and_a_future_release_runs(tmp_path):
    found = expanded(tmp_path, "matrix: {torch: [1.7.9, 9.0.0]}\ninclude: {torch: 2.1, cuda: 9.2}")
    assert [bool(env.missing) for env in found.environments] == [True, False, True]
    assert "not in the catalogue" in "".join(found.notes)


def test_cudnn_is_an_axis_only_where_it_is_a_package(tmp_path):
    found = expanded(tmp_path, "matrix: {torch: [1.7.1, 2.4.1], cudnn: [bundled, 9.1, 9.5, 8.9]}")
    assert [(env.torch, env.cudnn) for env in found.environments] == [
        ("1.7.1", ""),
        ("2.4.1", ""),
        ("2.4.1", "9.5"),
    ]
    assert "linked statically" in found.dropped["torch1.7.1-cu102-cudnn9.5-py3.8-docker"]
    assert "only a cuDNN 9" in found.dropped["torch2.4.1-cu121-cudnn8.9-py3.12-docker"]


def test_exclude_matches_every_key_that_it_has(tmp_path):
    text = """
matrix: {torch: [1.10, 1.12], backend: [docker, local]}
exclude: [{torch: 1.10, backend: local}, {torch: 1.1}, {torch: 1.12, gpu: sm_70}]
"""
    plan = planned(tmp_path, text, MIXED)
    assert [(env.torch, env.backend) for env in plan.environments] == [
        ("1.10.2", "docker"),
        ("1.12.1", "docker"),
        ("1.12.1", "local"),
    ]
    assert columns(plan, 1) == ["cpu", "NVIDIA GeForce RTX 3080"]


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ("all", ["cpu", "Tesla V100-PCIE-32GB", "NVIDIA GeForce RTX 3080", "T4?"]),
        ("none", ["cpu", "V100?", "T4?"]),
        ("0,1", ["Tesla V100-PCIE-32GB", "T4?"]),
        ("SM_86,cpu", ["cpu", "NVIDIA GeForce RTX 3080", "V100?", "T4?"]),
        ("8.6", ["NVIDIA GeForce RTX 3080", "V100?", "T4?"]),
        ("3090", ["V100?", "T4?", "3090?"]),
    ],
)
def test_columns(tmp_path, choice, expected):
    plan = planned(tmp_path, "matrix: {torch: 2.1}\ngpus: [V100, T4]", MIXED, choice)
    assert columns(plan) == expected


def test_an_environment_for_one_gpu(tmp_path):
    plan = planned(tmp_path, "include: [{torch: 1.7.1, gpu: V100}, {torch: 1.8, gpu: T4}]", MIXED)
    assert columns(plan, 0) == ["cpu", "Tesla V100-PCIE-32GB"]
    assert columns(plan, 1) == ["cpu", "T4?"]


@pytest.mark.parametrize(
    "selection", [{"choice": "7"}, {"choice": "abacus"}, {"envs": ["x*"]}, {"cases": ["two"]}]
)
def test_a_selection_of_nothing_is_an_error(tmp_path, selection):
    with pytest.raises(InputError):
        planned(tmp_path, "matrix: {torch: 2.1}", MIXED, **selection)


@pytest.mark.parametrize(
    ("version", "wanted", "inside"),
    [
        ("1.7.0a0+8deb4fe", "<1.7", True),
        ("1.7.0a0", ">=1.7", False),
        ("2.11.0+cu130", "==2.11.0", True),
        ("1.10.2", "==1.1.*", False),
        ("cpu", ">=11", False),
        ("", ">=11", False),
    ],
)
def test_version_ranges(version, wanted, inside):
    assert in_range(version, wanted) is inside
