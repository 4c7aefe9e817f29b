"""Removes a part of the cache so that it is either whole or gone, even after `kill -9`."""

import secrets
from pathlib import Path

from torch_matrix.agent.paths import remove
from torch_matrix.cache.holds import note_on, unheld
from torch_matrix.settings import Settings

#: Starts the name of what is on its way out. No run looks there, and any may finish the removal.
REMOVED = ".matrix-removed-"


def set_aside(path: Path) -> Path:
    """Rename a file or folder in one step, for `delete` to take its time."""
    return path.rename(path.with_name(REMOVED + secrets.token_hex(8)))


def delete(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        remove(str(path))
    else:
        path.unlink(missing_ok=True)


def remove_unless_held(name: str, path: Path, settings: Settings) -> bool:
    """Remove the part of the cache that lies at `path`. Return False if a run holds it."""
    if path.parent != settings.cache_dir and path.parent.is_symlink():
        return False  # It is lent by another cache, whose locks are not these.
    with unheld(name, settings) as is_free:
        if not is_free:
            return False
        forget(name, settings)
        try:
            aside = set_aside(path)
        except FileNotFoundError:  # Another run was quicker.
            return True
    delete(aside)
    return True


def forget(name: str, settings: Settings) -> None:
    for kind in ("used", "size", "made"):
        note_on(name, kind, settings).unlink(missing_ok=True)
