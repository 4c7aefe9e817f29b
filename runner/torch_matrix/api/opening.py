"""Opens the workspace of a search."""

from dataclasses import replace

from torch_matrix.api.arguments import PathText, as_path
from torch_matrix.errors import InputError
from torch_matrix.spec.flags import Flags
from torch_matrix.starter import spec_for
from torch_matrix.trials.options import Progress
from torch_matrix.workspace import Workspace


def open_search(
    flags: Flags,
    file: PathText | None,
    out: PathText | None,
    progress: Progress | None,
    has_environment: bool,
    backend: str = "",
    with_project: bool = False,
) -> Workspace:
    """With neither `--torch` nor `has_environment`, a search runs in the user's own Python."""
    if not flags.torch:  # Then `--python` is that interpreter, and no version.
        flags = replace(flags, python=[])
        backend = backend or ("" if has_environment else "local")
    spec = spec_for(
        as_path(file),
        flags,
        needs_environments=False,
        with_project=with_project,
        progress=progress,
        backend=backend,
    )
    return Workspace(spec, as_path(out), progress)


def check_can_watch(workspace: Workspace, what: str) -> None:
    """Refuse at once what would stop a search that talks to its runs, such as `a trace`."""
    if queue := workspace.executor.queue:
        remedy = "Run it on a node, and leave the cluster out of the matrix file."
        raise InputError(f"{what} cannot run {queue}", remedy)
    workspace.check_out()
