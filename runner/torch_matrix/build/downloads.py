"""Caches downloaded files. Each is fetched once, whole and checked, for every backend."""

import hashlib
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote, urlsplit

from filelock import FileLock, Timeout

from torch_matrix.errors import BuildError
from torch_matrix.settings import Settings
from torch_matrix.util.build_logs import remedy_for
from torch_matrix.util.cancel import Cancel
from torch_matrix.util.files import digest
from torch_matrix.util.logs import logger
from torch_matrix.util.redact import without_credentials
from torch_matrix.uv import File

_ATTEMPTS = 3
#: What servers have said. The forecast asks first, and the build needs the same answers.
_sizes: dict[File, int] = {}


class _ChecksumError(OSError):
    """The file that arrived is not the one that the index lists."""


def locked(path: Path, cancel: Cancel) -> AbstractContextManager[object]:
    """Lock one part of the cache against other threads and runs, for a `with` block."""
    lock = FileLock(path.with_name(f"{path.name}.lock"))
    while True:
        try:
            return lock.acquire(timeout=0.2)
        except Timeout:
            cancel.check()


def cache_path(download: File, settings: Settings) -> Path:
    key = download.sha256[:24] or digest(without_credentials(download.url))
    return settings.cache_dir / "wheels" / key / download.name


def with_size(download: File, settings: Settings) -> File:
    """Return a file with its size, which not every index lists."""
    if not download.size and download not in _sizes:
        _sizes[download] = remote_size(download, settings)
    return replace(download, size=download.size or _sizes[download])


def remote_size(download: File, settings: Settings) -> int:
    """Ask the server for the size of a file. Return 0 if it does not tell."""
    import requests

    if download.on_disk:
        return download.on_disk.stat().st_size if download.on_disk.is_file() else 0
    try:
        response = requests.head(
            download.url,
            allow_redirects=True,
            timeout=5,
            auth=_credentials(download.url, settings),
            verify=settings.verify,
        )
        return int(response.headers.get("Content-Length", 0)) if response.ok else 0
    except (OSError, ValueError):
        return 0


def fetch(
    download: File, settings: Settings, cancel: Cancel, on_progress: Callable[[int], None]
) -> Path:
    """Return the file's path in the cache, after downloading it if it is not there.

    `on_progress` is told how many bytes of this file have arrived so far.
    """
    if download.on_disk:
        if not download.on_disk.is_file():
            raise BuildError(f"there is no file {download.on_disk}")
        return download.on_disk
    settings.cache("wheels")
    path = cache_path(download, settings)
    folder = path.parent
    with locked(folder, cancel):
        if path.exists():
            return path
        folder.mkdir(exist_ok=True)
        partial = folder.with_suffix(".part")
        try:
            _retry(lambda: _transfer(download, partial, settings, cancel, on_progress), cancel)
            return partial.replace(path)
        except OSError as error:  # The errors of requests are among these.
            cause = str(error.strerror or error)
            if "timed out" in cause:
                cause = f"it stalled for {settings.stall_timeout} s"
            message = f"could not download {download.name}: {without_credentials(cause)}"
            raise BuildError(message, remedy_for(str(error))) from None
        finally:
            partial.unlink(missing_ok=True)


def _retry(transfer: Callable[[], None], cancel: Cancel) -> None:
    """Repeat a transfer that the network or the server broke. urllib3 never retries a body."""
    from requests import RequestException

    for attempt in range(1, _ATTEMPTS + 1):
        try:
            transfer()
            return
        except (RequestException, _ChecksumError) as error:
            status = getattr(getattr(error, "response", None), "status_code", 0)
            if attempt == _ATTEMPTS or (400 <= status < 500 and status != 429):
                raise
            logger.debug("Retrying the download after %s", type(error).__name__)
            time.sleep(attempt / 2)
            cancel.check()


def _transfer(
    download: File,
    partial: Path,
    settings: Settings,
    cancel: Cancel,
    on_progress: Callable[[int], None],
) -> None:
    import requests

    logger.debug("Downloading %s", without_credentials(download.url))
    sha = hashlib.sha256()
    with (
        requests.get(
            download.url,
            stream=True,
            timeout=settings.stall_timeout,
            auth=_credentials(download.url, settings),
            verify=settings.verify,
        ) as response,
        partial.open("wb") as stream,
    ):
        response.raise_for_status()
        for chunk in response.iter_content(1 << 20):
            cancel.check()
            stream.write(chunk)
            sha.update(chunk)
            on_progress(stream.tell())
    if download.sha256 and sha.hexdigest() != download.sha256:
        raise _ChecksumError("its checksum is not the one that the index gives")


def _credentials(url: str, settings: Settings) -> tuple[str, str] | None:
    """Return the credentials of a configured index on the very same server."""
    wanted = urlsplit(url)
    for index in map(urlsplit, settings.source_urls):
        server = (index.scheme, index.hostname, index.port)
        if index.username and server == (wanted.scheme, wanted.hostname, wanted.port):
            return unquote(index.username), unquote(index.password or "")
    return None
