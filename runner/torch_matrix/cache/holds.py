"""Keeps what a run uses from being removed, and notes when it was last used.

A part of the cache is named by its path within it, as `environments/torch2.6.0-0123456789abcdef`.
Whoever uses one holds it first and then looks whether it is there. Whoever removes one does so
within `unheld`. The name of a folder, as `installs`, holds all that is in it.
"""

import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

from torch_matrix.cache.locks import LockFile, lock_file
from torch_matrix.settings import Settings
from torch_matrix.util.files import write_atomically

#: The folder of the locks, of the times of last use, and of the sizes.
USAGE = "usage"
#: An image is named `images/TAG`.
IMAGES = "images"
#: Runs with other caches use the same engine, so images are also locked for the whole machine.
_IMAGE_LOCKS = Path("/tmp/torch-matrix-images.lock")
_JOB_HOLDS = "holds"


class Hold:
    """The parts of the cache that one piece of work uses. They stay until it is released."""

    def __init__(self, settings: Settings, *names: str | Path) -> None:
        """`names` are used at once."""
        self._settings = settings
        self._locks: dict[str, list[LockFile]] = {}
        self._used: set[str] = set()
        self._mutex = threading.Lock()
        self.use(*names)

    def __enter__(self) -> "Hold":
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    @property
    def names(self) -> list[str]:
        return list(self._locks)

    def keep(self, *names: str | Path) -> None:
        """Hold parts, by name or by any path within them, without counting that as a use."""
        with self._mutex:
            for name in _names_of(names, self._settings):
                if name not in self._locks:
                    self._locks[name] = files = []
                    with suppress(OSError):  # A cache that cannot be written can still be read.
                        for file in _lock_files(name, self._settings):
                            file.share(name)
                            files.append(file)

    def use(self, *names: str | Path) -> None:
        """Hold parts, and note that they are used now."""
        self.keep(*names)
        with self._mutex:
            new = set(_names_of(names, self._settings)) - self._used
            self._used |= new
            _touch(new, self._settings)

    def release(self) -> None:
        with self._mutex:
            _touch(self._used, self._settings)
            for name, files in self._locks.items():
                for file in files:
                    file.release(name)
            self._locks, self._used = {}, set()


@contextmanager
def unheld(name: str, settings: Settings) -> Iterator[bool]:
    """Yield whether no run holds a part. If so, none can until the block ends."""
    with ExitStack() as stack:
        yield all(
            stack.enter_context(file.exclusive(lock))
            for lock in dict.fromkeys([name.partition("/")[0], name])
            for file in _lock_files(lock, settings)
        )


def is_held(name: str, settings: Settings) -> bool:
    with unheld(name, settings) as is_free:
        return not is_free


def hold_for_job(names: Iterable[str], job_folder: Path) -> None:
    """Hold parts for as long as a job's folder exists: a job outlives the run that submits it."""
    write_atomically(job_folder / _JOB_HOLDS, "\n".join(names))


def held_by_jobs(settings: Settings) -> set[str]:
    names: set[str] = set()
    for file in settings.cache_dir.glob(f"jobs/*/*/{_JOB_HOLDS}"):
        with suppress(FileNotFoundError):
            names.update(file.read_text("utf-8").splitlines())
    return names


def last_use(name: str, settings: Settings) -> float:
    """Return the time at which a run last used a part, or 0 if none is known to have."""
    try:
        return note_on(name, "used", settings).stat().st_mtime
    except OSError:
        return 0


def note_on(name: str, kind: str, settings: Settings) -> Path:
    """Return the file that tells something about a part: `used`, its `size`, or `made` here."""
    return settings.cache_dir / USAGE / f"{quote(name, safe='')}.{kind}"


def _lock_files(name: str, settings: Settings) -> Iterator[LockFile]:
    yield lock_file(settings.cache(USAGE) / "locks")
    if name.startswith(f"{IMAGES}/"):
        yield lock_file(_IMAGE_LOCKS)


def _names_of(things: Iterable[str | Path], settings: Settings) -> Iterator[str]:
    """Yield the names of parts. A path outside the cache has none."""
    for thing in things:
        if isinstance(thing, str):
            yield thing
        elif thing.is_relative_to(settings.cache_dir):
            yield "/".join(thing.relative_to(settings.cache_dir).parts[:2])


def _touch(names: Iterable[str], settings: Settings) -> None:
    for name in names:
        with suppress(OSError):
            note_on(name, "used", settings).touch()
