"""`matrix render`."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from torch_matrix.cli import options as shared


def render(
    file: shared.File = shared.MATRIX_FILE,
    env: shared.Envs = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="Where they go.  [default: reports/dockerfiles beside the file]"
        ),
    ] = None,
    verbose: shared.Verbose = False,
) -> None:
    """Write each environment's Dockerfile, in a folder that `docker build` takes as it is."""
    from dataclasses import replace

    from torch_matrix.build.context import template_files, tool_files
    from torch_matrix.build.dockerfile import render_dockerfile
    from torch_matrix.errors import BuildError
    from torch_matrix.model.environment import ImageFile, Interpreter
    from torch_matrix.model.platform import in_container
    from torch_matrix.plan.cells import select_environments
    from torch_matrix.store.writer import ignore_in_git
    from torch_matrix.util.cancel import Cancel
    from torch_matrix.util.files import write_atomically
    from torch_matrix.workspace import Workspace

    workspace = Workspace(file, default_backend="docker")
    settings = workspace.settings
    root = out or workspace.out / "dockerfiles"
    reachable, machine = True, in_container(workspace.catalog.machine)
    for name, why in workspace.expansion.dropped.items():
        print(f"Dropped {name}: {why}.", file=sys.stderr)
    for chosen in select_environments(workspace.expansion.environments, env or ()):
        own = isinstance(chosen.base, Interpreter | ImageFile)
        text = "" if own else render_dockerfile(replace(chosen, backend="docker"), settings)
        if not text:
            why = chosen.missing or "it is used as it is, so nothing is built"
            if chosen.dockerfile and not chosen.missing:
                why = f"{chosen.dockerfile.name} is built as it is"
            print(f"No Dockerfile for {chosen.name}: {why}.", file=sys.stderr)
            continue
        if not out:
            ignore_in_git(root)
        folder = root / chosen.name
        write_atomically(folder / "Dockerfile", text)
        print(folder / "Dockerfile")
        if chosen.dockerfile:
            needed = f"BASE, the image of {chosen.dockerfile.name}"
            print(f"{chosen.name} needs the build argument {needed}.", file=sys.stderr)
        files = template_files(chosen, text)
        try:
            files |= tool_files(text, settings, Cancel(), machine) if reachable else {}
        except BuildError as error:
            reachable = False
            print(f"The folders lack micromamba, which builds need: {error}", file=sys.stderr)
        for name, source in files.items():
            if name != "Dockerfile" and (folder / name).resolve() != source.resolve():
                _copy_or_link(source, folder / name)


def _copy_or_link(source: Path, target: Path) -> None:
    from torch_matrix.util.files import copy_entry

    if not source.is_dir():
        target.unlink(missing_ok=True)
    if target.name == "micromamba":  # Large, and the same in every folder.
        with suppress(OSError):
            return target.hardlink_to(source)
    return copy_entry(source, target)
