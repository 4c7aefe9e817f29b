"""`matrix shell`."""

import signal
import sys
from typing import Annotated

import typer

from torch_matrix.cli import options as shared
from torch_matrix.cli.matrix_flags import MatrixFlags, with_matrix_flags
from torch_matrix.cli.trailing import trailing_command


@with_matrix_flags
def shell(
    context: typer.Context,
    flags: MatrixFlags,
    env: Annotated[
        str, typer.Argument(metavar="[ENV]", help="Its name or a glob, if there are several.")
    ] = "*",
    words: Annotated[list[str] | None, typer.Argument(metavar="", hidden=True)] = None,
    file: shared.OptionalFile = None,
    gpu: shared.Gpus = "all",
    verbose: shared.Verbose = False,
) -> None:
    """Open a shell inside an environment, building it first if need be. Or run a command there."""
    from torch_matrix.api.arguments import as_flags
    from torch_matrix.backends.launch import Launch
    from torch_matrix.cli.progress import Lines, showing_progress
    from torch_matrix.errors import BuildError
    from torch_matrix.project.project import Project, project_around
    from torch_matrix.spec.matrix_file import default_file
    from torch_matrix.starter import spec_for
    from torch_matrix.util.cancel import Cancel
    from torch_matrix.workspace import Workspace

    command = [*(words or ()), *trailing_command(context)]  # The `--` may be left out.
    # Without a file, pytest gets the plugins and the packages that `run` would give it.
    is_case = "pytest" in command and not (file or default_file())
    given = as_flags(command if is_case else None, **flags)
    spec = spec_for(file, given, progress=Lines(), needs_cases=False)
    workspace = Workspace(spec, progress=Lines())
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
    if not spec.is_from_file and not cases:
        projects = [Project(project_around(spec.folder.resolve()))]
        names = [(projects[0].root, "project")]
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
    raise typer.Exit(backend.shell(launch, command))
