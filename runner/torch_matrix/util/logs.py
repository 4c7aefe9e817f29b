"""Logs external commands, engine calls and downloads, which `--verbose` shows."""

import logging
import os
import shlex
import sys
from functools import cache
from typing import Any

from torch_matrix.util.redact import public_text

logger = logging.getLogger("torch_matrix")


@cache
def log_to_stderr() -> None:
    """Show the log, as `--verbose` does."""
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s.%(msecs)03d %(message)s", "%H:%M:%S"))
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    log_commands()


def log_commands() -> None:
    """Start to log each command that this process runs, if anything would show it."""
    if logger.isEnabledFor(logging.DEBUG):
        _add_hook()


@cache
def _add_hook() -> None:
    # An audit hook also sees what libraries run, such as submitit's `sbatch`.
    sys.addaudithook(_on_event)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "subprocess.Popen" and logger.isEnabledFor(logging.DEBUG):
        words = [os.fsdecode(word) for word in arguments[1]]
        logger.debug("$ %s", public_text(shlex.join(words), words))
