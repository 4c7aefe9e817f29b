"""Reads an issue's thread through GitHub's API."""

import os
import re
import time
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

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


def is_address(text: str) -> bool:
    return re.match(r"https?://|github\.com/", text, re.IGNORECASE) is not None


def read_issue(address: str) -> str:
    """Return an issue's title and all that its author wrote in the thread.

    Other people's comments are about other machines. An address of a comment gives its author's.
    """
    import requests  # Slow to import, and a pasted report needs none.

    url, token, comment = _locate(address)
    with requests.Session() as session:
        session.headers["Accept"] = "application/vnd.github+json"
        if token:
            session.headers["Authorization"] = f"Bearer {token}"
        try:
            issue = _get(session, url).json()
            posts = [issue, *_comments(session, f"{url}/comments?per_page=100")]
            chosen = (
                [post for post in posts if str(post.get("id")) == comment] if comment else posts
            )
            if not chosen:
                raise InputError(f"the issue has no comment {comment}", "It may have been deleted.")
            own = [post["body"] or "" for post in posts if _author(post) == _author(chosen[0])]
            title = [issue["title"]] if _author(issue) == _author(chosen[0]) else []
        except (KeyError, TypeError, AttributeError, requests.JSONDecodeError):
            raise MatrixError(f"{urlsplit(url).hostname} did not answer as GitHub does") from None
        except (requests.RequestException, UnicodeError) as error:
            # Its text may hold the token.
            raise MatrixError(
                f"cannot reach {urlsplit(url).hostname}: {type(error).__name__}",
                "Check the network and HTTPS_PROXY, or save the report as a file.",
            ) from None
    return "\n\n".join([*title, *own])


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


def _comments(session: "Session", url: str) -> list[dict[str, Any]]:
    comments, origin = [], urlsplit(url)[:2]
    for _ in range(_MOST_PAGES):
        response = _get(session, url)
        comments += response.json()
        if "next" not in response.links:
            return comments
        url = response.links["next"]["url"]
        if urlsplit(url)[:2] != origin:
            raise MatrixError("the next page of comments is on another host, and was not read")
    raise InputError(
        f"the thread has more than {_MOST_PAGES} pages of comments", "Save the report as a file."
    )


def _author(post: dict[str, Any]) -> str:
    return str((post.get("user") or {}).get("login"))


def _get(session: "Session", url: str) -> "Response":
    """Fetch a page. A short rate limit or a fault of the server is waited out."""
    for tries_left in reversed(range(_TRIES)):
        response = session.get(url, timeout=30)
        wait = _rate_limit(response)
        if wait is not None and (wait > _LONGEST_WAIT or not tries_left):
            raise MatrixError(
                f"GitHub's rate limit is used up for another {wait // 60 + 1} min",
                "Try again then." if "Authorization" in session.headers else _TOKEN_REMEDY,
            )
        if wait is None and (response.status_code < 500 or not tries_left):
            break
        time.sleep(1 if wait is None else wait)
    if response.status_code in (401, 403):
        raise InputError(f"GitHub refused access ({response.status_code})", _TOKEN_REMEDY)
    if response.status_code in (404, 410):
        raise InputError("GitHub has no such issue, or it is private", _TOKEN_REMEDY)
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
