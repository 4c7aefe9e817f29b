"""The `slurm` settings, with no cluster."""

import json

import pytest

from torch_matrix.executors.slurm.cluster import (
    gpu_columns,
    gpu_count,
    request_for,
    sbatch_parameters,
)
from torch_matrix.spec.matrix_file import Slurm


@pytest.mark.parametrize(
    ("gres", "count"),
    [("", 0), ("gpu", 1), ("gpu:2", 2), ("gpu:v100", 1), ("gpu:3090:4", 4), ("tmp:9,gpu:a:2", 2)],
)
def test_gpus_are_counted_from_gres(gres, count):
    assert gpu_count(gres) == count


def test_a_kind_overrides_the_shared_settings_and_the_cpu_asks_for_no_gpu():
    kinds = {"V100": {"gres": "gpu:v100:2", "time": "90s"}, "A100": {}, "cpu": {"partition": "cpu"}}
    slurm = Slurm(partition="gpu", account="lab", gres="gpu:1,tmp:5", gpus=kinds)
    asked = {name: sbatch_parameters(request_for(slurm, name)) for name in kinds}
    assert {
        name: [one[key] for key in ("partition", "account", "gres", "time")]
        for name, one in asked.items()
    } == {
        "V100": ["gpu", "lab", "gpu:v100:2", 2],
        "A100": ["gpu", "lab", "gpu:1,tmp:5", 60],
        "cpu": ["cpu", "lab", "tmp:5", 60],
    }
    assert gpu_columns(slurm) == ["V100", "A100"]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"slurm": {"partition": "a\n#SBATCH --uid=0"}}, "cannot be given to sbatch"),
        ({"slurm": {"account": "a\n"}}, "cannot be given to sbatch"),
        ({"slurm": {"gpus": {"V100": {"gres": "gpu --x"}}}}, "cannot be given to sbatch"),
        ({"slurm": {"constraint": "$(id)"}}, "cannot be given to sbatch"),
        ({"slurm": {"time": 90}}, "has no unit"),
        ({"slurm": {"time": "5s"}}, "less than Slurm's minute"),
        ({"slurm": {"gpus": {"Z9": {}}}}, "no GPU is known as 'Z9'"),
        ({"slurm": {}, "hosts": ["lab"]}, "cannot share a file"),
        ({"slurm": {}, "matrix": {"torch": "1.7.1", "backend": "docker"}}, "backend: apptainer"),
    ],
)
def test_faulty_settings_are_bad_input(project, plain, keys, words):
    project.case("a", "pass")
    project.matrix(plain, **keys)
    errors = project.call("plan", status=2).stderr
    assert words in errors and "matrix.yaml:1" in errors


@pytest.mark.parametrize(
    ("slurm", "column"), [({"gpus": {"V100": {}}}, "V100"), ({"gres": "gpu:a:1"}, "gpu:a:1")]
)
def test_a_plan_needs_no_slurm_and_a_run_says_that_it_does(project, slurm, column):
    project.case("a", "pass")
    project.matrix({"torch": "1.7.1"}, {"image": "example:1"}, slurm=slurm)
    project.variables |= {"PATH": "", "MATRIX_CACHE_DIR": str(project.folder.parent / "cache")}
    planned = json.loads(project.call("plan", "--json", status=0).stdout)
    assert [env["backend"] for env in planned["environments"]] == ["local", "apptainer"]
    assert {(c["gpu"], c["action"]) for c in planned["cells"]} == {("cpu", "run"), (column, "run")}
    assert "no `sbatch` on PATH" in project.call("run", status=3).stderr


def test_a_run_without_slurm_does_not_import_submitit(project, plain):
    project.case("a", "pass")
    project.matrix(plain)
    imports = project.call("run", status=0, PYTHONPROFILEIMPORTTIME="1").stderr
    assert "torch_matrix.executors.hosts" in imports and "submitit" not in imports
