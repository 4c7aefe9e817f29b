"""Starts the command line, and turns errors and signals into exit statuses."""

import gc
import os
import signal
import sys

from runner.errors import CancelledError, MatrixError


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
    interrupts = None
    try:
        interrupts = _InterruptHandler()
        from runner.cli.app import app

        app(prog_name="matrix")
    except SystemExit:
        if interrupts and not interrupts.seen:  # All is closed, so no finalizer has work left.
            gc.freeze()  # Python's last collections would take an eighth of a short run.
        raise
    except KeyboardInterrupt:
        sys.exit(CancelledError.exit_code)
    except MatrixError as error:
        print(f"matrix: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except OSError as error:
        print(f"matrix: {error}", file=sys.stderr)
        sys.exit(MatrixError.exit_code)
    except Exception:
        if interrupts and interrupts.seen:  # A library that is being imported may wrap it.
            sys.exit(CancelledError.exit_code)
        raise
