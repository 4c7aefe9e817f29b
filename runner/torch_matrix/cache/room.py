"""Keeps the cache within its budget and its disk, and lets a build begin only if it will fit."""

import math
import shutil
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from torch_matrix.cache.entries import Entry, file_entries, leftovers
from torch_matrix.cache.eviction import Removal, removals, total_size
from torch_matrix.cache.holds import IMAGES, USAGE, held_by_jobs, is_held
from torch_matrix.cache.removal import delete
from torch_matrix.cache.stays import Stays
from torch_matrix.errors import BuildError
from torch_matrix.settings import Settings
from torch_matrix.util.cancel import Cancel
from torch_matrix.util.files import show_size
from torch_matrix.util.logs import logger
from torch_matrix.util.programs import Report

_LARGEST_DEFAULT = 50 << 30
#: Builds leave so much of a disk for the cells and their results, or a twentieth if that is less.
_MARGIN = 1 << 30
#: Among the devices of disks, the key that stands for the budget.
_BUDGET = -1

#: The bytes that are lacking, for each disk and for the budget.
_Lack = Counter[int]


@dataclass(frozen=True)
class Need:
    """The bytes that a build will take."""

    #: What stays in the cache, by its path. Builds that fetch the same wheel share it.
    files: Mapping[Path, int] = field(default_factory=dict)
    image: int = 0
    #: What it takes only while it lasts, by a folder on that disk.
    passing: Mapping[Path, int] = field(default_factory=dict)
    #: Where the engine keeps images; None if that is no disk of this machine.
    image_folder: Path | None = None

    @property
    def kept(self) -> int:
        return sum(self.files.values()) + self.image


