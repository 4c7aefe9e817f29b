"""Programs that matrix runs for a build."""

import signal
import time

import psutil
import pytest

from tests.support.project import wait_until
from torch_matrix.util.cancel import Cancel
from torch_matrix.util.programs import run_program


def test_an_interrupt_ends_a_program_and_its_children(tmp_path):
    script = f"sleep 60 & echo $! > {tmp_path}/pid; sleep 0.2; kill -USR1 $PPID; wait"
    before, began = signal.signal(signal.SIGUSR1, signal.default_int_handler), time.monotonic()
    try:
        with pytest.raises(KeyboardInterrupt):
            run_program(["sh", "-c", script], "failed", Cancel())
    finally:
        signal.signal(signal.SIGUSR1, before)
    wait_until(lambda: _has_ended(int((tmp_path / "pid").read_text())))
    assert time.monotonic() - began < 30


def _has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
