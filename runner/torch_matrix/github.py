"""Reads an issue's thread, and a workflow's artifact, through GitHub's API."""

import io
import os
import re
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, urlsplit

from torch_matrix.errors import InputError, MatrixError

if TYPE_CHECKING:
    from requests import Response, Session

_PATH = re.compile(
    r"/(?!\.+/)([\w.-]+)/(?!\.+/)([\w.-]+)/(?:issues|pull)/(\d{1,12})(?:/\w*)?", re.ASCII
)
_MOST_PAGES = 30
_LONGEST_WAIT = 60
_TRIES = 3
_TOKEN_REMEDY = "Set GH_TOKEN or GITHUB_TOKEN to a token that can read the repository."
_ARTIFACT_REMEDY = "Give the job `permissions: {contents: read, actions: read}`."


def is_address(text: str) -> bool:
    return re.match(r"https?://|github\.com/", text, re.IGNORECASE) is not None


def read_issue(address: str) -> str:
    """Return an issue's title and all that its author wrote in the thread.

    Other people's comments are about other machines. An address of a comment gives its author's.
    """
    url, token, comment = _locate(address)
    with _session(
        url, token, "Check the network and HTTPS_PROXY, or save the report as a file."
    ) as session:
        issue = _get(session, url).json()
        pages = _pages(session, f"{url}/comments?per_page=100")
        posts = [issue, *(post for page in pages for post in page)]
        chosen = [post for post in posts if str(post.get("id")) == comment] if comment else posts
        if not chosen:
            raise InputError(f"the issue has no comment {comment}", "It may have been deleted.")
        own = [post["body"] or "" for post in posts if _author(post) == _author(chosen[0])]
        title = [issue["title"]] if _author(issue) == _author(chosen[0]) else []
    return "\n\n".join([*title, *own])


def read_artifact(name: str, file: str, branch: str, before_run: int, token: str) -> bytes | None:
    """Return a file of the newest artifact of this name that a run on `branch` uploaded.

    The repository is that of the running workflow. Runs from `before_run` on do not count.
    """
    api, repository = os.environ["GITHUB_API_URL"], os.environ["GITHUB_REPOSITORY"]
    url = f"{api}/repos/{repository}/actions/artifacts"
    with _session(url, token, "Try again later.") as session:
        pages = _pages(session, f"{url}?per_page=100&name={quote(name)}", "artifact")
        # They are seen to come newest first, which GitHub does not promise.
        listed = (artifact for page in islice(pages, 10) for artifact in page["artifacts"])
        found = [
            (run["id"], artifact["id"])
            for artifact in listed
            if not artifact["expired"] and (run := artifact.get("workflow_run"))
            if run["head_branch"] == branch and run["id"] < before_run
            if run["head_repository_id"] == run["repository_id"]  # A fork has such a branch too.
        ]
        if not found:
            return None
        # It redirects to a store of files, to which requests does not pass the token.
        archive = _get(session, f"{url}/{max(found)[1]}/zip", "artifact").content
        return zipfile.ZipFile(io.BytesIO(archive)).read(file)


@contextmanager
def _session(url: str, token: str, remedy: str) -> Iterator["Session"]:
    """Open a session, and turn its faults into errors. `remedy` is for a server out of reach."""
    import requests  # Slow to import, and a pasted report needs none.

    host = urlsplit(url).hostname
    with requests.Session() as session:
        session.headers["Accept"] = "application/vnd.github+json"
        if token:
            session.headers["Authorization"] = f"Bearer {token}"
        try:
            yield session
        except (KeyError, TypeError, AttributeError, requests.JSONDecodeError, zipfile.BadZipFile):
            raise MatrixError(f"{host} did not answer as GitHub does") from None
        except (requests.RequestException, UnicodeError) as error:
            # Its text may hold the token.
            raise MatrixError(f"cannot reach {host}: {type(error).__name__}", remedy) from None


