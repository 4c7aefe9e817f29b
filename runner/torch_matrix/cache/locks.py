"""Shared and exclusive locks on any number of names, which the kernel frees with their process.

A name stands for one byte of an empty file, so a lock takes no room on a full disk, and hundreds
take one descriptor. POSIX gives such locks to a process and not to a thread, and drops them all
when any descriptor of the file closes. So a process opens the file once, and counts its users.
"""

import fcntl
import hashlib
import os
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

#: For `exclusive`: every name at once.
EVERYTHING = ""

_opening = threading.Lock()
#: By device and inode.
_open_files: dict[tuple[int, int], "LockFile"] = {}


class LockFile:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._users: Counter[str] = Counter()
        self._mutex = threading.RLock()

    def share(self, name: str) -> None:
        """Take a shared lock. This waits while someone has the exclusive one."""
        with self._mutex:
            if not self._users[name]:
                self._lock(fcntl.LOCK_SH, name)
            self._users[name] += 1

    def release(self, name: str) -> None:
        with self._mutex:
            self._users[name] -= 1
            if not self._users[name]:
                del self._users[name]
                self._lock(fcntl.LOCK_UN, name)

    @contextmanager
    def exclusive(self, name: str) -> Iterator[bool]:
        """Yield whether nobody shares a name. If so, nobody can until the block ends."""
        with self._mutex:
            is_free = not (self._users if name == EVERYTHING else self._users[name])
            try:
                if is_free:
                    self._lock(fcntl.LOCK_EX | fcntl.LOCK_NB, name)
            except OSError:
                is_free = False
            try:
                yield is_free
            finally:
                if is_free:
                    self._lock(fcntl.LOCK_UN, name)

    def _lock(self, operation: int, name: str) -> None:
        if name == EVERYTHING:
            fcntl.lockf(self._descriptor, operation)
        else:
            byte = int.from_bytes(hashlib.sha256(os.fsencode(name)).digest()[:7], "big")
            fcntl.lockf(self._descriptor, operation, 1, byte)


def lock_file(path: Path) -> LockFile:
    """Return this process's handle on a file of locks, which is made if need be."""
    with _opening:
        with suppress(FileExistsError):
            made = os.open(path, os.O_CREAT | os.O_EXCL | os.O_WRONLY)
            os.fchmod(made, 0o666)  # It stays empty, and other users lock it too.
            os.close(made)
        status = path.lstat()
        key = status.st_dev, status.st_ino
        if key not in _open_files:
            mode = os.O_RDWR if os.access(path, os.W_OK) else os.O_RDONLY
            _open_files[key] = LockFile(os.open(path, mode | os.O_NOFOLLOW))
        return _open_files[key]
