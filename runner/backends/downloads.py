"""The cache of downloaded files. Each is fetched once, whole and checked, for every backend."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from filelock import FileLock, Timeout

from runner.backends.programs import remedy_for
from runner.cancel import Cancel
from runner.errors import BuildError
from runner.files import digest
from runner.redact import without_credentials
from runner.settings import Settings

_TRIES = 3


@dataclass(frozen=True)
class Download:
    url: str
    #: "" where the index gives none.
    sha256: str = ""
    size: int = 0

    @property
    def name(self) -> str:
        return Path(unquote(urlsplit(self.url).path)).name


@contextmanager
def locked(path: Path, cancel: Cancel) -> Iterator[None]:
    """Keeps other threads and other runs out of one part of the cache."""
    lock = FileLock(path.with_name(f"{path.name}.lock"))
    while True:
        try:
            lock.acquire(timeout=0.2)
            break
        except Timeout:
            cancel.check()
    try:
        yield
    finally:
        lock.release()


def fetch(
    download: Download, settings: Settings, cancel: Cancel, received: Callable[[int], None]
) -> Path:
    """`received` is told how many bytes of this file are here so far."""
    import requests

    key = download.sha256[:24] or digest(without_credentials(download.url))
    folder = settings.cache("wheels") / key
    path = folder / download.name
    with locked(folder, cancel):
        if path.exists():
            return path
        folder.mkdir(exist_ok=True)
        draft = folder.with_suffix(".part")
        try:
            for _ in range(_TRIES):
                try:
                    _transfer(download, draft, settings, cancel, received)
                    draft.replace(path)
                    return path
                except requests.RequestException as error:
                    stalled = "timed out" in str(error)
                    cause = f"it stalled for {settings.stall_timeout} s" if stalled else str(error)
                    remedy = remedy_for(str(error))
                    if error.response is not None and error.response.status_code < 500:
                        break
        except OSError as error:
            cause, remedy = str(error.strerror or error), remedy_for(str(error))
        finally:
            draft.unlink(missing_ok=True)
    raise BuildError(f"could not download {download.name}: {cause}", remedy)


def _transfer(
    download: Download,
    draft: Path,
    settings: Settings,
    cancel: Cancel,
    received: Callable[[int], None],
) -> None:
    import requests

    sha = hashlib.sha256()
    with (
        requests.get(
            download.url,
            stream=True,
            timeout=settings.stall_timeout,
            auth=_credentials(download.url, settings),
            verify=str(settings.ca_bundle) if settings.ca_bundle else True,
        ) as response,
        draft.open("wb") as stream,
    ):
        response.raise_for_status()
        for chunk in response.iter_content(1 << 20):
            cancel.check()
            stream.write(chunk)
            sha.update(chunk)
            received(stream.tell())
    if download.sha256 and sha.hexdigest() != download.sha256:
        raise requests.RequestException("its checksum is not the one that the index gives")


def _credentials(url: str, settings: Settings) -> tuple[str, str] | None:
    """Those of a configured index on the very same server."""
    wanted = urlsplit(url)
    for index in map(urlsplit, settings.source_urls):
        server = (index.scheme, index.hostname, index.port)
        if index.username and server == (wanted.scheme, wanted.hostname, wanted.port):
            return unquote(index.username), unquote(index.password or "")
    return None
