"""`matrix plan`."""

import json
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from runner.cli import options as shared

if TYPE_CHECKING:
    from runner.plan.cells import Plan
    from runner.workspace import Workspace

#: GitHub's limit on the jobs of one matrix.
_MOST_JOBS = 256
_MOST_CELLS_SHOWN = 200


def plan(
    file: shared.File = shared.MATRIX_FILE,
    out: shared.Out = None,
    gpu: shared.Gpus = "all",
    env: shared.Envs = None,
    case: shared.Cases = None,
    shard: shared.Shard = "",
    as_json: shared.Json = False,
    github: Annotated[
        bool, typer.Option("--github", help="Print a GitHub Actions job matrix of shards.")
    ] = False,
    verbose: shared.Verbose = False,
) -> None:
    """List the cells and what must be built. Runs nothing."""
    from runner.workspace import Workspace

    workspace = Workspace(file, out)
    planned = workspace.plan(gpu, env or (), case or (), shard)
    if github:
        print(json.dumps(_job_matrix(planned, env or [])))
        return
    document = _document(workspace, planned, workspace.out)
    if as_json:
        print(json.dumps(document, indent=1))
    else:
        from runner.util.text import plain

        print(plain("\n".join(_lines(document))))


def _job_matrix(planned: "Plan", patterns: list[str]) -> dict[str, Any]:
    """One job for each environment that has cells to run, as far as GitHub allows."""
    from runner.plan.cells import select_environments

    envs = select_environments(planned.environments, patterns)
    count = min(len(envs), _MOST_JOBS)
    running = {cell.env for cell in planned.cells if cell.column.present}
    names = {i * count // len(envs) + 1: env.name for i, env in enumerate(envs) if env in running}
    return {"include": [{"shard": f"{i}/{count}", "name": name} for i, name in names.items()]}


def _document(workspace: "Workspace", planned: "Plan", out: Path) -> dict[str, Any]:
    from runner.build.recipe import disk_needed
    from runner.execute.cache import ResultCache
    from runner.execute.options import Options
    from runner.execute.run import skip_reason, stored_result, unbuilt
    from runner.model.result import show_age
    from runner.store.writer import DryStore

    store = DryStore(out)
    cache = ResultCache(store, workspace.settings, workspace.catalog, Options())
    to_build = {env for host in workspace.hosts for env in unbuilt(planned.selected, host)}

    def state(env: Any) -> str:
        if env.missing:
            return f"unavailable: {env.missing}"
        if all(env.backend in h.down for h in workspace.hosts if env.backend in h.backends):
            return f"{env.backend} is out of reach"
        if env not in to_build:
            return "ready"
        return (
            "unavailable: no such interpreter" if env.interpreter and not env.image else "to build"
        )

    ages = {}

    def action(cell: Any) -> str:
        if cell.env.missing:
            return "unavailable"
        if not cell.column.present:
            return "predict"
        if skip_reason(cell, workspace.hosts):
            return "skip"
        if store.results and (stored := stored_result(cell, workspace.hosts, cache)):
            ages[cell] = show_age(stored.finished)
            return "reuse"
        return "run"

    return {
        "environments": [
            {"name": env.name, "backend": env.backend, **env.settings(), "state": state(env)}
            for env in planned.selected
        ],
        "disk_needed": sum(map(disk_needed, to_build)),
        "cells": [
            {
                "env": cell.env.name,
                "gpu": cell.column.name,
                "case": cell.case.name,
                "params": cell.case.public(cell.params),
                "label": cell.label,
                "action": action(cell),
                "age": ages.get(cell),
            }
            for cell in planned.cells
        ],
        "dropped": [{"name": name, "reason": why} for name, why in planned.dropped.items()],
        "notes": planned.notes,
    }


def _lines(document: dict[str, Any]) -> list[str]:
    from runner.util.files import show_size
    from runner.util.text import counted

    envs, cells = document["environments"], document["cells"]
    columns: dict[str, dict[str, None]] = {}
    for cell in cells:
        name = cell["gpu"] + " (predicted)" * (cell["action"] == "predict")
        columns.setdefault(cell["env"], {})[name] = None
    width = max((len(env["name"]) for env in envs), default=0)
    lines = ["Environments"]
    for env in envs:
        lines.append(f"  {env['name']:<{width}}  {env['state']}")
        if env["name"] in columns:
            lines.append(f"    on {', '.join(columns[env['name']])}")
    labels = list(dict.fromkeys(cell["label"] for cell in cells))
    lines += ["", "Cases", *(f"  {label}" for label in labels[:_MOST_CELLS_SHOWN])]
    if len(labels) > _MOST_CELLS_SHOWN:
        lines.append(f"  and {len(labels) - _MOST_CELLS_SHOWN:,} more; --json lists them all")
    if document["dropped"]:
        lines += ["", "Dropped", *(f"  {d['name']}: {d['reason']}" for d in document["dropped"])]
    if document["notes"]:
        lines += ["", *document["notes"]]
    words = {"run": "to run", "reuse": "stored", "skip": "skipped", "predict": "predicted"}
    actions = Counter(words.get(cell["action"], cell["action"]) for cell in cells)
    counts = ", ".join(f"{count:,} {action}" for action, count in actions.items())
    builds = sum(env["state"] == "to build" for env in envs)
    disk = f", about {show_size(document['disk_needed'])}" if document["disk_needed"] else ""
    return [
        *lines,
        "",
        f"{counted(len(cells), 'cell')}: {counts or 'none'}. {builds} to build{disk}.",
    ]
