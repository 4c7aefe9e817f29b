"""Reports the error that ends a process, and what the process had loaded by then."""

import atexit
import os
import sys

from . import events, gpu, loaded, losses

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Dict, List, Tuple

#: The functions at which a traceback starts if nothing caught its exception.
_OUTERMOST = ("<module>", "_run_module_as_main")
_OF_A_WORKER = "\nOriginal Traceback (most recent call last):"
_path_at_start: "List[str]" = []
#: What else must report before the process is gone: at its exit, or at the step limit.
before_end: "List[Callable[[], None]]" = []


def watch() -> None:
    _path_at_start[:] = sys.path
    atexit.register(_at_exit)  # First in, so it runs last.
    plain_exit = sys.exit

    def exit(*status: "Any") -> "Any":
        _exit_called(*status[:1])
        plain_exit(*status)

    exit.__module__, exit.__qualname__, exit.__doc__ = "sys", "exit", plain_exit.__doc__
    sys.exit = exit


def _exit_called(status: "Any" = None) -> None:
    """Report the text, or the exception that the process gives up on. Python keeps neither."""
    if isinstance(status, str):
        events.send(events.ExitCalled(status[:200_000]))
    error = sys.exc_info()[1]
    if isinstance(error, Exception) and isinstance(status, (int, str)) and status != 0:
        _report(error, ends_process=True)


def _at_exit() -> None:
    error = getattr(sys, "last_value", None)
    # Python dies of SIGINT after a KeyboardInterrupt, unless an import at exit evaluates a string.
    if isinstance(error, BaseException) and not isinstance(error, KeyboardInterrupt):
        top = error.__traceback__
        _report(error, ends_process=top is None or top.tb_frame.f_code.co_name in _OUTERMOST)
    report_end()


def report_end() -> None:
    """Report all that is known of a process that will do no more work."""
    while before_end:
        before_end.pop()()
    libraries = loaded.mapped_code(os.getpid())
    losses.finish()
    gpu.finish(libraries)
    tf32 = loaded.tf32_flags(sys.modules.get("torch"))
    events.send(events.Ended(libraries, tf32, _tests_in(sys.modules.get("__main__"))))


def _report(error: BaseException, ends_process: bool) -> None:
    # Without the script's folder, where a file may be named like a standard module.
    path, sys.path = sys.path, list(_path_at_start)
    try:
        import traceback

        lines = traceback.format_tb(error.__traceback__, limit=-1)
        lines += traceback.format_exception_only(type(error), error)
    except Exception:
        return
    finally:
        sys.path = path
    text = "Traceback (most recent call last):\n" + "".join(lines)[-200_000:]
    events.send(events.Raised(text, location_of(error), gpu.is_refusal(error), ends_process))


def location_of(error: BaseException) -> str:
    """Return the innermost line of the user's code on the way to an exception."""
    places: List[Tuple[str, int]] = []
    entry = error.__traceback__
    while entry is not None:
        places.append((entry.tb_frame.f_code.co_filename, entry.tb_lineno))
        entry = entry.tb_next
    if isinstance(error, SyntaxError) and error.filename and error.lineno:
        places.append((str(error.filename), error.lineno))
    return events.users_line(reversed(places + _places_in_worker(error)))


def _places_in_worker(error: BaseException) -> "List[Tuple[str, int]]":
    """Read the traceback that a DataLoader or a pool of processes hands on as text."""
    if type(error.__cause__).__name__.endswith("RemoteTraceback"):
        text = str(error.__cause__)
    else:
        first = error.args[0] if error.args else ""
        text = first.partition(_OF_A_WORKER)[2] if isinstance(first, str) else ""
    places = []
    for line in text.rpartition("Traceback (most recent call last):")[2].splitlines():
        file, _, rest = line.partition('", line ')
        number = rest.partition(",")[0]
        if file.startswith('  File "') and number.isdecimal():
            places.append((file[len('  File "') :], int(number)))
    return places


def _tests_in(main: "Any") -> "Dict[str, bool]":
    """Return the names that pytest would collect, and for each whether it is surely a test."""
    tests = {}
    for name, value in list(getattr(main, "__dict__", {}).items()):
        if type(value) is type(_tests_in) and name.startswith("test"):
            code = value.__code__
            takes_nothing = code.co_argcount == len(value.__defaults__ or ())
            tests[name] = name != "test" and takes_nothing and value.__module__ == "__main__"
        elif issubclass(type(value), type):
            is_unittest = any(base.__name__ == "TestCase" for base in value.__mro__[1:])
            methods = [word for base in value.__mro__ for word in vars(base)]
            if (is_unittest or name.startswith("Test")) and any(m[:4] == "test" for m in methods):
                tests[name] = is_unittest and value.__module__ == "__main__"
    return tests
