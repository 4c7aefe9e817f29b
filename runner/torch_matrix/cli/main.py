"""Starts the command line, and turns errors and signals into exit statuses."""

import gc
import os
import signal
import sys
import threading
from contextlib import suppress

from torch_matrix.errors import CancelledError, MatrixError


class _Interrupt(KeyboardInterrupt):
    """Replaces KeyboardInterrupt, which kills `python -m` once it has left an `exec`."""


class _InterruptHandler:
    """Makes SIGTERM and a closed terminal interrupt a command as Ctrl-C does."""

    def __init__(self) -> None:
        self.seen = False
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            under_nohup = number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN
            if not under_nohup:
                signal.signal(number, self._raise)
        sys.unraisablehook = self._raise_later

    def _raise(self, *_: object) -> None:
        self.seen = True
        raise _Interrupt

    def _raise_later(self, lost: "sys.UnraisableHookArgs") -> None:
        """Raise again an interrupt that Python dropped in a finalizer, as during an import."""
        if lost.exc_type is _Interrupt:
            signal.signal(signal.SIGALRM, self._raise)
            signal.setitimer(signal.ITIMER_REAL, 0.01)
        else:
            sys.__unraisablehook__(lost)


def main() -> None:
    gc.set_threshold(100_000)  # Nearly all that a command makes lives to its end.
    if sys.platform == "win32":
        print("matrix: on Windows, install and run matrix inside WSL2", file=sys.stderr)
        sys.exit(MatrixError.exit_code)
    interrupts = None
    threading.excepthook = lambda failure: _report_fault(failure.exc_value)
    try:
        interrupts = _InterruptHandler()
        from torch_matrix.cli.app import app

        app(prog_name="matrix")
    except SystemExit as leaving:
        # typer gives status 1 for these, and here that means that a cell failed.
        if isinstance(leaving.__context__, BrokenPipeError):
            sys.exit(141)
        if isinstance(cause := getattr(leaving.__context__, "__cause__", None), EOFError):
            _report_fault(cause)
            sys.exit(MatrixError.exit_code)
        if interrupts and not interrupts.seen:  # All is closed, so no finalizer has work left.
            gc.freeze()  # Python's last collections would take an eighth of a short run.
        raise
    except KeyboardInterrupt:
        sys.exit(CancelledError.exit_code)
    except MatrixError as error:
        print(f"matrix: {_public(str(error))}", file=sys.stderr)
        sys.exit(error.exit_code)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except OSError as error:
        print(f"matrix: {_public(str(error))}", file=sys.stderr)
        sys.exit(MatrixError.exit_code)
    except Exception as error:
        if interrupts and interrupts.seen:  # A library that is being imported may wrap it.
            sys.exit(CancelledError.exit_code)
        _report_fault(error)
        sys.exit(MatrixError.exit_code)


def _public(message: str) -> str:
    from torch_matrix.util.redact import public_text

    return public_text(message, sys.argv)


def _report_fault(error: BaseException | None) -> None:
    """Say in two lines that matrix itself failed, and keep the traceback for a bug report."""
    import tempfile
    import traceback

    from torch_matrix.util.text import one_line

    what = one_line(_public(f"{type(error).__name__}: {error}"))
    print(f"matrix: internal error: {what}", file=sys.stderr)
    with suppress(OSError):
        descriptor, path = tempfile.mkstemp(prefix="matrix-error-", suffix=".txt")
        with open(descriptor, "w", encoding="utf-8", errors="replace") as file:
            file.write(_public("".join(traceback.format_exception(error))))
        print(f"This says nothing about your case. Please report it, with {path}", file=sys.stderr)
