"""`torch_matrix.init`."""

from dataclasses import replace
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from torch_matrix.api.arguments import PathText, Values, as_flags
from torch_matrix.api.starter import write_starter
from torch_matrix.errors import InputError
from torch_matrix.search.init.init import find_environment
from torch_matrix.search.init.result import InitResult
from torch_matrix.spec.document import Document
from torch_matrix.spec.fields import Seconds
from torch_matrix.spec.flags import check_flags, with_flags
from torch_matrix.spec.matrix_file import Entry, empty_spec
from torch_matrix.trials.options import Progress
from torch_matrix.workspace import Workspace

USUAL_BUDGET = "20m"


def init(
    folder: PathText = ".",
    *,
    command: Values = None,
    backend: str = "",
    steps: int | None = None,
    torch: str = "",
    python: str = "",
    with_: Values = None,
    timeout: str | float = "",
    budget: str | float = "",
    gpu: str = "all",
    progress: Progress | None = None,
) -> InitResult:
    """Write a matrix.yaml for the project in a folder.

    With a `command`, which starts in that folder, search for an environment in which it runs, and
    write that with its pins. Finding none raises nothing: look at `InitResult.outcome`. The
    keywords are the flags of `matrix init`.
    """
    path = Path(folder)
    flags = as_flags(command, with_, None, "", timeout, torch, None, python, backend)
    if not flags.command:
        if steps is not None or torch or python or with_ or timeout or budget or gpu != "all":
            message = "without a command, init takes only --backend"
            raise InputError(message, "End the line with `-- COMMAND`.")
        written = write_starter(path, backend, progress)
        return InitResult("written", list(map(str, written.files)), notes=list(written.notes))

    if not path.is_dir():
        raise InputError(f"{path} is not a folder")
    if flags.torch[1:] or flags.python[1:] or flags.backend[1:]:
        raise InputError("--torch, --python and --backend take one value each in a search")
    seconds = _seconds(budget or USUAL_BUDGET)
    check_flags(replace(flags, steps=steps))
    entry = Entry.model_validate(
        {key: getattr(flags, key) for key in ("torch", "python", "backend")}
    )
    # The search makes the environments, so its matrix has only the case.
    empty = replace(empty_spec(), document=Document(path / "matrix.yaml"))
    spec = with_flags(empty, replace(flags, torch=(), python=(), backend=()))
    with Workspace(spec, None, progress) as workspace:
        return find_environment(workspace, entry, gpu, steps, seconds)


def _seconds(budget: str | float) -> float:
    try:
        return float(TypeAdapter(Seconds).validate_python(str(budget)))
    except ValidationError:
        raise InputError(
            f"--budget: {budget!r} is not a time", "Write it like 90 or 30m."
        ) from None
