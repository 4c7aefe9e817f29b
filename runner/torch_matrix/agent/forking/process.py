"""Makes a fork of the server start and exit as a new `python` process would."""

import atexit
import ctypes
import gc
import os
import random
import signal
import sys
import tempfile
import weakref
from contextlib import suppress
from typing import Any, Dict, List

from .. import probes
from . import script, source
from .preload import Preload
from .prelude import Prelude
from .trial import ForkTrial

_LIBC = ctypes.PyDLL(None)
_SERVERS_MODULES: Dict[str, Any] = {}


def try_to_run(
    arguments: List[str], preload: Preload, trial: ForkTrial, own_folders: List[str]
) -> None:
    """Run `SCRIPT ...` or `-m MODULE ...`, and exit. Return if that cannot be done in a fork."""
    is_plain = arguments[0] != "-m" and source.begins_with_torch(arguments[0], preload)
    if not is_plain and sys.version_info < (3, 8, 2):  # It does not audit what `os` does.
        return
    trial.begin()
    _stop_exit_here()
    _forget_the_server()
    prelude = Prelude(preload, trial, own_folders)
    if not is_plain:
        prelude.watch()
    probes.start()
    script.prepare(arguments)
    if is_plain:
        prelude.skip()
    code = script.execute(arguments)
    if not trial.is_kept:  # It never imported torch, so it must not have had torch's libraries.
        os._exit(1)

    # The first steps of Py_Finalize, which need all modules in place.
    modules: Any = sys.modules
    if "threading" in modules:
        with suppress(Exception):
            modules["threading"]._shutdown()
    atexit._run_exitfuncs()
    if code == script.INTERRUPTED:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        _LIBC["__cxa_atexit"](_LIBC["raise"], ctypes.c_void_p(int(signal.SIGINT)), None)
    _finalize(code & 0xFF)


def _finalize(code: int) -> None:
    """Python's own exit, without the teardown of the server's modules and of the interpreter.

    Those are most of the time that a small script takes to exit.
    """
    gc.collect()  # These finalizers may still import, and must find the modules that are loaded.
    vars(sys)["matrix_exit"] = _Exit(code if _flush() else 120)
    modules = sys.modules
    sys.setswitchinterval(60)  # No daemon thread may run, and import, from here on.
    for name, module in _SERVERS_MODULES.items():
        if modules.get(name) is module:
            del modules[name]
    ctypes.pythonapi.Py_Exit(code)


class _Exit:
    """Kept in `sys`, which is the last module that Python clears."""

    def __init__(self, code: int) -> None:
        self.code, self.collect, self.exit = code, gc.collect, _LIBC.exit

    def __del__(self) -> None:
        self.collect()
        self.exit(self.code)  # Not _exit: a crash in a C destructor must still show.


def _flush() -> bool:
    flushed = True
    for stream in (sys.stdout, sys.stderr):
        try:
            if stream is not None and not getattr(stream, "closed", False):
                stream.flush()
        except Exception:
            flushed = False
    return flushed


def prepare_server() -> None:
    """Once, before any fork: what torch set up at import is the server's, and no cell's to undo."""
    _SERVERS_MODULES.update(sys.modules)
    del _SERVERS_MODULES["sys"], _SERVERS_MODULES["builtins"]
    for finalizer in list(weakref.finalize._registry):  # type: ignore[attr-defined]
        finalizer.atexit = False
    if hasattr(gc, "freeze"):
        gc.freeze()  # Collections in a cell then leave torch's pages shared.


def _stop_exit_here() -> None:
    """C runs exit handlers last to first. This ends the process after the cell's own.

    The destructors that torch's libraries registered as they loaded take longer than a small cell.
    """
    if hasattr(_LIBC, "on_exit"):
        _LIBC.on_exit(_LIBC["_exit"], None)
        _LIBC["__cxa_atexit"](_LIBC.fflush, None, None)


def _forget_the_server() -> None:
    """Renews the state that a new process would have drawn, or worked out, for itself."""
    modules: Any = sys.modules
    random.seed()
    if "numpy.random" in modules:
        modules["numpy.random"].seed()
    generator = getattr(modules["torch"], "default_generator", None)
    if generator is not None:
        generator.manual_seed(int.from_bytes(os.urandom(7), "big"))
    tempfile.tempdir = None
    if "multiprocessing.process" in modules:
        process = modules["multiprocessing.process"]
        process.ORIGINAL_DIR = os.getcwd()
        process.current_process().authkey = os.urandom(32)
