"""Lists and removes what matrix made, and nothing else. What a run is using stays."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timezone
from functools import partial

from torch_matrix.backends.docker import stored_images
from torch_matrix.backends.docker.engine import Engine
from torch_matrix.backends.docker.unstarted import remove_abandoned
from torch_matrix.backends.room import room_of
from torch_matrix.cache.entries import Entry, file_entries, leftovers, own_folders
from torch_matrix.cache.eviction import SOURCES, removals, total_size
from torch_matrix.cache.holds import USAGE, held_by_jobs, is_held, unheld
from torch_matrix.cache.locks import EVERYTHING
from torch_matrix.cache.removal import delete, set_aside
from torch_matrix.settings import Settings

_DOWNLOADS = ("wheels", "unpacked", "tools")


@dataclass(frozen=True)
class CacheItem:
    """An environment, image, layer, wheel or the like."""

    kind: str
    name: str
    #: In bytes. A file that environments share counts for each, and not for its wheel.
    size: int
    last_used: datetime
    in_use: bool


@dataclass(frozen=True)
class CacheListing:
    folder: str
    #: The most recently used first.
    items: list[CacheItem]
    #: In bytes, with each file counted once.
    size: int
    budget: float


@dataclass
class CleanResult:
    removed: list[CacheItem] = field(default_factory=list)
    #: What would have been removed if it were not in use.
    kept: list[CacheItem] = field(default_factory=list)
    freed: int = 0
    notes: list[str] = field(default_factory=list)


def listing(settings: Settings) -> CacheListing:
    entries, engine = file_entries(settings), Engine()
    if engine.answers():
        entries += stored_images.image_entries(engine, settings)
    items = _items(entries, partial(_is_used, settings, held_by_jobs(settings))).values()
    size = total_size(entries)
    newest_first = sorted(items, key=lambda item: item.last_used, reverse=True)
    return CacheListing(str(settings.cache_dir), newest_first, size, room_of(settings).budget(size))


def remove_unused(
    settings: Settings, days: float, keep_downloads: bool, dry_run: bool
) -> CleanResult:
    """Remove what this cache has not used for so many days."""
    entries, engine = file_entries(settings), Engine()
    if engine.answers():
        entries += stored_images.image_entries(engine, settings)
    before = time.time() - days * 24 * 3600

    def is_wanted(entry: Entry) -> bool:
        is_spared = (keep_downloads and entry.kind == "wheel") or not entry.is_replaceable
        return entry.last_used <= before and not is_spared

    is_used = partial(_is_used, settings, held_by_jobs(settings))
    return _remove(entries, is_wanted, is_used, settings, dry_run)


def remove_all(
    settings: Settings, keep_downloads: bool, all_images: bool, dry_run: bool
) -> CleanResult:
    """Empty the cache, and remove its images and those that belong to no cache."""
    entries, engine, notes = file_entries(settings), Engine(), []
    if engine.answers():
        if not dry_run and (count := remove_abandoned(engine)):
            notes.append(f"Removed {count} abandoned containers.")
        images, others = stored_images.every_image(engine, settings, of_other_caches=all_images)
        entries += images
        if others:
            notes.append(f"Images of other caches stay: {others}. --all-images removes them too.")

    def is_wanted(entry: Entry) -> bool:
        return not (keep_downloads and entry.kind == "wheel")

    result = _remove(entries, is_wanted, partial(_is_used, settings, set()), settings, dry_run)
    result.notes += notes + _remove_folders(settings, keep_downloads, dry_run)
    return result


def _remove(
    entries: Sequence[Entry],
    is_wanted: Callable[[Entry], bool],
    is_used: Callable[[Entry], bool],
    settings: Settings,
    dry_run: bool,
) -> CleanResult:
    items = _items(entries, is_used)
    result = CleanResult(kept=[items[e] for e in entries if is_wanted(e) and items[e].in_use])
    for entry, freed in removals(entries, lambda e: is_wanted(e) and not items[e].in_use):
        if dry_run or entry.remove():
            result.removed.append(items[entry])
            result.freed += freed
        else:
            result.kept.append(items[entry])
    for path in () if dry_run else leftovers(settings):
        delete(path)
    return result


def _remove_folders(settings: Settings, keep_downloads: bool, dry_run: bool) -> list[str]:
    """Remove the folders themselves, with their notes and locks, unless any run uses the cache."""
    spared = (USAGE, *(_DOWNLOADS if keep_downloads else ()))
    folders = [folder for folder in own_folders(settings) if folder.name not in spared]
    if not folders:
        return []
    with unheld(EVERYTHING, settings) as is_free:
        if not is_free:
            return []
        aside = [] if dry_run else list(map(set_aside, folders))
    for path in aside:
        delete(path)
    names = ", ".join(folder.name for folder in folders)
    return [f"{'Would remove' if dry_run else 'Removed'} from {settings.cache_dir}: {names}."]


def _is_used(settings: Settings, in_jobs: set[str], entry: Entry) -> bool:
    return entry.name in in_jobs or is_held(entry.name, settings)


def _items(entries: Sequence[Entry], is_used: Callable[[Entry], bool]) -> dict[Entry, CacheItem]:
    linked = {key for entry in entries if entry.kind not in SOURCES for key in entry.sizes}

    def item(entry: Entry) -> CacheItem:
        own = entry.sizes.keys() - linked if entry.kind in SOURCES else entry.sizes
        size = sum(entry.sizes[key] for key in own)
        used = datetime.fromtimestamp(entry.last_used, timezone.utc)
        return CacheItem(entry.kind, entry.title, size, used, is_used(entry))

    return {entry: item(entry) for entry in entries}
