"""Decides how a request's command is started."""

import os
import shutil
import sys
from typing import List, Optional

_NOTEBOOK_RUNNER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "notebook.py")


def with_runner(command: List[str]) -> List[str]:
    """Return the command that runs a notebook, and any other as it is."""
    return ["python", _NOTEBOOK_RUNNER, command[0]] if command[0].endswith(".ipynb") else command


def python_arguments(command: List[str]) -> Optional[List[str]]:
    """Return `SCRIPT ...` or `-m MODULE ...` if this Python runs the command, with no options.

    A console script, such as `pytest`, is a script too.
    """
    program, *arguments = command
    if program != "python":
        script = shutil.which(program)
        return [os.path.abspath(script), *arguments] if script and _is_ours(script) else None
    if arguments[:1] == ["-u"] and os.environ.get("PYTHONUNBUFFERED") == "1":
        arguments = arguments[1:]
    if arguments[:1] == ["-m"] and arguments[1:]:
        return arguments
    if arguments and not arguments[0].startswith("-") and os.path.isfile(arguments[0]):
        return arguments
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
