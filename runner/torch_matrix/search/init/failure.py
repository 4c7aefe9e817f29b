"""Reads how a try ended: what it missed, where, and how far it had come."""

import re
from dataclasses import dataclass
from functools import cached_property

from torch_matrix.analysis.error_text import ends_with_traceback, last_exception
from torch_matrix.model.result import HINT, Result, failed_tests
from torch_matrix.util.text import without_escapes

_LOG_TAIL = 40_000
_TRACEBACK = "Traceback (most recent call last):"
_FRAME = re.compile(r'File "([^"\n]+)", line (\d+)[^\n]*\n(?:(?:\[\w+\]: ?)?    ([^\n]*))?')
_INSTALLED = re.compile(r"(?:site|dist)-packages/(\w+)")
_NO_MODULE = re.compile(r"No module named '?([\w.]+)")
_NO_NAME = (
    re.compile(r"module '(?P<module>[\w.]+)' has no attribute '(?P<name>\w+)'"),
    re.compile(r"cannot import name '(?P<name>\w+)' from '(?P<module>[\w.]+)'"),
    # Python 3.6 does not name the module, which the line above it does.
    re.compile(r"from (?P<module>\w[\w.]*) import .*\n.*cannot import name '(?P<name>\w+)'"),
    re.compile(r"No module named '(?P<module>[\w.]+)\.(?P<name>\w+)'"),
)


@dataclass(frozen=True)
class Frame:
    file: str
    line: int
    source: str

    @property
    def module(self) -> str:
        """Return the installed top-level module that it lies in, or ""."""
        found = _INSTALLED.search(self.file)
        return found[1] if found else ""

    @property
    def is_users(self) -> bool:
        return not self.module and not re.search(r"^<|/lib/python3|matrix_agent|/agent/", self.file)


@dataclass(frozen=True)
class Failure:
    """The error that ended a command."""

    error: str
    log: str = ""
    #: The innermost line of the user's own code, as `train.py:7`.
    location: str = ""
    #: The errors of its other failing tests.
    others: tuple[str, ...] = ()

    @cached_property
    def traceback(self) -> str:
        """Return the log up to the error, from its traceback on. A launcher's own may follow."""
        line = self.error.partition("\n")[0][-80:]
        end = self.log.rfind(line) + len(line) if line and line in self.log else len(self.log)
        return self.log[max(self.log.rfind(_TRACEBACK, 0, end), 0) : end]

    @cached_property
    def frames(self) -> list[Frame]:
        """Return the frames of the error, the outermost first."""
        return [Frame(file, int(n), code) for file, n, code in _FRAME.findall(self.traceback)]

    @property
    def text(self) -> str:
        """Return the error, after the line that raised it."""
        return "\n".join([*(frame.source for frame in self.frames[-1:]), self.error])

    @property
    def is_in_import(self) -> bool:
        starts = (frame.source.startswith(("import ", "from ")) for frame in self.frames)
        return any(starts) or bool(re.search(r"(Import|ModuleNotFound|Syntax)Error", self.error))

    @property
    def position(self) -> tuple[bool, list[int]]:
        """Return a key that grows as the command gets further."""
        return not self.is_in_import, [frame.line for frame in self.frames if frame.is_users]

    @property
    def libraries(self) -> list[str]:
        """Return the installed modules on the way to the error, the innermost first."""
        return list(dict.fromkeys(frame.module for frame in self.frames[::-1] if frame.module))

    @property
    def missing_modules(self) -> list[str]:
        """Return the modules that were not found. Code may catch that, and raise or exit."""
        found = _NO_MODULE.findall("\n".join([self.error, *self.others]))
        if not found and (not self.frames or "ImportError" in self.error):
            found = _NO_MODULE.findall(self.log[-4000:])[-1:]
        return list(dict.fromkeys(found))

    @property
    def missing_name(self) -> str:
        """Return a dotted name that an existing module lacks, or ""."""
        text = "" if "partially initialized" in self.error else self.text
        found = next(filter(None, (pattern.search(text) for pattern in _NO_NAME)), None)
        return f"{found['module']}.{found['name']}" if found else ""


def failure_of(result: Result) -> Failure | None:
    """Return the error of a run, or None if it had none."""
    log = without_escapes(result.read_log()[-_LOG_TAIL:])
    if result.status != "pass":
        error = result.message.partition(f"\n{HINT}")[0]
        others = tuple(test["message"] for test in failed_tests(result.tests))
        return Failure(error, log, result.location, others)
    # A shell script goes on after its training has failed, and exits with 0.
    is_shell = not result.tests and not result.training
    return Failure(last_exception(log), log) if is_shell and ends_with_traceback(log) else None
