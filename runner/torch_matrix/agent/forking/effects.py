"""Tells which of Python's audit events a prelude may raise. Any that is not listed here may not.

https://docs.python.org/3/library/audit_events.html
"""

import os
import stat
import subprocess  # noqa: F401  Its compiled part must be here, to be watched.
from typing import Any, Sequence

from ..paths import BYTECODE, is_within
from .preload import is_standard

#: These read, or change nothing but Python's own objects.
HARMLESS = frozenset(
    """array.__new__ builtins.id code.__new__ compile exec function.__new__ gc.get_objects
    gc.get_referents gc.get_referrers glob.glob glob.glob/2 marshal.dumps marshal.load marshal.loads
    object.__delattr__ object.__getattr__ object.__setattr__ os.fwalk os.listdir os.scandir os.walk
    pathlib.Path.glob pathlib.Path.rglob pathlib.Path.walk pickle.find_class socket.gethostname
    sys._getframe sys._getframemodulename tempfile.mkdtemp tempfile.mkstemp time.sleep""".split()  # noqa: SIM905
)
#: Functions with an effect, for which Python raises no event.
UNAUDITED = (
    ("os", "mkfifo"),
    ("os", "mknod"),
    ("os", "nice"),
    ("os", "sched_setaffinity"),
    ("sys", "setdlopenflags"),
    ("_posixsubprocess", "fork_exec"),
    ("_posixshmem", "shm_open"),
    ("_posixshmem", "shm_unlink"),
)
#: Parts of Python with more such functions, or with libraries that torch may have another copy of.
_UNAUDITED_MODULES = ("_dbm", "_gdbm", "_posixshmem", "_tkinter")
#: Test runners and their probe set these. torch reads none as it starts.
_RUNNERS_VARIABLES = (b"PYTEST_VERSION", b"PYTEST_CURRENT_TEST", b"MATRIX_IN_TESTS")
_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC


def is_harmless(event: str, arguments: Sequence[Any], own: Sequence[str]) -> bool:
    """Whether an event leaves no trace outside the `own` paths, and cannot matter to torch."""
    if event == "import":  # Only a compiled module comes with its file.
        name, file = arguments[:2]
        return file is None or (is_standard(file) and name not in _UNAUDITED_MODULES)
    if event == "open":
        path, _, flags = arguments
        return _is_disposable(path, own) if flags & _WRITES else not _is_pipe(path)
    if event == "os.mkdir":
        return os.path.isdir(arguments[0]) or _is_disposable(arguments[0], own)
    if event in ("os.remove", "os.rmdir"):
        return _is_disposable(arguments[0], own)
    if event == "os.rename":
        return all(_is_disposable(path, own) for path in arguments[:2])
    if event in ("os.putenv", "os.unsetenv"):
        name, value = arguments[0], arguments[1] if event == "os.putenv" else None
        return name in _RUNNERS_VARIABLES or os.environb.get(name) == value
    return event in HARMLESS


def describe(event: str, arguments: Sequence[Any]) -> str:
    """Say what an event was, with no argument that could be a secret."""
    if event in ("os.putenv", "os.unsetenv"):
        return f"it changed {os.fsdecode(arguments[0])} before it imported torch"
    if event == "import":
        return f"it loaded the compiled {arguments[0]} before torch"
    if event == "open":
        what = "a pipe, as to another program," if _is_pipe(arguments[0]) else _real(arguments[0])
        return f"it opened {what} before it imported torch"
    return f"it called {event} before it imported torch"


def _real(path: Any) -> str:
    return os.path.realpath(f"/proc/self/fd/{path}" if isinstance(path, int) else os.fsdecode(path))


def _is_disposable(path: Any, own: Sequence[str]) -> bool:
    real = _real(path)
    folder, name = os.path.split(real)
    is_bytecode = name == BYTECODE or (os.path.basename(folder) == BYTECODE and ".pyc" in name)
    return is_bytecode or real == os.devnull or any(is_within(real, top) for top in own)


def _is_pipe(path: Any) -> bool:
    """What is read from a pipe is gone."""
    try:
        return stat.S_ISFIFO(os.stat(path).st_mode)
    except OSError:
        return False
