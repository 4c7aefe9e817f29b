"""Small helpers for the paths and folders of views."""

import os
import shutil
from contextlib import suppress
from typing import Mapping

BYTECODE = "__pycache__"


def is_within(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies under it."""
    return (path + "/").startswith(folder.rstrip("/") + "/")


def remove(folder: str) -> None:
    """Remove a folder, even where a cell or an overlay left parts of it unreadable."""
    shutil.rmtree(folder, ignore_errors=True)
    if os.path.exists(folder):
        for parent, names, _ in os.walk(folder):
            for path in (os.path.join(parent, name) for name in names):
                if not os.path.islink(path):
                    with suppress(OSError):
                        os.chmod(path, 0o700)
        shutil.rmtree(folder, ignore_errors=True)


def make_links(top: str, links: Mapping[str, str]) -> None:
    """Make symbolic links under `top`, except where something else has their name."""
    folder = ""
    for path, target in links.items():
        with suppress(FileExistsError, NotADirectoryError):
            if os.path.dirname(path) != folder:
                folder = os.path.dirname(path)
                os.makedirs(top + folder, exist_ok=True)
            os.symlink(target, top + path)
