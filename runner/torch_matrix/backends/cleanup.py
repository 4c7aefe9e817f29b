"""Cleans up after a runner that had no chance to, as after `kill -9`."""

import os
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path


class CleanupProcess:
    """Runs `command` if this process dies before `cancel`. It is a shell that waits on a pipe."""

    def __init__(self, *command: str | Path, folder: Path | str = "/") -> None:
        self._shell = subprocess.Popen(
            ["/bin/sh", "-c", 'read -r line; exec "$@"', "matrix-cleanup", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd=folder,
            start_new_session=True,  # What ends the runner's whole group must spare it.
        )

    @property
    def descriptor(self) -> int:
        """Our end of the pipe. The command also waits for any child that inherits it."""
        assert self._shell.stdin is not None
        return self._shell.stdin.fileno()

    def cancel(self) -> None:
        """End the shell without running the command. Safe to call twice."""
        assert self._shell.stdin is not None
        self._shell.kill()
        self._shell.wait()
        self._shell.stdin.close()


class TempFolder:
    """Makes a private temporary folder that never outlives this process."""

    def __init__(self) -> None:
        self.path = Path(tempfile.gettempdir()).resolve() / f"matrix-{secrets.token_hex(6)}"
        self._cleanup = CleanupProcess(
            shutil.which("rm", path=os.defpath) or "rm", "-rf", self.path
        )
        try:
            self.path.mkdir(0o700)
        except OSError:
            self._cleanup.cancel()
            raise

    def run(self, command: Sequence[str | Path]) -> subprocess.CompletedProcess[bytes]:
        """Run a short command that writes here. If we die, the folder is removed after it ends."""
        return subprocess.run(command, capture_output=True, pass_fds=[self._cleanup.descriptor])

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        self._cleanup.cancel()
