"""Lets the processes of a cell ask the runner questions, one at a time, through the server.

Texts travel in files and pipes only signal, so no end can block the server.
"""

import os
import threading
from contextlib import suppress
from typing import List, Optional

#: Names the folder of a traced cell's channel.
VARIABLE = "MATRIX_TRACE"
JOB = "job.json"
_ASKED = "asked"


class Questions:
    """The server's end."""

    def __init__(self, folder: str, job: str) -> None:
        self.folder = folder
        os.mkdir(folder)
        with open(os.path.join(folder, JOB), "w") as stream:
            stream.write(job)
        os.mkfifo(os.path.join(folder, _ASKED))
        self.descriptor = os.open(os.path.join(folder, _ASKED), os.O_RDWR | os.O_NONBLOCK)
        self._waiting: List[str] = []
        #: Whose question the runner has now; "" if it has none.
        self.asker = ""

    def take(self) -> Optional[str]:
        """Return the next question, unless there is none or the last is still open."""
        with suppress(BlockingIOError):
            self._waiting += os.read(self.descriptor, 1 << 16).decode().split()
        if self.asker or not self._waiting:
            return None
        self.asker = os.path.join(self.folder, os.path.basename(self._waiting.pop(0)))
        with suppress(OSError, ValueError), open(self.asker) as stream:
            return stream.read()
        return "{}"

    def answer(self, text: str) -> None:
        asker, self.asker = self.asker, ""
        with suppress(OSError):  # The process may have died since it asked.
            with open(asker, "w") as stream:
                stream.write(text)
            signal = os.open(asker + ".answered", os.O_WRONLY | os.O_NONBLOCK)
            os.write(signal, b".")
            os.close(signal)

    def close(self) -> None:
        os.close(self.descriptor)


def ask(folder: str, question: str) -> str:
    """Send a question from any thread of any of the cell's processes, and wait for its answer."""
    name = f"{os.getpid()}-{threading.get_ident()}"
    path = os.path.join(folder, name)
    with open(path, "w") as stream:
        stream.write(question)
    with suppress(FileExistsError):
        os.mkfifo(path + ".answered")
    with open(path + ".answered", "r+b", buffering=0) as answered:
        with open(os.path.join(folder, _ASKED), "wb", buffering=0) as asked:
            asked.write(name.encode() + b"\n")
        answered.read(1)
    with open(path) as stream:
        return stream.read()
