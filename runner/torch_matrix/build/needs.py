"""Estimates the disk that a build will take from the sizes of its wheels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from torch_matrix.build.downloads import cache_path
from torch_matrix.build.unpacked import stub_path
from torch_matrix.cache.room import Need
from torch_matrix.settings import Settings
from torch_matrix.uv import File

#: Below this, what a wheel gains when it is unpacked is left to the margin on the disk.
_LARGE = 100_000_000
#: How many times its size a large wheel takes unpacked: usually, and at least over a whole build.
_USUALLY, _CPU_BUILD, _AT_LEAST = 2.0, 4.0, 1.5


@dataclass(frozen=True)
class ImageStore:
    """Where an engine of this machine keeps its images."""

    #: None if it runs in a virtual machine.
    folder: Path | None
    #: How many times its size an image takes there.
    overhead: float = 1.0


def local_needs(wheels: Sequence[File], settings: Settings) -> tuple[Need, Need]:
    """Return what a local environment likely takes, and the least that it takes."""
    paths = {stub_path(wheel, settings): wheel for wheel in wheels}
    paths = {path: wheel for path, wheel in paths.items() if not path.exists()}
    coming = [wheel.size for wheel in paths.values() if not cache_path(wheel, settings).exists()]
    likely = {path: _likely(wheel) for path, wheel in paths.items()}
    least = {path: _least(wheel) for path, wheel in paths.items()}
    return Need(likely, passing={settings.cache_dir: sum(coming)}), Need(least)


def image_needs(
    wheels: Sequence[File], store: ImageStore | None, settings: Settings
) -> tuple[Need, Need]:
    """The same for an image. Without a `store`, the engine is on another machine."""
    downloads = Need({cache_path(wheel, settings): wheel.size for wheel in wheels})
    if store is None:
        return downloads, downloads
    size = int(sum(map(_likely, wheels)) * store.overhead)
    # The engine may have a layer with the wheels that were downloaded before.
    new = [wheel for wheel in wheels if not cache_path(wheel, settings).exists()]
    least = replace(downloads, image=sum(map(_least, new)), image_folder=store.folder)
    # It has a layer twice while it commits it.
    return replace(least, image=size, passing={store.folder: size} if store.folder else {}), least


def _likely(wheel: File) -> int:
    if wheel.size < _LARGE:
        return wheel.size
    return int(wheel.size * (_CPU_BUILD if "+cpu" in wheel.name else _USUALLY))


def _least(wheel: File) -> int:
    return int(wheel.size * _AT_LEAST) if wheel.size >= _LARGE else wheel.size
