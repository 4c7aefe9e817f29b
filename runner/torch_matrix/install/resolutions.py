"""Remembers which folder of packages each request came to, and for how long that holds."""

import time
from collections.abc import Callable
from pathlib import Path

from torch_matrix.build.downloads import locked
from torch_matrix.errors import BuildError
from torch_matrix.settings import Settings
from torch_matrix.util.cancel import Cancel
from torch_matrix.util.files import write_atomically
from torch_matrix.uv import Uv, is_index_trouble

_DAY = 24 * 3600

#: Installs what a request comes to now, and returns the folder.
Resolve = Callable[[Uv], Path]


class Resolutions:
    """A resolution holds until midnight, UTC, and for the whole of the run that first uses it."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self._began = settings, time.time()
        self._anew: bool | None = None
        #: For each request of this run: its folder, and why that is out of date, if it is.
        self._answers: dict[str, tuple[Path, str]] = {}

    def choose(self, anew: bool) -> None:
        """Say whether no earlier run's resolution holds. Only the first call counts."""
        if self._anew is None:
            self._anew = anew

    def is_current(self, file: Path) -> bool:
        """Return whether a file that tells of a resolution was written late enough to hold."""
        since = self._began if self._anew else self._began // _DAY * _DAY
        return file.exists() and file.stat().st_mtime >= since

    def once(self, key: str, resolve: Resolve, cancel: Cancel) -> Path:
        """Return the folder for a request that is never resolved again."""
        with locked(self._file(key), cancel):
            return self._last(key) or self._keep(key, resolve(Uv(self._settings, cancel)))

    def daily(
        self, key: str, resolve: Resolve, cancel: Cancel, built: Path | None = None
    ) -> tuple[Path, str]:
        """Return today's folder for a request. Without an index, return the last one, and why.

        `built` stands for the last resolution where there has been none since the build.
        """
        with locked(self._file(key), cancel):
            if key not in self._answers or not self._answers[key][0].is_dir():
                self._answers[key] = self._todays(key, resolve, cancel, built)
            return self._answers[key]

    def _todays(
        self, key: str, resolve: Resolve, cancel: Cancel, built: Path | None
    ) -> tuple[Path, str]:
        last = self._last(key)
        if last and self.is_current(self._file(key)):
            return last, ""
        last = last or built
        try:
            return self._keep(key, resolve(Uv(self._settings, cancel, last is not None))), ""
        except BuildError as error:
            if last is None or not is_index_trouble(error):
                raise
            return last, error.message

    def _file(self, key: str) -> Path:
        return self._settings.cache("installs") / f"resolution-{key}"

    def _last(self, key: str) -> Path | None:
        file = self._file(key)
        folder = file.with_name(file.read_text()) if file.exists() else None
        return folder if folder and folder.is_dir() else None

    def _keep(self, key: str, folder: Path) -> Path:
        write_atomically(self._file(key), folder.name)
        return folder
