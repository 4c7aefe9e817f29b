"""Refuses, before anything is built, a command whose program no environment can have."""

import difflib
import shutil
from collections.abc import Iterable

from torch_matrix.errors import InputError
from torch_matrix.model.cell import Cell
from torch_matrix.model.environment import Environment

#: What Python, torch and the packages that matrix adds for cases put on PATH.
_KNOWN = (
    "python", "pip", "pytest", "py.test", "torchrun", "torchfrtrace", "f2py", "isympy", "ipython",
    "jupyter", "bash", "sh", "uv",
)  # fmt: skip


def check_programs(cells: Iterable[Cell]) -> None:
    """Raise for a program that is not on this machine, where nothing installed could bring it."""
    envs_of: dict[str, set[Environment]] = {}
    for cell in cells:
        envs_of.setdefault(cell.case.command[0], set()).add(cell.env)
    for program, envs in envs_of.items():
        is_name = not any(sign in program for sign in ("/", "{", "."))
        if not is_name or program in _KNOWN or shutil.which(program):
            continue
        if not any(map(_may_have_more_programs, envs)):
            close = difflib.get_close_matches(program, _KNOWN, n=1)
            remedy = "Add the package that has it to `packages`, or with --with."
            raise InputError(
                f"the command {program!r} is not found",
                f"Did you mean {close[0]!r}?" if close else remedy,
            )


def _may_have_more_programs(env: Environment) -> bool:
    packages = set(env.packages.requirements) - {"pytest", "ipykernel"}
    is_plain = not env.is_users_own and env.build and env.build.source == "wheel"
    return not is_plain or bool(packages or env.install or env.packages.apt or env.template)
