"""Tells a failed cell's user of something that a container was not given."""

import os
import re

from torch_matrix.agent.protocol import Done
from torch_matrix.model.cell import Cell
from torch_matrix.model.environment import Environment
from torch_matrix.model.result import HINT
from torch_matrix.project import left_out

#: Variables that no hint suggests passing on, since their values describe this machine.
_NOT_FOR_CONTAINERS = ("CUDA_VISIBLE_DEVICES", "CUDA_HOME", "LD_LIBRARY_PATH", "VIRTUAL_ENV")


def hint_for(message: str, done: Done, cell: Cell) -> str:
    """Return a line to add to a failure's message, or ""."""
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
    names = re.findall(r"\b[A-Z][A-Z0-9]*_\w+", error) if env.kind.is_container else []
    lacking = [name for name in names if name in os.environ and name not in env.variables]
    return next((name for name in lacking if name not in _NOT_FOR_CONTAINERS), "")
