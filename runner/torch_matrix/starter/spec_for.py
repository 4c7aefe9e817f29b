"""Finds the matrix that a command means: the file's, or else the current folder's project's."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

from torch_matrix.errors import InputError
from torch_matrix.spec.flags import Flags, check_flags, with_flags
from torch_matrix.spec.matrix_file import MatrixFile, Spec, default_file, empty_spec, read_spec
from torch_matrix.starter.cases import is_empty, own_case, read_for_command, read_for_own_cases
from torch_matrix.starter.lookups import SiteLookups
from torch_matrix.starter.matrix import starter_for
from torch_matrix.trials.options import Progress


def spec_for(
    file: Path | None,
    flags: Flags,
    needs_environments: bool = True,
    with_project: bool = False,
    progress: Progress | None = None,
    needs_cases: bool = True,
    backend: str = "",
) -> Spec:
    """Read the matrix file, if there is one, and put the flags on top of it.

    Without a file, a command gets what the current folder's project needs, and `with_project` any
    case does. The environments are then those that `init` would write. So is the case,
    where there is no command and `needs_cases` is false. `backend` is that of a search, whose flags
    name no environments.
    """
    if file := file or default_file():
        return with_flags(read_spec(file), flags) if flags.words() else read_spec(file)
    if needs_environments and needs_cases and not flags.command:
        message = "there is nothing to run" if flags.words() else "matrix.yaml does not exist"
        remedy = "End the line with `-- COMMAND`, write a file with `matrix init`, or name it: -f."
        raise InputError(message, remedy)
    has_environments = needs_environments or bool(flags.torch)
    if not has_environments and (flags.cuda or flags.python or flags.backend or flags.vary):
        message = "--cuda, --python, --backend and --vary need --torch, or a matrix file"
        raise InputError(message, "Add --torch.")
    if needs_environments and not flags.words() and is_empty(Path.cwd()):
        raise InputError("matrix.yaml does not exist", "Write one with `matrix init`.")
    check_flags(flags)
    if needs_environments or flags.command or with_project:
        return _of_project(flags, has_environments, needs_cases, progress, backend)
    return with_flags(empty_spec(), flags) if flags.words() else empty_spec()


def has_docker() -> bool:
    return bool(shutil.which("docker") or os.environ.get("DOCKER_HOST"))


def _of_project(
    flags: Flags, has_environments: bool, needs_cases: bool, progress: Progress | None, backend: str
) -> Spec:
    chooses_torch = has_environments and not flags.torch
    if flags.install and not chooses_torch:  # The flags leave nothing to find out.
        return with_flags(empty_spec(), flags)
    lookups = SiteLookups(flags.backend or backend or ("local" if chooses_torch else ""), progress)
    if flags.command or needs_cases:
        project = read_for_command(Path.cwd(), flags.command, lookups)
    else:
        project = read_for_own_cases(Path.cwd(), lookups)
    if project.errors:
        raise project.errors[0]
    keys = {} if flags.install else project.as_keys()
    if not flags.command and not needs_cases and (case := own_case(project)):
        keys["cases"] = [case]
    notes = project.summary()
    if has_environments:
        starter = starter_for(project, flags, lookups, has_docker())
        keys |= starter.as_keys()
        notes += starter.notes
    base = replace(empty_spec(), file=MatrixFile.model_validate(keys), notes=tuple(notes))
    return with_flags(base, flags, keeps_torch=True)
