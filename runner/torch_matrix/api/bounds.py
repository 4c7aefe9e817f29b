"""`torch_matrix.bounds`."""

from torch_matrix.api.arguments import Paths, PathText, Values, as_flags, as_path
from torch_matrix.errors import InputError
from torch_matrix.plan.from_file import allows_python
from torch_matrix.search.bisect.releases import checked
from torch_matrix.search.bounds import result as bounds_result
from torch_matrix.search.bounds.bounds import search_bounds
from torch_matrix.search.bounds.environments import Fixed
from torch_matrix.search.subjects import choose_cases, subjects_of
from torch_matrix.search.trials import Trials
from torch_matrix.spec import fields
from torch_matrix.spec.declared import Declared
from torch_matrix.starter import spec_for
from torch_matrix.trials.options import Progress
from torch_matrix.util.files import write_atomically
from torch_matrix.util.versions import has_lower_bound, without_tags
from torch_matrix.workspace import Workspace


def bounds(
    command: Values = None,
    *,
    torch: str = "",
    python: str = "",
    cuda: str = "",
    backend: str = "",
    gpu: str = "none",
    with_: Values = None,
    requirements: Paths = None,
    install: str = "",
    timeout: str | float = "",
    file: PathText | None = None,
    out: PathText | None = None,
    progress: Progress | None = None,
) -> bounds_result.BoundsResult:
    """Say whether the lower bounds that the project declares are true, and what they should be.

    The keywords are the flags of `matrix bounds`.
    """
    flags = as_flags(command, with_, requirements, install, timeout)
    backend = backend and checked("--backend", fields.BackendName, backend)
    spec = spec_for(
        as_path(file),
        flags,
        needs_environments=False,
        with_project=True,
        progress=progress,
        backend=backend,
    )
    with Workspace(spec, as_path(out), progress, backend) as workspace:
        if len(cases := choose_cases(workspace, []) if workspace.cases else []) != 1:
            raise InputError("bounds takes one command", "End the line with `-- pytest tests`.")
        declared = workspace.open_axes.declared
        _check_has_bounds(declared)
        fixed = _fixed(workspace, declared, torch, python, cuda, backend)
        subjects = subjects_of(workspace, cases, {fixed.backend}, gpu)
        if len(subjects) != 1:
            raise InputError("bounds runs on one device", "Give --gpu one GPU, or none.")
        trials = Trials(workspace, "bounds")
        found = search_bounds(trials, subjects[0], declared, fixed)
        result = bounds_result.of(found, declared, trials)
        write_atomically(workspace.store("bounds").folder / "bounds.json", result.to_json() + "\n")
    return result


def _check_has_bounds(declared: Declared) -> None:
    specifiers = [declared.python, *(str(one.specifier) for one in declared.dependencies)]
    if not any(map(has_lower_bound, specifiers)):
        raise InputError(
            f"the project in {declared.folder} declares no lower bound",
            " ".join([*declared.summary(), "Write one like torch>=2.2 among its dependencies."]),
        )


def _fixed(
    workspace: Workspace, declared: Declared, torch: str, python: str, cuda: str, backend: str
) -> Fixed:
    """Check the flags. One that is not given takes the matrix file's only value, if it has one."""
    entry = workspace.spec.main_entry
    backend = backend or (entry.backend[0] if len(entry.backend) == 1 else "")
    backend = backend or workspace.site.default_backend()
    cuda = checked("--cuda", fields.Cuda, cuda) if cuda else ""
    cuda = cuda or (entry.cuda[0] if len(entry.cuda) == 1 else "")
    torch, _, tag = (torch and checked("--torch", fields.Torch, torch)).partition("+")
    python = python and checked("--python", fields.Python, python)
    if torch == "nightly":
        raise InputError("--torch: a nightly is no lower bound", "Give a release.")
    cuda = checked("--torch", fields.Cuda, tag) if tag else cuda
    torch, chosen = workspace.open_axes.torch_and_python(torch, python, cuda)
    torch, python = torch and workspace.catalog.resolve_release(torch, cuda), python and chosen
    if python and not allows_python(declared.python, python):
        raise InputError(f"--python: the project needs Python {declared.python}, not {python}")
    asked = [d for d in declared.dependencies if d.name == "torch"]
    if torch and asked and not any(torch in without_tags(str(d.specifier)) for d in asked):
        raise InputError(f"--torch: {asked[0].place} asks for {asked[0].requirement}, not {torch}")
    return Fixed(backend, torch, python, cuda)
