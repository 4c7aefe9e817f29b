"""Reads the log of a failed build: what the error was, and whether it is the project's."""

import re

from torch_matrix.analysis.error_text import last_exception, last_line
from torch_matrix.errors import BuildError, CompileError
from torch_matrix.util.programs import remedy_for
from torch_matrix.util.text import one_line

#: As gcc, clang and nvcc print an error in a source file.
_DIAGNOSTIC = re.compile(
    r"^[ \t]*(?:\S*-packages/)?(\S+?)(?::\d+(?::\d+)?|\(\d+\)): ((?:fatal )?error\b.*)",
    re.MULTILINE,
)
_NEEDS_CUDA = re.compile(
    r"CUDA_HOME|detected CUDA version|nvcc'?:? (command )?not found|No such file[^\n]*nvcc"
    r"|nvcc: No such file|(cuda|cuda_runtime|cuda_runtime_api)\.h: No such file"
    r"|No CMAKE_CUDA_COMPILER|Could not find `?nvcc"
)
#: Troubles of the machine, and what to do about each.
_NOT_THE_PROJECTS = {
    r"Python\.h: No such file": "Install Python's headers, such as python3-dev.",
    r"Killed signal terminated|[Cc]annot allocate memory|out of memory|MemoryError": (
        "The compiler ran out of memory. Set MAX_JOBS=1 under `env`."
    ),
    r"No space left|Disk quota": remedy_for("No space left"),
    r"name resolution|not resolve host|Name or service not known|Network is unreachable"
    r"|urlopen error|ConnectionError|HTTP Error": (
        "The build tried to download something. In a container that takes `network: true`."
    ),
    r"unsupported (GNU|clang) version|(maximum|minimum) required version by CUDA"
    r"|need GCC \d+ or later": "Install a compiler of a suitable version, and set CC and CXX.",
    r"Unsupported gpu architecture|Unknown CUDA arch": (
        "This CUDA cannot compile for this GPU. Set TORCH_CUDA_ARCH_LIST under `env`."
    ),
    r"(No such file or directory: '|command ')(cmake|ninja|make|git|cargo|swig|gfortran)\b"
    r"|\b(cmake|ninja|make|git|cargo|swig|gfortran): (command )?not found|Ninja is required"
    r"|CMake must be installed|find Rust compiler": (
        "A program that the build calls is missing. Install it, or list it under `apt`."
    ),
}


def compiler_error(log: str) -> str:
    """Return the compiler's first error, or "" if it gave none."""
    found = _DIAGNOSTIC.search(log)
    return f"{found[1].rpartition('/')[2]}: {found[2]}" if found else ""


def needs_cuda(log: str) -> bool:
    """Return whether a build failed for want of a CUDA toolkit that suits its torch."""
    return bool(_NEEDS_CUDA.search(_cause(log)))


def failure_of(name: str, log: str, code: int) -> BuildError:
    """Return a CompileError if the project is at fault, and a BuildError if the machine is."""
    cause = _cause(log)
    message = f"{name} does not build: {one_line(cause, 400)}"
    if code == -9:
        return BuildError(f"the build of {name} was killed", "It may have run out of memory.", log)
    for sign, remedy in _NOT_THE_PROJECTS.items():
        # A setup.py may print such words and go on, so they count only where the build stopped.
        if re.search(sign, cause if compiler_error(log) else log):
            return BuildError(message, remedy, log)
    return CompileError(message, log=log)


def _cause(log: str) -> str:
    return compiler_error(log) or last_exception(log) or last_line(log) or "it gave no reason"
