"""Measures the disk that an engine keeps its images on."""

import shutil
from pathlib import Path

from torch_matrix.backends.docker.engine import Engine
from torch_matrix.build.needs import ImageStore
from torch_matrix.util.toml import tomllib

_CONTAINERD_SOCKET = "/run/containerd/containerd.sock"
_CONTAINERD_CONFIG = Path("/etc/containerd/config.toml")


def free_for_images(engine: Engine) -> tuple[Path, int] | None:
    """Return the folder of the images and its free bytes. None if it is not on this machine."""
    if not engine.is_local:
        return None
    try:
        folder = _image_folder(engine)
        return folder, shutil.disk_usage(folder).free
    except OSError:  # The engine runs in a virtual machine.
        return None


def image_store(engine: Engine) -> ImageStore | None:
    """Return where the engine keeps its images, or None if it is another machine's."""
    if not engine.is_local:
        return None
    disk = free_for_images(engine)
    # containerd keeps each layer both unpacked and gzipped.
    return ImageStore(disk[0] if disk else None, 1.5 if _uses_containerd_store(engine) else 1)


def _uses_containerd_store(engine: Engine) -> bool:
    status = engine.info.get("DriverStatus") or []
    return ["driver-type", "io.containerd.snapshotter.v1"] in status


def _image_folder(engine: Engine) -> Path:
    """Return Docker's folder, or that of the system's containerd, which `data-root` leaves alone.

    https://github.com/moby/moby/issues/50517
    """
    socket = engine.info.get("Containerd", {}).get("Address", _CONTAINERD_SOCKET)
    if not _uses_containerd_store(engine) or socket != _CONTAINERD_SOCKET:
        return Path(engine.info.get("DockerRootDir") or "/absent")
    config = tomllib.loads(_CONTAINERD_CONFIG.read_text()) if _CONTAINERD_CONFIG.exists() else {}
    return Path(config.get("root") or "/var/lib/containerd")
