"""Finds the user's own Python, and computes a digest of what it would import."""

import json
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from urllib.parse import unquote, urlsplit

from torch_matrix.errors import BuildError
from torch_matrix.util.cancel import Cancel
from torch_matrix.util.files import digest
from torch_matrix.util.programs import run_program

#: Of a folder that is no package, and so may hold a data set, only so much is looked at.
_MOST_ENTRIES = 5000
_MOST_PLAIN_LEVELS = 2


def current_python() -> str | None:
    """Return the active virtualenv's Python, else PATH's. Ours comes last unless it has torch."""
    active = [os.path.join(home, "bin") for home in [os.environ.get("VIRTUAL_ENV")] if home]
    found = [
        os.path.abspath(python)
        for folder in [*active, *os.get_exec_path()]
        for name in ("python", "python3")
        if (python := shutil.which(name, path=folder))
    ]
    if sys.prefix != sys.base_prefix and not find_spec("torch"):
        found.sort(key=lambda python: Path(python).parents[1] == Path(sys.prefix))
    return next(iter(found), None)


def installed_digest(interpreter: str, pythonpath: str) -> str:
    """Return a digest that changes when a package is added, removed, replaced or edited."""
    version, stdlib, *folders = _search_path(interpreter, pythonpath) or ["", ""]
    records, sources = [], set()
    for folder in filter(os.path.isdir, folders):
        if not folder.endswith("-packages") and not Path(folder).is_relative_to(stdlib):
            sources.add(folder)
        for entry in os.scandir(folder):
            if entry.name.endswith((".dist-info", ".egg-info", ".egg-link", ".pth")):
                records.append((entry.name, entry.stat().st_mtime_ns))
                sources.update(_editable_source(entry.path))
    for folder in sources:
        records += _modules(folder, _MOST_PLAIN_LEVELS)
    return digest(version, sorted(records))


@cache
def _search_path(interpreter: str, pythonpath: str) -> list[str]:
    script = (
        "import os, sys; print(sys.version, os.path.dirname(os.__file__), *sys.path[1:], sep='\\0')"
    )
    variables = os.environ | {"PYTHONPATH": pythonpath}
    try:
        return run_program([interpreter, "-c", script], "", Cancel(), variables)[:-1].split("\0")
    except BuildError:
        return []


def _editable_source(metadata: str) -> list[str]:
    """Return the source folder of an editable package, which may not be on sys.path."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        origin = json.loads(Path(metadata, "direct_url.json").read_bytes())
        if origin["dir_info"]["editable"]:
            return [unquote(urlsplit(origin["url"]).path)]
    return []


def _modules(folder: str, plain_levels: int) -> Iterator[tuple[str, int]]:
    """Yield each module below a folder, with its modification time."""
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in islice(entries, _MOST_ENTRIES):
            if entry.name.endswith((".py", ".so")) and entry.is_file():
                yield entry.path, entry.stat().st_mtime_ns
            elif entry.name.isidentifier() and entry.is_dir():
                if os.path.exists(os.path.join(entry, "__init__.py")) and not entry.is_symlink():
                    yield from _modules(entry.path, _MOST_PLAIN_LEVELS)
                elif plain_levels and not os.path.exists(os.path.join(entry, "pyvenv.cfg")):
                    yield from _modules(entry.path, 0 if entry.is_symlink() else plain_levels - 1)
