"""Decides how a request's command is started."""

import os
import shutil
import sys
from typing import List, Optional

_NOTEBOOK_RUNNER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "notebook.py")


def with_runner(command: List[str]) -> List[str]:
    """Return the command that runs a notebook, and any other as it is."""
    return ["python", _NOTEBOOK_RUNNER, command[0]] if command[0].endswith(".ipynb") else command


def script_arguments(command: List[str]) -> Optional[List[str]]:
    """Return `SCRIPT ...` if the command runs a script in this Python, with no options.

    A console script, such as `torchrun`, is one too.
    """
    program, *arguments = command
    if program != "python":
        script = shutil.which(program)
        return [os.path.abspath(script), *arguments] if script and _is_ours(script) else None
    if arguments and not arguments[0].startswith("-") and os.path.isfile(arguments[0]):
        return [os.path.abspath(arguments[0]), *arguments[1:]]  # It may change folder, then spawn.
    return None


def _is_ours(script: str) -> bool:
    """Whether a program's first line names this Python, with no options."""
    try:
        with open(script, "rb") as stream:
            line = os.fsdecode(stream.readline(4096)).strip()
        return (
            line.startswith("#!/")
            and os.path.samefile(line[2:], sys.executable)
            and os.path.samefile(os.path.dirname(line[2:]), os.path.dirname(sys.executable))
        )
    except (OSError, ValueError):
        return False
