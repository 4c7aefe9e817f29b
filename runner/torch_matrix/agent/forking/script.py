"""Runs `SCRIPT ...` or `-m MODULE ...` in this interpreter, as the `python` command would."""

import builtins
import os
import runpy
import sys
import types
from contextlib import suppress
from importlib.machinery import BuiltinImporter, SourceFileLoader
from typing import List, Optional

#: The status of a script that ended with KeyboardInterrupt: Python then dies of SIGINT.
INTERRUPTED = -2


def prepare(arguments: List[str]) -> None:
    """Set `sys.argv` and `sys.path`, and make a new `__main__`."""
    main = types.ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    if sys.version_info < (3, 14):
        main.__annotations__ = {}
    if arguments[0] == "-m":
        vars(main)["__loader__"] = BuiltinImporter
        sys.argv[:], folder = ["-m", *arguments[2:]], os.getcwd()
    else:
        script = arguments[0]
        if sys.version_info >= (3, 9):
            script = os.path.join(os.getcwd(), script)
        loader = SourceFileLoader("__main__", script)
        vars(main).update(__file__=script, __cached__=None, __loader__=loader)
        sys.argv[:], folder = arguments, os.path.dirname(os.path.realpath(script))
    sys.modules["__main__"] = main
    if "__mp_main__" in sys.modules:
        sys.modules["__mp_main__"] = main
    if hasattr(sys, "orig_argv"):
        sys.orig_argv = [sys.executable, *arguments]
    if not getattr(sys.flags, "safe_path", False):
        sys.path.insert(0, folder)


def execute(arguments: List[str]) -> int:
    """Run what was prepared, and return its exit status."""
    namespace = vars(sys.modules["__main__"])
    ending: Optional[BaseException] = None
    try:
        if arguments[0] == "-m":
            vars(runpy)["_run_module_as_main"](arguments[1])  # What `python -m` calls.
        else:
            with open(namespace["__file__"], "rb") as stream:
                source = stream.read()
            exec(compile(source, namespace["__file__"], "exec", dont_inherit=True), namespace)
    except BaseException as error:
        ending = error.with_traceback(error.__traceback__ and error.__traceback__.tb_next)
        if not isinstance(ending, SystemExit):
            sys.last_value = ending  # As Python does. The probes read it at exit.
    try:
        return _exit_status(ending)
    finally:
        del ending  # Its frames would keep the script's objects from their finalizers.


def _exit_status(ending: Optional[BaseException]) -> int:
    """Print what Python prints of such an ending, and return the status that it gives."""
    if ending is None:
        return 0
    if isinstance(ending, SystemExit):
        if ending.code is None or isinstance(ending.code, int):
            return int(ending.code or 0) & 0xFF
        with suppress(Exception):
            print(ending.code, file=sys.stderr)
        return 1
    try:
        sys.excepthook(type(ending), ending, ending.__traceback__)
    except SystemExit as request:
        return _exit_status(request)
    except BaseException:
        sys.__excepthook__(type(ending), ending, ending.__traceback__)
    if isinstance(ending, KeyboardInterrupt) and sys.version_info >= (3, 8):
        return INTERRUPTED
    return 1