def _locate(address: str) -> tuple[str, str, str]:
    """Return the issue's URL in the API, the token for that server, and any comment's number."""
    server = os.environ.get("GITHUB_SERVER_URL") or "https://github.com"
    api = os.environ.get("GITHUB_API_URL") or "https://api.github.com"
    token = (os.environ.get("GH_TOKEN") or os.environ.get("GITHUB_TOKEN") or "").strip()
    parts = re.fullmatch(r"(?:\w+://)?(?:www\.)?([^/]+)([^?#]*)[^#]*(?:#(.*))?", address.strip())
    path = _PATH.fullmatch(parts[2]) if parts else None
    if not parts or not path:
        raise InputError(
            "that is not the address of an issue",
            "Write it like https://github.com/OWNER/REPOSITORY/issues/123, or give a file.",
        )
    if parts[1].lower() not in (urlsplit(server).netloc, urlsplit(api).netloc):
        if parts[1].lower() != "github.com":
            raise InputError(
                "that address is not on GitHub",
                "For GitHub Enterprise, set GITHUB_SERVER_URL and GITHUB_API_URL.",
            )
        api, token = "https://api.github.com", ""  # The token is the other server's.
    comment = re.fullmatch(r"issuecomment-(\d+)", parts[3] or "")
    url = f"{api.rstrip('/')}/repos/{path[1]}/{path[2]}/issues/{path[3]}"
    return url, token, comment[1] if comment else ""


def _pages(session: "Session", url: str, kind: str = "issue") -> Iterator[Any]:
    origin, items = urlsplit(url)[:2], "comments" if kind == "issue" else "artifacts"
    for _ in range(_MOST_PAGES):
        response = _get(session, url, kind)
        yield response.json()
        if "next" not in response.links:
            return
        url = response.links["next"]["url"]
        if urlsplit(url)[:2] != origin:
            raise MatrixError(f"the next page of {items} is on another host, and was not read")
    remedy = "Save the report as a file." if kind == "issue" else ""
    raise InputError(f"there are more than {_MOST_PAGES} pages of {items}", remedy)


def _author(post: dict[str, Any]) -> str:
    return str((post.get("user") or {}).get("login"))


def _get(session: "Session", url: str, kind: str = "issue") -> "Response":
    """Fetch a page about an `issue` or an `artifact`. Short troubles are waited out."""
    remedy = _TOKEN_REMEDY if kind == "issue" else _ARTIFACT_REMEDY
    for tries_left in reversed(range(_TRIES)):
        response = session.get(url, timeout=30)
        wait = _rate_limit(response)
        if wait is not None and (wait > _LONGEST_WAIT or not tries_left):
            raise MatrixError(
                f"GitHub's rate limit is used up for another {wait // 60 + 1} min",
                "Try again then." if "Authorization" in session.headers else remedy,
            )
        if wait is None and (response.status_code < 500 or not tries_left):
            break
        time.sleep(1 if wait is None else wait)
    if response.status_code in (401, 403):
        raise InputError(f"GitHub refused access ({response.status_code})", remedy)
    if response.status_code in (404, 410):
        raise InputError(f"GitHub has no such {kind}, or it is private", remedy)
    if not response.ok:
        raise MatrixError(f"GitHub answered with status {response.status_code}", "Try again later.")
    return response


def _rate_limit(response: "Response") -> int | None:
    """Return the seconds to wait, if the answer says that a rate limit was reached."""
    headers = response.headers
    if response.status_code not in (403, 429):
        return None
    if headers.get("Retry-After", "").isdecimal():
        return int(headers["Retry-After"])
    reset = headers.get("X-RateLimit-Reset", "")
    if headers.get("X-RateLimit-Remaining") == "0" and reset.isdecimal():
        return max(0, int(reset) - int(time.time())) + 1
    # GitHub asks for a minute's pause where it names no time.
    return (
        _LONGEST_WAIT + 1 if response.status_code == 429 or "rate limit" in response.text else None
    )
