"""Stages an agent's files, and runs it as a process of this machine."""

import os
import shutil
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from torch_matrix.backends.cleanup import TempFolder
from torch_matrix.errors import MatrixError
from torch_matrix.util.files import copy_entry


def stage(files: Mapping[str, Path | bytes]) -> TempFolder:
    """Copy files into a new temporary folder."""
    root = TempFolder()
    try:
        for name, source in files.items():
            copy_entry(source, root.path / name)
    except OSError as error:
        root.remove()
        raise MatrixError(f"could not copy the cases to {root.path.parent}: {error}") from None
    return root


def merged(inherited: Mapping[str, str], changes: Mapping[str, str | None]) -> dict[str, str]:
    return {name: value for name, value in {**inherited, **changes}.items() if value is not None}


class ProcessChannel:
    """The `Channel` to an agent that is a process of this machine."""

    def __init__(
        self, command: Sequence[str], variables: Mapping[str, str], root: TempFolder
    ) -> None:
        self._root = root
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._closing = threading.Lock()
        try:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                cwd=root.path,
                env=variables,
                start_new_session=True,  # Ctrl-C is the runner's to handle.
            )
        except OSError as error:
            root.remove()
            raise MatrixError(f"cannot start {command[0]}: {error.strerror}") from None

    def send(self, data: bytes) -> None:
        assert self._process.stdin is not None
        with suppress(OSError, ValueError):  # `lines` ends, and that tells of the loss.
            self._process.stdin.write(data)
            self._process.stdin.flush()

    def lines(self) -> Iterator[bytes]:
        assert self._process.stdout is not None
        with self._process.stdout as stream:
            yield from stream

    def errors(self) -> str:
        size = os.fstat(self._errors.fileno()).st_size
        return os.pread(self._errors.fileno(), 16384, max(0, size - 16384)).decode(errors="replace")

    def fetch(self, folder: str, target: Path) -> None:
        source = self._root.path / folder
        if source.resolve() == source:  # In a container, a cell could have made it a link.
            shutil.move(source, target)

    def close(self) -> None:
        assert self._process.stdin is not None
        with self._closing:
            with suppress(OSError):
                self._process.stdin.close()
            try:
                self._process.wait(15)
            except subprocess.TimeoutExpired:
                os.killpg(self._process.pid, signal.SIGKILL)
                self._process.wait()
            self._root.remove()
