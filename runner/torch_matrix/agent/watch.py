"""Learns from inotify which files a cell's processes open, in any language."""

import ctypes
import os
import struct
from collections import Counter
from contextlib import suppress
from typing import Dict, List, Optional, Tuple

_LIBC = ctypes.CDLL(None, use_errno=True)
_CLOSE, _OPEN, _OVERFLOW, _IS_FOLDER = 0x10, 0x20, 0x4000, 0x4000_0000
#: Modify, change attributes, close after writing, move, create and delete.
_CHANGES = 0x2 | 0x4 | 0x8 | 0xC0 | 0x100 | 0x200
_EVENT = struct.Struct("iIII")
BYTECODE = "__pycache__"


class Watch:
    """Serves one cell at a time, and is used again, since closing one takes milliseconds."""

    def __init__(self) -> None:
        self.descriptor = -1
        with suppress(AttributeError):
            self.descriptor = _LIBC.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self._events: Dict[Tuple[int, int, bytes], int] = Counter()

    def add(self, view: str, folders: List[str], closes: bool = False) -> Optional[Dict[int, str]]:
        """Watch these folders under `view`. Return each by its number; None if that failed.

        `open_counts` needs `closes`, since the kernel joins equal events that follow each other.
        """
        if self.descriptor < 0:
            return None
        numbers = {}
        events = _OPEN | _CHANGES | (_CLOSE if closes else 0)
        for folder in folders:
            path = os.fsencode(view + folder)
            number = _LIBC.inotify_add_watch(self.descriptor, path, events)
            if number >= 0:
                numbers[number] = folder
            elif os.path.isdir(path):
                return None
        return numbers

    def read(self) -> None:
        """Take the waiting events. The kernel keeps only some thousands."""
        with suppress(OSError):
            while True:
                data, position = os.read(self.descriptor, 1 << 16), 0
                while position < len(data):
                    number, mask, _, size = _EVENT.unpack_from(data, position)
                    position += _EVENT.size + size
                    self._events[number, mask, data[position - size : position].rstrip(b"\0")] += 1

    def reset(self) -> None:
        self.read()
        self._events.clear()

    def open_counts(self, numbers: Optional[Dict[int, str]]) -> Optional[Dict[str, int]]:
        """Return how often each file was opened, or None if unknown."""
        self.read()
        if numbers is None or any(mask & _OVERFLOW for _, mask, _ in self._events):
            return None
        return {
            os.path.join(numbers[number], os.fsdecode(name)).lstrip("/"): count
            for (number, mask, name), count in self._events.items()
            if mask == _OPEN
        }

    def result(self, numbers: Optional[Dict[int, str]]) -> Tuple[Optional[List[str]], bool]:
        """Return the files that were opened, or None if unknown, and whether any has changed."""
        self.read()
        if numbers is None or any(mask & _OVERFLOW for _, mask, _ in self._events):
            return None, True
        opened, changed = set(), False
        for number, mask, name in self._events:
            if number not in numbers:
                continue
            folder, file = numbers[number], os.fsdecode(name)
            if os.path.basename(folder) == BYTECODE:  # An import then reads no source.
                folder, file = os.path.dirname(folder), file.partition(".")[0] + ".py"
            elif mask & _CHANGES:
                changed = True
            if mask & _OPEN and not mask & _IS_FOLDER:
                opened.add(os.path.join(folder, file))
        return sorted(opened), changed
