"""Lists the parts of the cache, with the disk that each takes and the time of its last use."""

import os
import re
import time
from array import array
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from torch_matrix.cache.holds import last_use, note_on
from torch_matrix.cache.removal import REMOVED, remove_unless_held
from torch_matrix.settings import CACHE_MARK, Settings


@dataclass(frozen=True, eq=False)
class Entry:
    """A part of the cache that can be removed by itself."""

    #: What a run holds it by.
    name: str
    kind: str
    title: str
    last_used: float
    #: The bytes of each file or image layer. One that entries share has the same key in each.
    sizes: Mapping[int, int]
    #: The device that it lies on; None if that is not this machine's.
    disk: int | None
    #: Removes it, and returns False if it is in use.
    remove: Callable[[], bool]
    #: The name of an entry without which it does not work.
    needs: str = ""
    #: False where it could not be made again here.
    is_replaceable: bool = True


#: For each folder: the names that matrix gives to its parts, and the kind of each.
_PARTS = {
    "environments": {r"torch.*-[0-9a-f]{16}": "environment"},
    "pythons": {r"\d[\w.]*(?<!\.lock)": "python"},
    "compilers": {r"[0-9a-f]{16}": "compiler"},
    "installs": {
        r"[0-9a-f]{16}-site-packages|tmp\w+\.part": "layer",
        r"(wheel|source)-[0-9a-f]{16}(\.part)?": "build",
    },
    "wheels": {r"[0-9a-f]{16,24}(\.part)?": "wheel"},
    "unpacked": {r"[0-9a-f]{16,24}(\.part)?": "wheel"},
    "apptainer": {r".*-[0-9a-f]{16}-\w+\.(sif|part)": "apptainer"},
}
#: Other tools own the layout of these, so each is one entry. Environments work without them.
_TOOL_CACHES = ("uv", "conda")
#: These change in place. The others only gain compiled modules, so their sizes are stored.
_CHANGING = ("downloads", "build")
_SECONDS_A_SIZE_HOLDS = 24 * 3600


def own_folders(settings: Settings) -> list[Path]:
    """Return the folders that have our tag. MATRIX_CACHE_DIR may hold other things."""
    tags = sorted(settings.cache_dir.glob("*/CACHEDIR.TAG"))
    return [tag.parent for tag in tags if not tag.parent.is_symlink() and _is_our_tag(tag)]


def _is_our_tag(tag: Path) -> bool:
    try:
        return CACHE_MARK in tag.read_text(errors="replace")
    except OSError:
        return False


def leftovers(settings: Settings) -> list[Path]:
    """Return what a removal that was cut short has left."""
    folders = [settings.cache_dir, *own_folders(settings)]
    return [path for folder in folders for path in folder.glob(f"{REMOVED}*")]


def file_entries(settings: Settings) -> list[Entry]:
    entries = []
    for path, kind in _parts(settings):
        with suppress(FileNotFoundError):  # Another run has just removed it.
            entries.append(_entry(path, kind, settings))
    return entries


def _parts(settings: Settings) -> Iterator[tuple[Path, str]]:
    for folder in own_folders(settings):
        if folder.name in _TOOL_CACHES:
            yield folder, "downloads"
        for pattern, kind in _PARTS.get(folder.name, {}).items():
            paths = (path for path in folder.glob("*") if re.fullmatch(pattern, path.name))
            yield from ((path, kind) for path in paths if not path.is_symlink())


def _entry(path: Path, kind: str, settings: Settings) -> Entry:
    status, name = path.stat(), path.relative_to(settings.cache_dir).as_posix()
    is_partial = name.endswith(".part")
    if is_partial:  # It is held under the name that it will have.
        name = name.removesuffix(".part") + (".sif" if kind == "apptainer" else "")
    used = last_use(name, settings) or status.st_mtime
    if is_partial or kind in _CHANGING:
        sizes = _measure(path)
    else:
        sizes = _stored_sizes(path, note_on(name, "size", settings), used)
    is_copied = kind == "apptainer" and not note_on(name, "made", settings).exists()
    wheel = next(path.glob("*.whl"), path) if kind == "wheel" else path
    return Entry(
        name,
        kind,
        title=wheel.name,
        last_used=used,
        sizes=sizes,
        disk=status.st_dev,
        remove=partial(remove_unless_held, name, path, settings),
        needs=_python_under(path, settings) if kind == "environment" else "",
        is_replaceable=is_partial or not is_copied,
    )


def _python_under(prefix: Path, settings: Settings) -> str:
    """Return the name of the cached Python that a virtualenv runs on, or ""."""
    python, folder = (prefix / "bin/python").resolve(), (settings.cache_dir / "pythons").resolve()
    if python.is_relative_to(folder):
        return f"pythons/{python.relative_to(folder).parts[0]}"
    return ""


def _measure(path: Path) -> dict[int, int]:
    """Return the bytes on disk of each file and folder, by inode."""
    status = path.stat()
    sizes = {status.st_ino: status.st_blocks * 512}
    for parent, folders, files in os.walk(path):
        for name in (*folders, *files):
            with suppress(OSError):
                status = os.lstat(f"{parent}/{name}")
                sizes[status.st_ino] = status.st_blocks * 512
    return sizes


def _stored_sizes(path: Path, note: Path, used: float) -> dict[int, int]:
    """Measure a part unless a note has its sizes: an environment has 20,000 files."""
    status = path.stat()
    stamp = array("Q", [status.st_ino, status.st_mtime_ns])  # The end of a build changes it.
    with suppress(OSError, ValueError):
        written, numbers = note.stat().st_mtime, array("Q", note.read_bytes())
        is_recent = used <= written or time.time() - written < _SECONDS_A_SIZE_HOLDS
        if is_recent and numbers[-2:] == stamp:
            return dict(zip(numbers[:-2:2], numbers[1:-2:2], strict=True))
    sizes = _measure(path)
    with suppress(OSError):  # The stamp comes last, so a note that was cut short does not count.
        pairs = [number for pair in sizes.items() for number in pair]
        note.write_bytes((array("Q", pairs) + stamp).tobytes())
    return sizes
