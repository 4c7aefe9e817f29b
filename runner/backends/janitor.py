"""Cleans up after a runner that had no chance to, as after `kill -9`."""

import os
import secrets
import shutil
import subprocess
import tempfile
from pathlib import Path


class Janitor:
    """A shell that waits on a pipe, and runs `command` if this process dies before `dismiss`."""

    def __init__(self, *command: str | Path, folder: Path | str = "/") -> None:
        self._shell = subprocess.Popen(
            ["/bin/sh", "-c", 'read -r line; exec "$@"', "matrix-janitor", *command],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd=folder,
            start_new_session=True,  # What ends the runner's whole group must spare it.
        )

    def dismiss(self) -> None:
        """May be called again."""
        assert self._shell.stdin is not None
        self._shell.kill()
        self._shell.wait()
        self._shell.stdin.close()


class Scratch:
    """A private temporary folder that never outlives this process."""

    def __init__(self) -> None:
        self.path = Path(tempfile.gettempdir()).resolve() / f"matrix-{secrets.token_hex(6)}"
        self._janitor = Janitor(shutil.which("rm", path=os.defpath) or "rm", "-rf", self.path)
        try:
            self.path.mkdir(0o700)
        except OSError:
            self._janitor.dismiss()
            raise

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        self._janitor.dismiss()
