"""Runs the programs that builds use, so that none outlives the runner or a cancelled run."""

import ctypes
import os
import re
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from runner.errors import BuildError
from runner.util.cancel import Cancel
from runner.util.escapes import without_escapes
from runner.util.redact import Redactor

#: Takes a few words on what a build is doing now.
Report = Callable[[str], None]
_PR_SET_PDEATHSIG = 1


def dying_with_parent() -> Callable[[], object] | None:
    """A `preexec_fn`. Linux ties it to the starting thread, so that thread must wait for it."""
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
) -> str:
    """Gives standard output. `failure` opens the message of the BuildError."""
    cancel.check()
    try:
        process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=variables,
            encoding="utf-8",
            errors="replace",
            start_new_session=True,
            preexec_fn=dying_with_parent(),
        )
    except OSError as error:
        raise BuildError(f"{failure}: cannot start {command[0]}: {error.strerror}") from None
    with process, cancel.calling(lambda: os.killpg(process.pid, signal.SIGKILL)):
        output, errors = process.communicate(stdin)
    cancel.check()
    if process.returncode:
        raise build_failure(failure, errors or output or f"exit status {process.returncode}")
    return output


def build_failure(failure: str, log: str) -> BuildError:
    """Picks the cause out of a tool's output, and the setting that may mend it."""
    log = Redactor()(without_escapes(log))
    lines = [line.strip(" \t│├╰─▶×") for line in log.splitlines() if line.strip()]  # noqa: RUF001
    starts = [
        index
        for index, line in enumerate(lines)
        if re.match(r"error\b|critical\b|No solution|Failed to|\w+Error\b", line)
    ]
    start = starts[-1 if "Traceback" in log else 0] if starts else max(len(lines) - 2, 0)
    cause = " ".join(lines[start : start + 6])[:600]
    return BuildError(f"{failure}: {cause}", remedy_for(log), log[-200_000:])


def remedy_for(text: str) -> str:
    remedies = {
        r"No space left|Disk quota|Failed writing|writing output": (
            "The disk is full. Free some space; `matrix clean` helps."
        ),
        r"(?i)certificate|UnknownIssuer": "Point SSL_CERT_FILE at your network's CA bundle.",
        r"\b40[13]\b|Unauthorized": "Check the credentials in PIP_INDEX_URL, or in ~/.netrc.",
        r"(?i)dns error|resolve host|name resolution|NameResolution|Connect|timed out|timeout": (
            "Check the network. The settings are HTTPS_PROXY, PIP_INDEX_URL, MATRIX_TORCH_INDEX, "
            "MATRIX_CONDA_MIRROR and, for images, MATRIX_BUILD_NETWORK=host."
        ),
        r"executable stack": "This glibc refuses old torch builds. Use the docker backend.",
        r"matching platform tag": "Most old builds of torch exist only for Linux on x86-64.",
    }
    return next((remedy for sign, remedy in remedies.items() if re.search(sign, text)), "")
