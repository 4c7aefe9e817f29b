"""Removes what matrix made, and nothing else. Each function yields a line for each thing."""

import os
import shutil
from collections.abc import Iterator

from torch_matrix.backends.docker.engine import Engine
from torch_matrix.backends.docker.unstarted import remove_abandoned
from torch_matrix.build.dockerfile import LABEL, REPOSITORY
from torch_matrix.settings import CACHE_MARK, Settings
from torch_matrix.util.files import show_size

_DOWNLOADS = ("wheels", "tools")


def clean_cache(settings: Settings, keep_downloads: bool, dry_run: bool) -> Iterator[str]:
    """Remove the cache folders that have our tag. MATRIX_CACHE_DIR may hold other things."""
    counted: set[int] = set()
    for tag in sorted(settings.cache_dir.glob("*/CACHEDIR.TAG")):
        folder = tag.parent
        if CACHE_MARK not in tag.read_text(errors="replace"):
            continue
        if keep_downloads and folder.name in _DOWNLOADS:
            continue
        size = 0
        for parent, _, names in os.walk(folder):
            for status in (os.lstat(os.path.join(parent, name)) for name in names):
                size += 0 if status.st_ino in counted else status.st_size
                counted.add(status.st_ino)
        if not dry_run:
            shutil.rmtree(folder)
        yield f"{'Would remove' if dry_run else 'Removed'} {folder} ({show_size(size)})"


def clean_engine(dry_run: bool) -> Iterator[str]:
    from docker.errors import APIError

    engine = Engine()
    if not engine.answers():
        return
    if not dry_run and (count := remove_abandoned(engine)):
        yield f"Removed {count} abandoned containers"
    with engine.talking("remove images"):
        images = engine.api.images(filters={"label": LABEL})
        for image in sorted(images, key=lambda image: -image["Created"]):
            tags = engine.tags_of(image)
            # An image of the user's that is built on one of ours inherits the label, not the name.
            ours = [tag for tag in tags if tag.partition(":")[0] == REPOSITORY]
            for name in ours if tags else [image["Id"]]:
                try:
                    if not dry_run:
                        engine.api.remove_image(name)
                    yield f"{'Would remove' if dry_run else 'Removed'} the image {name:.60}"
                except APIError as error:
                    if error.status_code != 404:
                        yield f"Kept the image {name:.60}: {error.explanation}"