class Room:
    """The room in one cache. All threads of a process share it."""

    def __init__(self, settings: Settings, images: Callable[[], list[Entry]] = list) -> None:
        self.settings, self._images = settings, images
        self.stays = Stays()
        self._deciding = threading.Lock()
        #: For each thread in a build: what it was promised, or None before that.
        self._builds: dict[int, Need | None] = {}
        #: Holds the cache's size, unless something has been built since that was measured.
        self._size_note = settings.cache_dir / USAGE / "size"

    def entries(self) -> list[Entry]:
        return [*file_entries(self.settings), *self._images()]

    def budget(self, size: int) -> float:
        """Return MATRIX_CACHE_SIZE, or else half of what a cache of this size could grow to."""
        if self.settings.cache_size is not None:
            return self.settings.cache_size
        folder = next(filter(Path.exists, self._size_note.parents))
        return min((size + shutil.disk_usage(folder).free) // 2, _LARGEST_DEFAULT)

    @contextmanager
    def building(self) -> Iterator[None]:
        """Keep what `reserve` promises this thread from the other builds, until the block ends."""
        thread = threading.get_ident()
        if thread in self._builds:
            yield
            return
        self._builds[thread] = None
        try:
            yield
        finally:
            with self.stays.changing():
                del self._builds[thread]
            with suppress(OSError):
                self._size_note.unlink()

    def reserve(self, likely: Need, least: Need, report: Report, cancel: Cancel) -> None:
        """Make room for a build, waiting for this run's other environments if need be.

        Raise if even the `least` that it takes cannot be had. Nothing is removed in that case.
        """
        if least.kept > (self.settings.cache_size or math.inf):
            raise BuildError(
                f"it does not fit: it needs about {show_size(likely.kept)}, and MATRIX_CACHE_SIZE "
                f"is {show_size(self.settings.cache_size or 0)}",
                "Raise MATRIX_CACHE_SIZE, or give `--cuda cpu` for a smaller build of torch.",
            )
        self._promise(None)
        while True:
            with self._deciding:
                version = self.stays.version
                if self._try(likely, least, report):
                    self._promise(likely)
                    return
            report("waiting for room in the cache")
            self.stays.wait_for_change(version, cancel)

    def _promise(self, need: Need | None) -> None:
        if threading.get_ident() in self._builds:
            self._builds[threading.get_ident()] = need

    def _try(self, likely: Need, least: Need, report: Report) -> bool:
        """Make room, or return False where waiting will bring more."""
        while True:
            # Asked first: what ends during the measuring is then idle, or ends the wait at once.
            others = [need for need in list(self._builds.values()) if need]
            may_wait = bool(others) or self.stays.has_running_cells()
            may_wait |= is_held(IMAGES, self.settings)  # Another run is building one.
            entries = self._measure()
            lack = self._lack([likely, *others], entries)
            possible = self._removals(entries) if lack else []
            still = _after(possible, lack)
            if self.settings.cache_size is None:  # The default budget never holds a run up.
                del still[_BUDGET]
            if not still or self._is_unlimited:
                break
            if self.stays.drop_one():
                continue
            if may_wait:
                return False
            break
        self._refuse_unless_fits(least, likely, possible)
        if freed := self._remove(possible, lack):
            report(f"removed the least recently used {show_size(freed)} from the cache")
        return True

    def _refuse_unless_fits(self, least: Need, likely: Need, possible: list[Removal]) -> None:
        wanted = self._by_disk([likely])
        for disk, (folder, size) in self._by_disk([least]).items():
            room = shutil.disk_usage(folder).free
            room += sum(freed for entry, freed in possible if entry.disk == disk)
            if size > room:
                raise BuildError(
                    f"it does not fit: it needs about {show_size(wanted[disk][1])}, and the disk "
                    f"of {folder} has room for {show_size(room)}",
                    "Free some space, set MATRIX_CACHE_DIR, or give `--cuda cpu` for a smaller "
                    "build of torch. `matrix clean --list` shows what other runs are using.",
                )

    def has_spare(self, size: int) -> bool:
        """Return whether so much more would fit without any removal."""
        need = Need({self.settings.cache(USAGE) / "more": size})
        others = [need for need in list(self._builds.values()) if need]
        return not self._lack([need, *others], self._measure())

    def trim(self) -> int:
        """Bring the cache within its budget, as far as holds allow. Return the bytes freed."""
        if self._is_unlimited or not self._size_note.parent.exists():
            return 0
        with suppress(OSError, ValueError):
            if (size := int(self._size_note.read_text())) <= self.budget(size):
                return 0
        with self._deciding:
            entries = self._measure()
            lack = self._lack([], entries)
            freed = self._remove(self._removals(entries), lack) if lack else 0
            with suppress(OSError):
                self._size_note.write_text(str(total_size(entries) - freed))
        return freed

    @property
    def _is_unlimited(self) -> bool:
        return self.settings.cache_size == math.inf

    def _measure(self) -> list[Entry]:
        """Return the entries, unless none will ever be removed."""
        if self._is_unlimited:
            return []
        for path in leftovers(self.settings):
            delete(path)
        return self.entries()

    def _removals(self, entries: list[Entry]) -> list[Removal]:
        in_jobs = held_by_jobs(self.settings)

        def may_go(entry: Entry) -> bool:
            is_used = entry.name in in_jobs or is_held(entry.name, self.settings)
            return entry.is_replaceable and not is_used

        return list(removals(entries, may_go))

    def _lack(self, needs: Sequence[Need], entries: list[Entry]) -> _Lack:
        lack: _Lack = Counter()
        for disk, (folder, size) in self._by_disk(needs).items():
            usage = shutil.disk_usage(folder)
            lack[disk] = size + min(_MARGIN, usage.total // 20) - usage.free
        if not self._is_unlimited:
            size, more = total_size(entries), _to_come(needs) + sum(n.image for n in needs)
            lack[_BUDGET] = size + more - int(self.budget(size))
        return +lack

    def _by_disk(self, needs: Sequence[Need]) -> dict[int, tuple[Path, int]]:
        """Return for each device a folder on it, and the bytes that builds will still write."""
        sizes = [(self.settings.cache_dir, _to_come(needs))]
        sizes += [(need.image_folder, need.image) for need in needs if need.image_folder]
        sizes += [pair for need in needs for pair in need.passing.items()]
        disks: dict[int, tuple[Path, int]] = {}
        for folder, size in sizes:
            if size:
                first, before = disks.get(disk := folder.stat().st_dev, (folder, 0))
                disks[disk] = first, before + size
        return disks

    def _remove(self, possible: list[Removal], lack: _Lack) -> int:
        """Remove entries until nothing is lacking, and return the bytes that this freed."""
        total = 0
        for removal in possible:
            entry = removal.entry
            if (_BUDGET in lack or entry.disk in lack) and entry.remove():
                logger.debug("Removed %s from the cache", entry.name)
                lack, total = _after([removal], lack), total + removal.freed
        return total


def _to_come(needs: Sequence[Need]) -> int:
    files = {path: size for need in needs for path, size in need.files.items()}
    return sum(size for path, size in files.items() if not path.exists())


def _after(done: Sequence[Removal], lack: _Lack) -> _Lack:
    """Return what is still lacking after some removals."""
    left = lack.copy()
    for entry, freed in done:
        left[_BUDGET] -= freed
        if entry.disk is not None:
            left[entry.disk] -= freed
    return +left
