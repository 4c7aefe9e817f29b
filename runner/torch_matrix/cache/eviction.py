"""Decides in which order the parts of the cache go. It removes nothing itself."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from torch_matrix.cache.entries import Entry

#: Of these, environments, layers and images have their files.
SOURCES = ("wheel", "python image", "downloads")


class Removal(NamedTuple):
    entry: Entry
    #: The bytes that it frees, after the removals before it.
    freed: int


def total_size(entries: Iterable[Entry]) -> int:
    """Return the bytes that entries take, with each shared file counted once."""
    sizes: dict[int, int] = {}
    for entry in entries:
        sizes.update(entry.sizes)
    return sum(sizes.values())


def removals(entries: Sequence[Entry], may_go: Callable[[Entry], bool]) -> Iterator[Removal]:
    """Yield the entries that may go, the least recently used first.

    One waits for those that need it. So does an unpacked wheel for the environments that link its
    files: its removal would free nothing, and cost the next build a download and a second copy.
    The same holds for the image of a Python, and those that are built on it.
    """
    owners = Counter(key for entry in entries for key in entry.sizes)
    linked = Counter(key for entry in entries if entry.kind not in SOURCES for key in entry.sizes)
    needed = Counter(entry.needs for entry in entries)

    def must_wait(entry: Entry) -> bool:
        if entry.kind not in ("wheel", "python image"):
            return needed[entry.name] > 0
        shared = sum(size for key, size in entry.sizes.items() if linked[key])
        return shared > sum(entry.sizes.values()) / 2

    left = sorted(filter(may_go, entries), key=lambda entry: entry.last_used)
    position = 0
    while position < len(left):
        if must_wait(left[position]):
            position += 1
            continue
        entry = left.pop(position)
        owners.subtract(entry.sizes.keys())
        yield Removal(entry, sum(size for key, size in entry.sizes.items() if not owners[key]))
        if entry.kind not in SOURCES:
            linked.subtract(entry.sizes.keys())
            needed[entry.needs] -= 1
            position = 0  # Older ones may have waited for this one.
