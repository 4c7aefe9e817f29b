"""Works out what a run would build, run and reuse, without doing any of it."""

from collections.abc import Collection, Sequence
from typing import Any

from torch_matrix.build.forecast import estimated_download
from torch_matrix.build.recipe import disk_needed
from torch_matrix.executors.hosts import Host
from torch_matrix.model.cell import Cell
from torch_matrix.model.environment import Environment, Interpreter
from torch_matrix.model.result import show_age
from torch_matrix.plan.cells import Plan
from torch_matrix.runs.before_building import advice_without_gpu, unbuilt
from torch_matrix.runs.recorder import Recorder
from torch_matrix.runs.steps import skip_reason, stored_result


def preview(plan: Plan, hosts: Sequence[Host], recorder: Recorder) -> dict[str, Any]:
    """Return the document that `matrix plan --json` prints."""
    to_build = {env for host in hosts for env in unbuilt(plan.selected, host)}
    return {
        "environments": [
            {"name": env.name, "backend": env.backend, **env.settings()}
            | {"state": _state(env, hosts, to_build)}
            for env in plan.selected
        ],
        "disk_needed": sum(map(disk_needed, to_build)),
        "download": estimated_download(list(to_build)),
        "cells": [_describe_cell(cell, hosts, recorder) for cell in plan.cells],
        "dropped": [{"name": name, "reason": why} for name, why in plan.dropped.items()],
        "notes": [*plan.notes, *advice_without_gpu(to_build, hosts)],
    }


def _state(env: Environment, hosts: Sequence[Host], to_build: Collection[Environment]) -> str:
    if env.missing:
        return f"unavailable: {env.missing}"
    if all(env.backend in host.down for host in hosts if env.backend in host.backends):
        return f"{env.backend} is out of reach"
    if env not in to_build:
        return "ready"
    return "unavailable: no such interpreter" if isinstance(env.base, Interpreter) else "to build"


def _describe_cell(cell: Cell, hosts: Sequence[Host], recorder: Recorder) -> dict[str, Any]:
    action, age = "run", None
    if cell.env.missing:
        action = "unavailable"
    elif not cell.column.present:
        action = "predict"
    elif skip_reason(cell, hosts):
        action = "skip"
    elif recorder.store.results and (stored := stored_result(cell, hosts, recorder)):
        action, age = "reuse", show_age(stored.finished)
    return {
        "env": cell.env.name,
        "gpu": cell.column.name,
        "case": cell.case.name,
        "params": cell.case.public(cell.params),
        "label": cell.label,
        "action": action,
        "age": age,
    }
