"""Learns from inotify which files of some folders are opened, by a program in any language."""

import ctypes
import os
import struct
from collections import Counter
from contextlib import suppress
from typing import Dict, List, Optional, Tuple

_LIBC = ctypes.CDLL(None, use_errno=True)
_CLOSE_AFTER_WRITING, _CLOSE, _OPEN, _OVERFLOW = 0x8, 0x10, 0x20, 0x4000
_EVENT = struct.Struct("iIII")


class Watch:
    """Watches `folders`, which are paths under `top`."""

    def __init__(self, top: str, folders: List[str]) -> None:
        self._descriptor = -1
        with suppress(AttributeError):
            self._descriptor = _LIBC.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self._events: Dict[Tuple[int, int, bytes], int] = Counter()
        self._folders: Dict[int, str] = {}
        # Closes too, since the kernel joins equal events that follow each other.
        events = _OPEN | _CLOSE | _CLOSE_AFTER_WRITING
        for folder in folders if self._descriptor >= 0 else ():
            number = _LIBC.inotify_add_watch(self._descriptor, os.fsencode(top + folder), events)
            self._folders[number] = folder
        self.works = self._descriptor >= 0 and -1 not in self._folders

    def read(self) -> None:
        """Take the waiting events. The kernel keeps only some thousands."""
        with suppress(OSError):
            while True:
                data, position = os.read(self._descriptor, 1 << 16), 0
                while position < len(data):
                    number, mask, _, size = _EVENT.unpack_from(data, position)
                    position += _EVENT.size + size
                    self._events[number, mask, data[position - size : position].rstrip(b"\0")] += 1

    def open_counts(self) -> Optional[Dict[str, int]]:
        """Return how often each file was opened, or None if unknown."""
        self.read()
        if not self.works or any(mask & _OVERFLOW for _, mask, _ in self._events):
            return None
        return self._counts(_OPEN)

    def take_files_read(self, start: str) -> List[str]:
        """Return and forget the files with this start that were opened only to be read."""
        self.read()
        files = sorted(file for file in self._counts(_CLOSE) if file.startswith(start))
        for event in [event for event in self._events if os.fsdecode(event[2]).startswith(start)]:
            del self._events[event]
        return files

    def _counts(self, event: int) -> Dict[str, int]:
        return {
            os.path.join(self._folders[number], os.fsdecode(name)).lstrip("/"): count
            for (number, mask, name), count in self._events.items()
            if mask == event
        }

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
