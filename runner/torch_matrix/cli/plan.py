"""`matrix plan`."""

import json
from collections import Counter
from typing import Annotated, Any

import typer

from torch_matrix.cli import options as shared
from torch_matrix.cli.matrix_flags import MatrixFlags, with_matrix_flags
from torch_matrix.cli.trailing import trailing_command

_MOST_CELLS_SHOWN = 200


@with_matrix_flags
def plan(
    context: typer.Context,
    flags: MatrixFlags,
    file: shared.OptionalFile = None,
    out: shared.Out = None,
    gpu: shared.Gpus = "all",
    env: shared.Envs = None,
    case: shared.Cases = None,
    shard: shared.Shard = "",
    reuse: shared.Reuse = False,
    as_json: shared.Json = False,
    github: Annotated[
        bool, typer.Option("--github", help="Print a GitHub Actions job matrix of shards.")
    ] = False,
    verbose: shared.Verbose = False,
) -> None:
    """List the cells and what must be built. Runs no case."""
    from torch_matrix.api.arguments import as_flags
    from torch_matrix.cli.progress import Lines
    from torch_matrix.plan.cells import github_job_matrix
    from torch_matrix.starter import spec_for
    from torch_matrix.trials.options import Options
    from torch_matrix.util.text import plain
    from torch_matrix.workspace import Workspace

    given, progress = as_flags(trailing_command(context), **flags), Lines()
    workspace = Workspace(
        spec_for(file, given, progress=progress, needs_cases=False), out, progress
    )
    planned = workspace.plan(gpu, env or (), case or (), shard)
    if github:
        print(json.dumps(github_job_matrix(planned, env or [])))
        return
    document = workspace.preview(planned, Options(reuse=reuse))
    print(json.dumps(document, indent=1) if as_json else plain("\n".join(plan_lines(document))))


def plan_lines(document: dict[str, Any]) -> list[str]:
    from torch_matrix.util.files import show_size
    from torch_matrix.util.text import counted

    envs, cells = document["environments"], document["cells"]
    columns: dict[str, dict[str, None]] = {}
    for cell in cells:
        name = f"{cell['gpu']} (predicted)" if cell["action"] == "predict" else cell["gpu"]
        columns.setdefault(cell["env"], {})[name] = None
    width = max((len(env["name"]) for env in envs), default=0)
    lines = ["Environments"]
    for env in envs:
        lines.append(f"  {env['name']:<{width}}  {env['state']}")
        if env["name"] in columns:
            lines.append(f"    on {', '.join(columns[env['name']])}")
    labels = list(dict.fromkeys(cell["label"] for cell in cells))
    if labels:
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
    total = f"{counted(len(cells), 'cell')}: {counts or 'none'}. {builds} to build{disk}."
    if document["download"]:
        size = show_size(document["download"])
        lines += ["", f"To download for torch and CUDA: about {size}, less what is cached."]
    return [*lines, "", total]
