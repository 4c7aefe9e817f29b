"""Cleans up after a runner that had no chance to, as after `kill -9`."""

import fcntl
import os
import secrets
import shutil
import socket
import subprocess
import tempfile
import zlib
from collections.abc import Sequence
from contextlib import ExitStack, suppress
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
    """Makes a private temporary folder, which is removed even if this process is killed.

    A `CleanupProcess` does that at once. If that is killed too, the next run removes the folder,
    which it knows to be abandoned since nobody holds a lock on it.
    """

    def __init__(self, parent: Path | None = None) -> None:
        parent = (parent or Path(tempfile.gettempdir())).resolve()
        # On a shared disk, the locks of other machines cannot be seen.
        prefix = f"matrix-{zlib.crc32(os.fsencode(socket.gethostname())):08x}-"
        for folder in parent.glob(f"{prefix}*"):
            _remove_if_abandoned(folder)
        name = secrets.token_hex(5)
        self.path, unlocked = parent / f"{prefix}{name}", parent / f"matrix-{name}"
        with ExitStack() as undo:
            remover = shutil.which("rm", path=os.defpath) or "rm"
            self._cleanup = CleanupProcess(remover, "-rf", unlocked, self.path)
            undo.callback(self._cleanup.cancel)
            unlocked.mkdir(0o700)
            lock = os.open(unlocked, os.O_RDONLY)
            undo.callback(os.close, lock)
            with suppress(OSError):  # A disk that has no locks gives none to the next run either.
                fcntl.flock(lock, fcntl.LOCK_SH)
            unlocked.rename(self.path)
            self._undo = undo.pop_all()

    def run(self, command: Sequence[str | Path]) -> subprocess.CompletedProcess[bytes]:
        """Run a short command that writes here. If we die, the folder is removed after it ends."""
        return subprocess.run(command, capture_output=True, pass_fds=[self._cleanup.descriptor])

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
        self._undo.close()


def _remove_if_abandoned(folder: Path) -> None:
    with suppress(OSError), ExitStack() as stack:
        lock = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        stack.callback(os.close, lock)
        if os.fstat(lock).st_uid == os.getuid():
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(folder, ignore_errors=True)
