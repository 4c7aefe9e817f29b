"""`--shard`, `plan --github`, and the merge of what the shards wrote."""

import json

from hypothesis import given
from hypothesis import strategies as st

from tests.machines.helpers import add_usual_cases, fake_nvml, table
from torch_matrix.plan.shards import Shard


@given(st.integers(1, 30), st.integers(1, 30), st.integers(1, 70))
def test_shards_are_disjoint_complete_and_even(envs, cases, count):
    parts = [
        [(e, case) for e in range(envs) for case in range(cases)[shard.part(e, envs, cases)]]
        for shard in (Shard(number + 1, count) for number in range(count))
    ]
    everything = [(env, case) for env in range(envs) for case in range(cases)]
    assert sorted(cell for part in parts for cell in part) == everything
    built = [len({env for env, _ in part}) for part in parts]
    if count <= envs:
        assert sum(built) == envs and max(built) - min(built) <= 1
    else:
        assert max(built) == 1


def _three_environments(project, plain):
    add_usual_cases(project)
    project.matrix(*(plain | {"name": name} for name in "abc"), gpus=["V100"])


def test_machines_with_different_gpus_split_alike(project, plain, tmp_path):
    _three_environments(project, plain)
    machines = [
        fake_nvml(tmp_path / "none"),
        fake_nvml(tmp_path / "two", ("Tesla V100-PCIE-16GB", 7, 0), ("NVIDIA A10", 8, 6)),
    ]
    for shard in ("1/2", "4/5"):
        plans = [
            project.call("plan", "--json", "--shard", shard, PYTHONPATH=machine).stdout
            for machine in machines
        ]
        none, two = (json.loads(plan)["cells"] for plan in plans)
        assert len(two) > len(none) > 0
        assert {(c["env"], c["label"]) for c in none} == {(c["env"], c["label"]) for c in two}


def test_merged_shards_give_the_table_of_one_machine(project, plain):
    _three_environments(project, plain)
    project.call("run", "--out", "one", status=1)
    folders = [f"shard-{number}" for number in range(1, 5)]
    for number, folder in enumerate(folders, 1):
        project.call("run", "--shard", f"{number}/4", "--out", folder)
    assert table(project, *folders) == table(project, "one")
    assert sum(len(project.stored(folder)) for folder in folders) == len(project.stored("one"))


def test_the_github_matrix_has_one_shard_for_each_environment(project, plain):
    _three_environments(project, plain)
    jobs = json.loads(project.call("plan", "--github", status=0).stdout)["include"]
    assert [job["name"] for job in jobs] == ["a", "b", "c"]
    for job in jobs:
        planned = json.loads(project.call("plan", "--json", "--shard", job["shard"]).stdout)
        assert [env["name"] for env in planned["environments"]] == [job["name"]]
