"""Measures the disk that an engine keeps its images on."""

import shutil
from pathlib import Path

from torch_matrix.backends.docker.engine import Engine


def free_for_images(engine: Engine) -> tuple[Path, int] | None:
    """Return the engine's folder and its free bytes. None if it is not on this machine."""
    folder = Path(engine.info.get("DockerRootDir") or "/absent")
    try:
        return (folder, shutil.disk_usage(folder).free) if engine.is_local else None
    except OSError:  # The engine runs in a virtual machine.
        return None
