"""`matrix shell`."""

import signal
import sys
from typing import Annotated

import typer

from runner.cli import options as shared


def shell(
    env: Annotated[str, typer.Argument(metavar="ENV", help="An environment's name, or a glob.")],
    command: Annotated[
        list[str] | None, typer.Argument(metavar="[-- COMMAND...]", help="Run this, not a shell.")
    ] = None,
    file: shared.File = shared.MATRIX_FILE,
    gpu: shared.Gpus = "all",
) -> None:
    """Open a shell inside an environment, building it first if need be."""
    from runner.backends.base import Launch
    from runner.cancel import Cancel
    from runner.cli.progress import showing_progress
    from runner.errors import BuildError
    from runner.spec.cases import PROJECT
    from runner.workspace import Workspace

    workspace = Workspace(file)
    chosen = workspace.environment(env)
    if chosen.missing:
        raise BuildError(chosen.missing)
    workspace.plan(gpu)
    hosts = [host for host in workspace.hosts if chosen.backend in host.backends]
    host = max(hosts, key=lambda host: (chosen.backend not in host.down, bool(host.gpus)))
    backend = host.backends[chosen.backend]
    if not backend.is_built(chosen):
        with showing_progress() as progress:
            backend.build(chosen, lambda doing: progress.building(chosen.name, doing), Cancel())
    files = {
        name if name.startswith(PROJECT) else name.replace(case.tree, f"cases/{case.name}", 1): path
        for case in workspace.cases
        for name, path in case.files.items()
    }
    if not command:
        print(f"Inside {chosen.name}. `exit` leaves.", file=sys.stderr)
    if sys.stdin.isatty():
        signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C belongs to the shell.
    raise typer.Exit(backend.shell(Launch(chosen, files, host.gpus), command or ()))
