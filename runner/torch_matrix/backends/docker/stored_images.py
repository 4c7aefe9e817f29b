"""Lists and removes the images that a cache has built. Those of other caches are left alone."""

import io
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from torch_matrix.backends.docker.disk import image_store
from torch_matrix.backends.docker.engine import Engine
from torch_matrix.build.dockerfile import LABEL, REPOSITORY
from torch_matrix.cache.entries import Entry
from torch_matrix.cache.holds import IMAGES, last_use, unheld
from torch_matrix.cache.removal import forget
from torch_matrix.errors import MatrixError
from torch_matrix.settings import Settings
from torch_matrix.util.files import digest
from torch_matrix.util.logs import logger

#: Says which cache an image counts towards.
CACHE_LABEL = f"{LABEL}.cache"
#: In the log of Docker's builder.
_STAGE = re.compile(r"(?m)^Step \d+/\d+ : FROM ")
_STEP_IMAGE = re.compile(r"(?m)^ ---> ([0-9a-f]{12})$")


def cache_id(engine: Engine, settings: Settings) -> str:
    return digest(settings.cache_dir.resolve(), "" if engine.is_local else socket.gethostname())


def labels_for(engine: Engine, settings: Settings) -> dict[str, str]:
    return {LABEL: "1", CACHE_LABEL: cache_id(engine, settings)}


@contextmanager
def claiming_leftovers(
    log: list[str], tag: str, engine: Engine, settings: Settings
) -> Iterator[None]:
    """Label and name what a build leaves beside its image: earlier stages, or half an image.

    Their layers speed up the next build. Without a label they would count towards no cache.
    """
    try:
        yield
    finally:
        with suppress(MatrixError):
            stages = _STAGE.split("".join(log))[1:]
            for stage in stages[:-1] if engine.image(tag) else stages:
                if len(images := _STEP_IMAGE.findall(stage)) > 1 and " AS interpreter" not in stage:
                    _claim(images[-1], engine, settings)


def _claim(image: str, engine: Engine, settings: Settings) -> None:
    tag, text = f"{REPOSITORY}:layers-{image}", io.BytesIO(f"FROM {image}".encode())
    if not engine.image(tag):
        with engine.talking("name the layers"):
            labels = labels_for(engine, settings)
            list(engine.api.build(fileobj=text, tag=tag, labels=labels, rm=True, forcerm=True))


def image_name(tag: str) -> str:
    """Return the name by which a run holds an image."""
    return f"{IMAGES}/{tag}"


def image_entries(engine: Engine, settings: Settings) -> list[Entry]:
    """Return the images that this cache has built."""
    with engine.talking("list the images"):
        label = f"{CACHE_LABEL}={cache_id(engine, settings)}"
        images = engine.api.images(filters={"label": label})
        # One without a name may be what is left of a user's image that was built on ours.
        return _entries([image for image in images if engine.tags_of(image)], engine, settings)


def every_image(
    engine: Engine, settings: Settings, of_other_caches: bool
) -> tuple[list[Entry], int]:
    """Add the images of matrix that belong to no cache. Also count those that are left out."""
    owners = None, cache_id(engine, settings)
    with engine.talking("list the images"):
        images = engine.api.images(filters={"label": LABEL})
        taken = [i for i in images if of_other_caches or i["Labels"].get(CACHE_LABEL) in owners]
        others = sum(bool(_own_names(engine, image)) for image in images if image not in taken)
        return _entries(taken, engine, settings), others


def _entries(images: list[dict[str, Any]], engine: Engine, settings: Settings) -> list[Entry]:
    from docker.errors import NotFound

    store = image_store(engine)
    disk = store.folder.stat().st_dev if store and store.folder else None
    entries = []
    for image in images:
        try:
            sizes = _layer_sizes(engine, image["Id"], store.overhead if store else 1)
        except NotFound:  # Another run has just removed it.
            continue
        for tag in _own_names(engine, image):
            used = last_use(image_name(tag), settings) or image["Created"]
            remove = partial(_remove_unless_used, engine, tag, settings)
            kind = "python image" if tag.startswith(f"{REPOSITORY}:python") else "image"
            entries.append(Entry(image_name(tag), kind, tag[:60], used, sizes, disk, remove))
    return entries


def _own_names(engine: Engine, image: dict[str, Any]) -> list[str]:
    """A user's image that is built on one of ours inherits the labels, and not the name."""
    tags = engine.tags_of(image)
    return [tag for tag in tags if tag.partition(":")[0] == REPOSITORY] if tags else [image["Id"]]


def _layer_sizes(engine: Engine, image: str, overhead: float) -> dict[int, int]:
    """Return the layers above any image of the user's. Their keys are negative: no inode is."""
    sizes: dict[int, int] = {}
    for step in engine.api.history(image):
        tags = engine.tags_of({"RepoTags": step["Tags"]})
        if sizes and tags and not any(tag.startswith(f"{REPOSITORY}:") for tag in tags):
            break
        key = -int(digest(step["CreatedBy"], step["Created"], step["Size"]), 16)
        sizes[key] = int(step["Size"] * overhead)
    return sizes


def _remove_unless_used(engine: Engine, tag: str, settings: Settings) -> bool:
    """Remove an image with the layers that only it has. Return False if it is in use."""
    try:
        with unheld(image_name(tag), settings) as is_free, engine.talking("remove it"):
            if is_free and engine.image(tag):
                engine.api.remove_image(tag)
                forget(image_name(tag), settings)
            return is_free
    except MatrixError as error:  # The engine keeps an image of which there is a container.
        logger.debug("Kept %s: %s", tag, error.message)
        return False
