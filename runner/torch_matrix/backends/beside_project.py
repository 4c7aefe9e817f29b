"""Finds the paths beside a project that a case names, so that they get an overlay as well.

A cell starts in the project's real folder, where `..` is the real folder above.
"""

import os
import re
import tempfile
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from torch_matrix.backends.overlays import mount_points
from torch_matrix.model.case import Case
from torch_matrix.util.paths import is_within

_UPWARDS = re.compile(r"(?<![\w./])(?:\./)?(?:\.\./)+\w[\w.-]*")


@lru_cache(maxsize=1024)
def neighbours_of(case: Case) -> list[str]:
    """Return where each `../NAME` in the command or its files leads, or else its folder."""
    texts = list(case.command)
    for file in {case.script, *(case.folder / word for word in case.command)}:
        if file and file.suffix in (".py", ".sh", ".yaml", ".yml", ".json", ".toml"):
            with suppress(OSError, ValueError), file.open(errors="replace") as stream:
                texts.append(stream.read(1 << 20))
    named = {os.path.realpath(case.folder / name) for name in _UPWARDS.findall("\n".join(texts))}
    paths = {path if os.path.exists(path) else os.path.dirname(path) for path in named}
    if not paths:
        return []
    # Under an overlay, downloads to the home folder would be lost, and other mounts hidden.
    shared = [str(Path.home()), tempfile.gettempdir()]
    points = mount_points()
    return sorted(
        path
        for path in paths
        if os.path.exists(path)
        and not any(is_within(path, str(project.root)) for project in case.projects)
        and not any(is_within(folder, path) for folder in shared)
        and not any(point != path and is_within(point, path) for point in points)
    )
