"""Caches downloaded files. Each is fetched once, whole and checked, for every backend."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from filelock import FileLock, Timeout

from runner.build.programs import remedy_for
from runner.errors import BuildError
from runner.settings import Settings
from runner.util.cancel import Cancel
from runner.util.files import digest
from runner.util.redact import without_credentials

_RETRIES = 2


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
    """Keep other threads and other runs out of one part of the cache."""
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
    """Return the file's path in the cache, after downloading it if it is not there.

    `received` is told how many bytes of this file have arrived so far.
    """
    key = download.sha256[:24] or digest(without_credentials(download.url))
    folder = settings.cache("wheels") / key
    path = folder / download.name
    with locked(folder, cancel):
        if path.exists():
            return path
        folder.mkdir(exist_ok=True)
        draft = folder.with_suffix(".part")
        try:
            _transfer(download, draft, settings, cancel, received)
            return draft.replace(path)
        except OSError as error:  # The errors of requests are among these.
            cause = str(error.strerror or error)
            if "timed out" in cause:
                cause = f"it stalled for {settings.stall_timeout} s"
            message = f"could not download {download.name}: {cause}"
            raise BuildError(message, remedy_for(str(error))) from None
        finally:
            draft.unlink(missing_ok=True)


def _transfer(
    download: Download,
    draft: Path,
    settings: Settings,
    cancel: Cancel,
    received: Callable[[int], None],
) -> None:
    import requests
    from requests.adapters import HTTPAdapter
    from urllib3 import Retry

    retry = Retry(
        _RETRIES,
        status_forcelist=[429, *range(500, 600)],
        backoff_factor=0.5,
        respect_retry_after_header=False,  # Ctrl-C could not end a long wait.
        raise_on_status=False,
    )
    session = requests.Session()
    for scheme in ("http://", "https://"):
        session.mount(scheme, HTTPAdapter(max_retries=retry))
    sha = hashlib.sha256()
    with (
        session,
        session.get(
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
        raise OSError("its checksum is not the one that the index gives")


def _credentials(url: str, settings: Settings) -> tuple[str, str] | None:
    """Return the credentials of a configured index on the very same server."""
    wanted = urlsplit(url)
    for index in map(urlsplit, settings.source_urls):
        server = (index.scheme, index.hostname, index.port)
        if index.username and server == (wanted.scheme, wanted.hostname, wanted.port):
            return unquote(index.username), unquote(index.password or "")
    return None
