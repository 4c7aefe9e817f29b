"""Keeps credentials out of Dockerfiles, logs and results.

A URL may hold them in three places: before the host, in the query, and as conda's `/t/TOKEN`.
"""

import os
import re
from collections.abc import Callable, Mapping
from urllib.parse import unquote

from runner.agent.variables import is_secret

HIDDEN = "***"
_SHORTEST_SECRET = 8

# `host:8080/a@b` and `user:pass/word@host` differ only in what follows the colon. A signature has
# `N` for a port.
_PORT = r"""(?:\d{1,5}|N|\$\{\w+\}|\{\w*\})(?:[/,]|\?\w+=|['"][,:;)\]}])"""
_USER = rf"""[^/\s'":\[?#]{{0,256}}:(?!{_PORT})"""
_LOGIN = re.compile(
    r"://(?<!file://)("
    rf"{_USER}[^/\s]{{0,2048}}"
    # A password with a slash. After `ssh://git@host:` comes a path.
    rf"|(?<!ssh://){_USER}(?:(?!://)[^\s@]){{1,2048}}(?:@[^/\s]{{0,256}})?"
    r"""|[^/\s'"?#]{1,2048}"""
    r")@(?!sha256:)"
)
# A quote ends a URL in a message, unless it stands within a word.
_QUERY = re.compile(r"""\?([\w.-]{1,80}=(?:[^\s'"<>#,)]|['",)](?=\w)(?!\w{1,20}://))*)""")
_SIGNATURE = re.compile(r"(?i)(?:^|_)(?:sig|signature|pwd|jwt|accesskey\w*)$")
_SETTING = re.compile(r"(?i)\d{0,5}|true|false")
# Forums have `/t/TITLE/NUMBER`.
_CONDA_TOKEN = re.compile(
    r"""(://(?![\w-]{0,20}(?:discuss|forum))[^\s'"?#]{1,300}?)"""
    r"/t/(?!\d+(?![\w-]))(?=[\w-]{8}|[\w-]*[A-Z\d])([\w-]+)(?![\w-]|\.\w|/\d+(?![\w.-]))"
)


def _is_secret_field(name: str, value: str) -> bool:
    name = name.replace("-", "_")
    return (is_secret(name) or bool(_SIGNATURE.search(name))) and not _SETTING.fullmatch(value)


def _replace_credentials(text: str, by: Callable[[str], str]) -> str:
    """`by` is given each password or token, and returns its stand-in: "" for none."""

    def login(match: re.Match[str]) -> str:
        user, _, password = match[1].partition(":")
        mark = by(password or user)
        return f"://{mark}@" if mark else "://"

    def token(match: re.Match[str]) -> str:
        mark = by(match[2])
        return f"{match[1]}/t/{mark}" if mark else match[1]

    def query(match: re.Match[str]) -> str:
        fields = []
        for field in match[1].split("&"):
            name, _, value = field.partition("=")
            if not _is_secret_field(name, value):
                fields.append(field)
            elif mark := by(value):
                fields.append(f"{name}={mark}")
        return f"?{'&'.join(fields)}" if fields else ""

    if "@" in text:
        text = _LOGIN.sub(login, text)
    if "/t/" in text:
        text = _CONDA_TOKEN.sub(token, text)
    return _QUERY.sub(query, text) if "?" in text else text


def has_credentials(url: str) -> bool:
    return without_credentials(url) != url


def without_credentials(url: str) -> str:
    return _replace_credentials(url, lambda _: "")


def public_variables(variables: Mapping[str, str]) -> dict[str, str]:
    return {
        name: HIDDEN if is_secret(name) else without_credentials(value)
        for name, value in variables.items()
    }


class Redactor:
    """Hides credentials in URLs, and the secrets in this process's variables and those given."""

    def __init__(self, variables: Mapping[str, str] | None = None) -> None:
        secrets: set[str] = set()

        def learn(secret: str) -> str:
            secrets.update((secret, unquote(secret)))
            return ""

        for name, value in [*os.environ.items(), *(variables or {}).items()]:
            if is_secret(name) and not value.startswith("/"):
                secrets.add(value)
            _replace_credentials(value, learn)
        long_enough = (secret for secret in secrets if len(secret) >= _SHORTEST_SECRET)
        self._secrets = sorted(long_enough, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, HIDDEN)
        return _replace_credentials(text, lambda _: HIDDEN)
