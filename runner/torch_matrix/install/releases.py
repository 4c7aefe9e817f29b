"""Asks the package indexes which releases a package has."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from html.parser import HTMLParser
from urllib.parse import unquote, urlsplit

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from torch_matrix.build.programs import remedy_for
from torch_matrix.errors import MatrixError
from torch_matrix.model.environment import Environment
from torch_matrix.settings import Settings
from torch_matrix.util.redact import without_credentials

_DEFAULT_INDEX = "https://pypi.org/simple"
_JSON = "application/vnd.pypi.simple.v1+json"


@dataclass(frozen=True)
class ReleaseFile:
    """A wheel or a source archive."""

    version: Version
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
    files = []
    for page in (*pages, *settings.find_links, *env.packages.links):
        for entry in _entries(page, settings):
            with suppress(ValueError):  # Eggs, installers and versions of no standard form.
                file = str(entry["filename"])
                parse = parse_wheel_filename if file.endswith(".whl") else parse_sdist_filename
                found, version, *_ = parse(file)
                if found == name:
                    python, when = (entry.get(k) or "" for k in ("requires-python", "upload-time"))
                    files.append(ReleaseFile(version, python, bool(entry.get("yanked")), when))
    return files


def _entries(page: str, settings: Settings) -> Sequence[dict[str, str]]:
    """Return the files that a page or a folder lists, as the JSON form of an index has them."""
    import requests

    if not page.startswith(("http://", "https://")):
        return list(_entries_on_disk(unquote(urlsplit(page).path) if "://" in page else page))
    try:
        response = requests.get(
            page,
            headers={"Accept": f"{_JSON}, text/html;q=0.1"},
            timeout=settings.stall_timeout,
            verify=str(settings.ca_bundle) if settings.ca_bundle else True,
        )
        if response.status_code == 404:
            return []
        response.raise_for_status()
        if response.headers.get("Content-Type", "").startswith(_JSON):
            return list(response.json()["files"])
    except OSError as error:  # The errors of requests are among these.
        cause = without_credentials(f"could not read {page}: {error}")
        raise MatrixError(cause, remedy_for(str(error))) from None
    return _Links.of(response.text)


def _entries_on_disk(path: str) -> Iterator[dict[str, str]]:
    page = os.path.join(path, "index.html") if os.path.isdir(path) else path
    if os.path.isfile(page):
        with open(page, encoding="utf-8", errors="replace") as stream:
            yield from _Links.of(stream.read())
    elif os.path.isdir(path):
        yield from ({"filename": file} for file in os.listdir(path))


class _Links(HTMLParser):
    """Collects the links of an index's HTML form."""

    entries: list[dict[str, str]]

    @classmethod
    def of(cls, text: str) -> list[dict[str, str]]:
        links = cls()
        links.entries = []
        links.feed(text)
        return links.entries

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        entry = {name.removeprefix("data-"): value or "" for name, value in attrs}
        if tag == "a" and "href" in entry:
            entry["filename"] = unquote(urlsplit(entry["href"]).path.rpartition("/")[2])
            self.entries.append(entry | {"yanked": "yes" if "yanked" in entry else ""})
