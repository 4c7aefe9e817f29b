"""Runs the programs that builds use, so that none outlives the runner or a cancelled run."""

import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from torch_matrix.errors import BuildError
from torch_matrix.util.build_logs import build_failure
from torch_matrix.util.cancel import Cancel

#: Takes a few words on what a build is doing now.
Report = Callable[[str], None]
_PR_SET_PDEATHSIG = 1


def dying_with_parent() -> Callable[[], object] | None:
    """Return a `preexec_fn` that kills the child when the thread that started it ends."""
    if sys.platform != "linux":
        return None
    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)


def run_program(
    command: Sequence[str | Path],
    failure: str,
    cancel: Cancel,
    variables: Mapping[str, str] | None = None,
    stdin: str = "",
    one_stream: bool = False,
) -> str:
    """Run a program and return its output, or raise a BuildError that starts with `failure`.

    With `one_stream`, its errors are a part of its output.
    """
    cancel.check()
    try:
        process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT if one_stream else subprocess.PIPE,
            env=variables,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
            preexec_fn=dying_with_parent(),
        )
    except OSError as error:
        raise BuildError(f"{failure}: cannot start {command[0]}: {error.strerror}") from None
    with process, cancel.calling(lambda: os.killpg(process.pid, signal.SIGKILL)):
        try:
            output, errors = process.communicate(stdin)
        except BaseException:  # In its own session, it does not get the user's Ctrl-C.
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
    cancel.check()
    if process.returncode:
        raise build_failure(failure, errors or output or f"exit status {process.returncode}")
    return output
