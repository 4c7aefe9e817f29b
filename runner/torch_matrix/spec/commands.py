"""Reads the command of a case: what it starts, and whether that can be started at all."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

from torch_matrix.errors import InputError
from torch_matrix.spec.document import suggest

_PYTHONS = ("python", "python3")
_PYTESTS = ("pytest", "py.test")
_TAKE_A_FILE = (*_PYTHONS, *_PYTESTS, "torchrun", "bash", "sh")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=", re.ASCII)
LARGEST_NOTEBOOK = 256 << 20


def split_variables(words: Sequence[str]) -> tuple[dict[str, str], list[str]]:
    """Split `A=1 pytest`, or `env A=1 pytest`, into its variables and the command itself."""
    rest, variables = list(words[1:] if words[0] == "env" else words), {}
    while rest and _ASSIGNMENT.match(rest[0]):
        name, _, value = rest.pop(0).partition("=")
        variables[name] = value
    return (variables, rest) if variables and rest else ({}, list(words))


def spelt_out(words: Sequence[str], folder: Path) -> list[str]:
    """Return a command with its interpreter: `train.sh` becomes `bash train.sh`."""
    program = words[0]
    if _ASSIGNMENT.match(program):
        return ["env", *words]
    if program in _PYTHONS:
        return ["python", *words[1:]]
    if not os.path.isfile(folder / program) or program.endswith(".ipynb"):
        return list(words)
    if program.endswith(".py"):
        return ["python", *words]
    if program.endswith(".sh") and not os.access(folder / program, os.X_OK):
        return ["bash", *words]
    is_path = "/" in program or not program.endswith(".sh")
    return list(words) if is_path else [f"./{program}", *words[1:]]


def script_of(command: Sequence[str], folder: Path) -> Path | None:
    """Return the script, if the command is plainly `python SCRIPT ...`."""
    is_script = command[0] == "python" and command[1:] and os.path.isfile(folder / command[1])
    return Path(os.path.normpath(folder / command[1])) if is_script else None


def runs_pytest(command: Sequence[str]) -> bool:
    """Whether the command's own process is pytest."""
    return command[0] in _PYTESTS or list(command[:3]) == ["python", "-m", "pytest"]


def tools_of(command: Sequence[str]) -> tuple[str, ...]:
    """Return the packages that run this command."""
    if command[0].endswith(".ipynb"):
        return ("ipykernel",)
    return ("pytest",) if any(word in _PYTESTS for word in command) else ()


def name_of(command: Sequence[str]) -> str:
    """Name a command after its script or module, else after its program."""
    name = Path(command[0]).stem
    if not runs_pytest(command):
        files = [word for word in command if word.endswith((".py", ".sh", ".ipynb"))]
        name = Path(files[0]).stem if files else name
    if name == "python" and command[1:2] == ["-m"] and command[2:]:
        name = command[2]
    return re.sub(r"[^\w.+-]", "-", name)[:100].lstrip(".+-") or "command"


def check_files(command: Sequence[str], folder: Path) -> None:
    """Raise if the command starts a file that is missing, or a notebook that is broken."""
    program = command[0]
    name = ""
    if program.endswith((".py", ".sh", ".ipynb")) or "/" in program:
        name = program
    elif program in _TAKE_A_FILE and command[1:] and not command[1].startswith("-"):
        name = command[1].partition("::")[0]
    elif program == "torchrun" and not {"-m", "--module", "--no-python"} & set(command):
        name = next((word for word in command if word.endswith(".py")), "")
    # An absolute path may be the image's, and a parameter is not filled in yet.
    if not name or name.startswith("/") or "{" in name:
        return
    path = folder / name
    if not os.path.exists(path):
        names = sorted(os.listdir(path.parent)) if os.path.isdir(path.parent) else []
        remedy = suggest(path.name, names) if names else ""
        raise InputError(f"{name!r} does not exist in {folder}", remedy)
    if program.endswith(".ipynb"):
        _check_notebook(path)


def _check_notebook(path: Path) -> None:
    remedy = "Open it in Jupyter, and save it again."
    if path.stat().st_size > LARGEST_NOTEBOOK:
        raise InputError(f"{path} is larger than 256 MiB", "Clear its outputs.")
    try:
        notebook = json.loads(path.read_bytes())
        code = ["".join(c["source"]) for c in notebook["cells"] if c["cell_type"] == "code"]
        language = notebook.get("metadata", {}).get("kernelspec", {}).get("language", "python")
    except ValueError as error:
        raise InputError(f"{path} is not a notebook: {error}", remedy) from None
    except (KeyError, TypeError, AttributeError):
        raise InputError(f"{path} is not a notebook of format 4", remedy) from None
    if not str(language).lower().startswith("python"):
        raise InputError(f"{path} is a notebook for {language}, and only Python ones are run")
    if not any(map(str.strip, code)):
        raise InputError(f"{path} has no code to run")
