"""Tells a failed cell's user of a missing package, or of what a container was not given."""

import os
import re
from functools import lru_cache

from packaging.utils import canonicalize_name

from torch_matrix.agent.protocol import Done
from torch_matrix.analysis.wording import some
from torch_matrix.model.case import Case
from torch_matrix.model.cell import Cell
from torch_matrix.model.environment import Environment
from torch_matrix.model.result import HINT, Stack
from torch_matrix.project import left_out
from torch_matrix.project.imports import STANDARD_MODULES, Need, reach_of

#: Variables that no hint suggests passing on, since their values describe this machine.
_NOT_FOR_CONTAINERS = ("CUDA_VISIBLE_DEVICES", "CUDA_HOME", "LD_LIBRARY_PATH", "VIRTUAL_ENV")


def hint_for(message: str, done: Done, cell: Cell, stack: Stack) -> str:
    """Return a line to add to a failure's message, or ""."""
    not_given = _not_given(message, done, cell) if cell.env.kind.is_container else ""
    return not_given or _missing_packages(message, cell, stack)


def _missing_packages(message: str, cell: Cell, stack: Stack) -> str:
    """Name all that the command imports and the environment lacks, since a run shows only one."""
    found = re.search(r"ModuleNotFoundError: No module named '(\w+)'", message)
    # Layers are a search's, which speaks for itself.
    if not found or cell.env.layers or found[1] in (*STANDARD_MODULES, "torch", "matrix_case"):
        return ""
    from torch_matrix.diagnosis.modules import packages_for  # Slow to import, and seldom needed.

    have = set(map(canonicalize_name, stack.get("packages", ())))
    options = (packages_for(name) for name in (found[1], *_sure_imports(cell.case)))
    lacking = list(dict.fromkeys(o[0] for o in options if o and have.isdisjoint(o)))
    names = f"This environment lacks {some(lacking, 12)}. " if lacking and have else ""
    return f"\n{HINT}{names}`matrix init -- COMMAND` finds all that a command needs."


@lru_cache(maxsize=64)
def _sure_imports(case: Case) -> list[str]:
    imports = reach_of(case.command, case.folder).imports
    return [one.name for one in imports if one.need == Need.ALWAYS]


def _not_given(message: str, done: Done, cell: Cell) -> str:
    ending = done.seen.errors[-1].text if done.seen.errors else ""
    # With the line that raised it, and without the files of any traceback: those were there.
    lines = [*message.splitlines(), *ending.splitlines()[2:]]
    error = "\n".join(line for line in lines if not line.startswith('  File "'))
    if hint := left_out.hint(error, cell.case.folder, cell.case.projects):
        return f"\n{HINT}{hint}"
    if name := _variable_left_out(error, cell.env):
        return (
            f"\n{HINT}{name} is set in your shell, and a container does not get it. Write "
            f"`-- {name}=VALUE COMMAND`, or set it under `env`."
        )
    return ""


def _variable_left_out(error: str, env: Environment) -> str:
    """Return a variable of the user's shell that an error names, and that a container lacks."""
    names = re.findall(r"\b[A-Z][A-Z0-9]*_\w+", error)
    lacking = [name for name in names if name in os.environ and name not in env.variables]
    return next((name for name in lacking if name not in _NOT_FOR_CONTAINERS), "")
