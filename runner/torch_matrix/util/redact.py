"""Keeps credentials out of Dockerfiles, logs and results.

A URL may hold them in three places: before the host, in the query, and as conda's `/t/TOKEN`.
"""

import json
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any
from urllib.parse import unquote

from torch_matrix.agent.variables import is_secret

HIDDEN = "***"
_SHORTEST_SECRET = 8
#: A start or an end of a secret that is this long is hidden too: a program may have cut it.
_SHORTEST_PART = 12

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
# `pad_token` and `sort_key` are a model's settings.
_PLAIN_PARAMETER = re.compile(
    r"(?i)tokens|^(key|pass)$|(pad|[be]os|unk|mask|sep|cls|start|end|stop|special)_token"
    r"|(sort|data|input|output|label|text|image|metric|model|state|dict|cache)_key|_pass$"
)
# `--name value` or `name=value`. The value is not consumed, since it may hold another.
_OPTION = re.compile(r"""(?<![\w.-])(?:--|(?=[\w.-]+=))([\w.-]+)[ =]['"]?(?=([^\s'"-][^\s'"]*))""")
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
    """Replace each password or token with what `by` returns for it; "" removes it."""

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


def secret_parameters(params: Mapping[str, Sequence[Any]]) -> list[str]:
    """Return the values of the parameters that are named like secrets."""
    return [
        value
        for name, values in params.items()
        if is_secret(name.replace("-", "_")) and not _PLAIN_PARAMETER.search(name)
        for value in values
        if isinstance(value, str) and not value.startswith(("/", "<", "["))
    ]


def public_parameters(
    params: Mapping[str, Sequence[Any]], variables: Mapping[str, str]
) -> dict[str, dict[str, str]]:
    """For each parameter, map the `repr` of each value that holds a secret to what is shown."""
    hidden: dict[str, dict[str, str]] = {}
    if not params:
        return hidden
    hide = Redactor(variables, secret_parameters(params))
    for name, values in params.items():
        for value in values:
            text = value if isinstance(value, str) else json.dumps(value)
            if hide(text) != text:
                taken = hidden.setdefault(name, {})
                # Values that differ must stay different, or their cells would be one.
                number = f" ({len(taken) + 1})" if hide(text) in taken.values() else ""
                taken[repr(value)] = hide(text) + number
    return hidden


def public_arguments(words: Sequence[str], variables: Mapping[str, str]) -> list[str]:
    """Hide the secrets in a command, such as the values of `--api-key X` and `HF_TOKEN=X`."""
    options: dict[str, list[str]] = {}
    for name, value in _OPTION.findall(" ".join(words)):
        options.setdefault(name.replace(".", "_"), []).append(value)
    return list(map(Redactor(variables, secret_parameters(options)), words))


class Redactor:
    """Hides credentials in URLs, and the secrets in this process's variables and those given."""

    def __init__(
        self, variables: Mapping[str, str] | None = None, more: Iterable[str] = ()
    ) -> None:
        secrets = set(more)

        def learn(secret: str) -> str:
            secrets.update((secret, unquote(secret)))
            return ""

        for name, value in [*os.environ.items(), *(variables or {}).items()]:
            if is_secret(name) and not value.startswith("/"):
                secrets.update((value, repr(value)[1:-1], *value.splitlines()))
            _replace_credentials(value, learn)
        long_enough = (secret for secret in secrets if len(secret) >= _SHORTEST_SECRET)
        self._secrets = sorted(long_enough, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, HIDDEN)
        for secret in self._secrets:
            if secret[:_SHORTEST_PART] in text:
                text = _without_starts(text, secret)
            if secret[-_SHORTEST_PART:] in text:
                text = _without_starts(text[::-1], secret[::-1])[::-1]
        return _replace_credentials(text, lambda _: HIDDEN)


def _without_starts(text: str, secret: str) -> str:
    """Hide each stretch of a text that the secret starts with, if it is long enough."""
    kept, position = [], 0
    while (start := text.find(secret[:_SHORTEST_PART], position)) >= 0:
        kept.append(text[position:start])
        shared = os.path.commonprefix([text[start : start + len(secret)], secret])  # noqa: RUF071
        position = start + len(shared)
    return HIDDEN.join([*kept, text[position:]])
