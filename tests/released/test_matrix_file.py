"""Matrix files that use every released key plan the same environments and cells."""

import json
from pathlib import Path

import pytest

PLANS = json.loads(Path(__file__).with_name("plans.json").read_text())


def summarise(plan):
    """Returns each environment's settings, with the cases that it runs in each column."""
    environments = {env["name"]: env | {"cells": {}} for env in plan["environments"]}
    for cell in plan["cells"]:
        environments[cell["env"]]["cells"].setdefault(cell["gpu"], []).append(cell["label"])
    for env in environments.values():
        del env["state"]
    return environments


@pytest.mark.parametrize(
    ("file", "gpu"), [("matrix.yaml", "none"), ("hosts.yaml", "none"), ("slurm.yaml", "all")]
)
def test_the_plan_is_unchanged(released, file, gpu):
    plan = json.loads(released.call("plan", "-f", file, "--gpu", gpu, "--json", status=0).stdout)
    now = summarise(plan)
    assert list(now) == [env["name"] for env in PLANS[file]]
    for old in PLANS[file]:
        assert {key: now[old["name"]][key] for key in old} == old
