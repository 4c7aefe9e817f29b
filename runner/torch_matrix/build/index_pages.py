"""Reads the files that a page of a package index, a `--find-links` page or a folder lists."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from html.parser import HTMLParser
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.tags import Tag
from packaging.utils import parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from torch_matrix.errors import MatrixError
from torch_matrix.model.environment import Environment
from torch_matrix.settings import Settings
from torch_matrix.util.build_logs import remedy_for
from torch_matrix.util.redact import without_credentials

_DEFAULT_INDEX = "https://pypi.org/simple"
_JSON = "application/vnd.pypi.simple.v1+json"

#: A file as the JSON form of an index describes it.
_Entry = dict[str, Any]


@dataclass(frozen=True)
class ReleaseFile:
    """A wheel or a source archive."""

    package: str
    version: Version
    #: Empty for a source archive.
    tags: frozenset[Tag]
    #: Without credentials.
    url: str
    has_hash: bool
    requires_python: str
    is_yanked: bool
    #: UTC, ISO 8601; "" where the index does not say.
    uploaded: str

    def suits(self, python: str) -> bool:
        try:
            return SpecifierSet(self.requires_python).contains(python, prereleases=True)
        except InvalidSpecifier:
            return True


def release_files(name: str, env: Environment, settings: Settings) -> list[ReleaseFile]:
    """Return the files of a package, by its canonical name, from all the environment's sources."""
    indexes = [*settings.extra_indexes, *env.packages.indexes, settings.index or _DEFAULT_INDEX]
    pages = [f"{index.rstrip('/')}/{name}/" for index in indexes]
    pages += [*settings.find_links, *env.packages.links]
    return [file for page in pages for file in read_page(page, settings) if file.package == name]


def read_page(page: str, settings: Settings) -> list[ReleaseFile]:
    """Return the files of a page or a folder; none if there is no such page."""
    if page.startswith(("http://", "https://")):
        base, entries = _download(page, settings)
    else:
        base, entries = _read_from_disk(unquote(urlsplit(page).path) if "://" in page else page)
    return list(_files(base, entries))


def _files(base: str, entries: list[_Entry]) -> Iterator[ReleaseFile]:
    for entry in entries:
        name = entry["filename"]
        with suppress(ValueError):  # Eggs, installers and versions of no standard form.
            if name.endswith(".whl"):
                package, version, _, tags = parse_wheel_filename(name)
            else:
                (package, version), tags = parse_sdist_filename(name), frozenset()
            yield ReleaseFile(
                package,
                version,
                tags,
                without_credentials(urljoin(base, entry["url"])),
                has_hash=bool(entry.get("hashes")),
                requires_python=entry.get("requires-python") or "",
                is_yanked=bool(entry.get("yanked")),
                uploaded=entry.get("upload-time") or "",
            )


def _download(page: str, settings: Settings) -> tuple[str, list[_Entry]]:
    """Return the address that a page was found at, and its entries."""
    import requests

    try:
        response = requests.get(
            page,
            headers={"Accept": f"{_JSON}, text/html;q=0.1"},
            timeout=settings.stall_timeout,
            verify=settings.verify,
        )
        # PyTorch's index, like any on S3, answers 403 for a package that it lacks:
        # https://docs.astral.sh/uv/concepts/indexes/#ignoring-error-codes-when-searching-across-indexes
        is_anonymous = "Authorization" not in response.request.headers
        if response.status_code == 404 or (response.status_code == 403 and is_anonymous):
            return page, []
        response.raise_for_status()
        if response.headers.get("Content-Type", "").startswith(_JSON):
            return response.url, response.json()["files"]
    except OSError as error:  # The errors of requests are among these.
        cause = without_credentials(f"could not read {page}: {error}")
        raise MatrixError(cause, remedy_for(str(error))) from None
    return response.url, _Links(response.text).entries


def _read_from_disk(name: str) -> tuple[str, list[_Entry]]:
    path = Path(name).absolute()
    page = path / "index.html" if path.is_dir() else path
    if page.is_file():
        return page.as_uri(), _Links(page.read_text("utf-8", "replace")).entries
    return "", [{"filename": file.name, "url": file.as_uri()} for file in path.glob("*")]


class _Links(HTMLParser):
    """Collects the entries of an index's HTML form."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self.entries: list[_Entry] = []
        self.feed(text)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {name.removeprefix("data-"): value or "" for name, value in attrs}
        if tag == "a" and "href" in given:
            url, fragment = urldefrag(given["href"])
            name = unquote(urlsplit(url).path.rpartition("/")[2])
            derived = {
                "filename": name,
                "url": url,
                "hashes": fragment,
                "yanked": "yanked" in given,
            }
            self.entries.append(given | derived)
