"""Reads the log of a failed build: what the error was, and whether it is the project's."""

import re

from packaging.requirements import Requirement

from torch_matrix.analysis.error_text import reason_in
from torch_matrix.errors import BuildError, CompileError
from torch_matrix.install.target import Facts
from torch_matrix.util.text import one_line
from torch_matrix.util.versions import numbers, package_name

#: As gcc, clang and nvcc print an error in a source file.
_DIAGNOSTIC = re.compile(
    r"^[ \t]*(?:\S*-packages/)?(?P<file>\S+?)(?::(?P<line>\d+)(?::\d+)?|\((?P<cu_line>\d+)\)): "
    r"(?P<error>(?:fatal )?error\b.*)",
    re.MULTILINE,
)
_NEEDS_CUDA = re.compile(
    r"CUDA_HOME|detected CUDA version|nvcc'?:? (command )?not found|No such file[^\n]*nvcc"
    r"|nvcc: No such file|(cuda|cuda_runtime|cuda_runtime_api)\.h: No such file"
    r"|No CMAKE_CUDA_COMPILER|Could not find `?nvcc"
)
#: Follows the project's name in the message of a failed build.
DOES_NOT_BUILD = " does not build: "
_WITH_PKG_RESOURCES = "setuptools<81"
_AFTER_OLD_TORCH = "setuptools>=70"


def compiler_error(log: str) -> str:
    """Return the compiler's first error, or "" if it gave none."""
    found = _DIAGNOSTIC.search(log)
    return f"{found['file'].rpartition('/')[2]}: {found['error']}" if found else ""


def compiler_place(log: str) -> tuple[str, int]:
    """Return the file, from the project's folder, and the line of that error; else "" and 0."""
    found = _DIAGNOSTIC.search(log)
    return (found["file"], int(found["line"] or found["cu_line"])) if found else ("", 0)


def needs_cuda(log: str) -> bool:
    """Return whether a build failed for want of a CUDA toolkit that suits its torch."""
    return bool(_NEEDS_CUDA.search(_cause(log)))


def older_tools(log: str, requires: list[str]) -> list[str]:
    """Return what to add to the tools of a build that failed for a module they no longer have."""
    lacks_module = "No module named 'pkg_resources'" in log
    return [_WITH_PKG_RESOURCES] if lacks_module and _WITH_PKG_RESOURCES not in requires else []


def newer_tools(log: str, requires: list[str], facts: Facts) -> list[str]:
    """Return what to add to the tools of a build that failed on the old setuptools of an old torch.

    pip would have built with the newest, which alone reads `license = "MIT"`, for one.
    """
    have = facts.packages.get("setuptools")
    is_old = have and numbers(have.version) < (70,) and numbers(facts.python) >= (3, 8)
    asked = [Requirement(text) for text in requires if package_name(text) == "setuptools"]
    is_open = asked and all("9999" in need.specifier for need in asked)
    is_the_projects = compiler_error(log) or "/torch/" in log  # torch's helpers need the old one.
    may_help = is_old and is_open and not is_the_projects
    return [_AFTER_OLD_TORCH] if may_help and _AFTER_OLD_TORCH not in requires else []


def failure_of(name: str, log: str, code: int) -> BuildError:
    """Return a CompileError if the project is at fault, and a BuildError if the machine is."""
    cause = _cause(log)
    message = f"{name}{DOES_NOT_BUILD}{one_line(cause, 400)}"
    if code == -9:
        return BuildError(f"the build of {name} was killed", "It may have run out of memory.", log)
    from torch_matrix.diagnosis.signatures import remedy_for_build  # Slow to import.

    # A setup.py may print such words and go on, so they count only where the build stopped.
    if remedy := remedy_for_build(cause if compiler_error(log) else log):
        return BuildError(message, remedy, log)
    return CompileError(message, log=log)


def _cause(log: str) -> str:
    return compiler_error(log) or reason_in(log)
