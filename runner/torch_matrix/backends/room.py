"""Gives this process's one `Room` for a cache, with the images of this machine's engine in it."""

from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from torch_matrix.backends.docker.engine import Engine
from torch_matrix.backends.docker.stored_images import image_entries
from torch_matrix.build.needs import ImageStore
from torch_matrix.cache.entries import Entry
from torch_matrix.cache.holds import IMAGES, last_use
from torch_matrix.cache.room import Need, Room
from torch_matrix.errors import MatrixError
from torch_matrix.settings import Settings
from torch_matrix.util.cancel import Cancel
from torch_matrix.util.programs import Report


def room_of(settings: Settings) -> Room:
    return _room(settings.cache_dir, settings.cache_size)


def reserve_guess(
    size: int, store: ImageStore | None, settings: Settings, report: Report, cancel: Cancel
) -> None:
    """Make room in the cache, or in an engine's `store`, for a build that downloads for itself.

    A guess is no ground to refuse it.
    """
    likely = Need(image=size, image_folder=store.folder if store else settings.cache_dir)
    room_of(settings).reserve(likely, Need(), report, cancel)


@cache
def _room(folder: Path, size: float | None) -> Room:
    settings = Settings(folder, cache_size=size)
    return Room(settings, partial(_images, settings))


def _images(settings: Settings) -> list[Entry]:
    if last_use(IMAGES, settings):  # Otherwise it has built none, and no engine is waited for.
        with suppress(MatrixError):
            if (engine := Engine()).is_local:
                return image_entries(engine, settings)
    return []
