"""`matrix shell`."""

import signal
import sys
from typing import Annotated

import typer

from torch_matrix.cli import options as shared


def shell(
    env: Annotated[str, typer.Argument(metavar="ENV", help="An environment's name, or a glob.")],
    command: Annotated[
        list[str] | None, typer.Argument(metavar="[-- COMMAND...]", help="Run this, not a shell.")
    ] = None,
    file: shared.File = shared.MATRIX_FILE,
    gpu: shared.Gpus = "all",
    verbose: shared.Verbose = False,
) -> None:
    """Open a shell inside an environment, building it first if need be."""
    from torch_matrix.backends.launch import Launch
    from torch_matrix.cli.progress import showing_progress
    from torch_matrix.errors import BuildError
    from torch_matrix.util.cancel import Cancel
    from torch_matrix.workspace import Workspace

    workspace = Workspace(file)
    chosen = workspace.environment(env)
    if chosen.missing:
        raise BuildError(chosen.missing)
    workspace.plan(gpu)
    hosts = [host for host in workspace.hosts if chosen.backend in host.backends]
    host = max(hosts, key=lambda host: (chosen.backend not in host.down, bool(host.gpus)))
    backend = host.backends[chosen.backend]
    for note in backend.update(chosen, anew=False, cancel=Cancel()):
        print(note, file=sys.stderr)
    if not backend.is_built(chosen):
        with showing_progress() as progress:
            backend.build(chosen, lambda doing: progress.building(chosen.name, doing), Cancel())
    if chosen in backend.installed and (failure := backend.installed[chosen].failure):
        print(f"{failure.message}\nThe shell goes without it.", file=sys.stderr)
    cases = workspace.cases
    names = [(case.projects[0].root, "project") for case in cases[:1]]
    matrix_file = workspace.spec.folder.resolve() / workspace.spec.document.path.name
    for case in cases:
        if case.path != matrix_file:  # A case that is written there has no files of its own.
            own = "" if case.path.is_dir() else case.path.name
            names.append((case.path, f"cases/{case.name}/{own}"))
    projects = list(dict.fromkeys(project for case in cases for project in case.projects))
    if chosen.install:
        projects += backend.projects(chosen, projects)
        if not any(chosen.install.folder.is_relative_to(top) for top, _ in names[:1]):
            names.append((chosen.install.folder, "installed"))
    launch = Launch(
        chosen,
        projects,
        host.gpus,
        python_path=cases[0].python_path if cases else (),
        names=names,
    )
    if not command:
        print(f"Inside {chosen.name}. `exit` leaves.", file=sys.stderr)
    if sys.stdin.isatty():
        signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C belongs to the shell.
    raise typer.Exit(backend.shell(launch, command or ()))
