"""Keeps credentials out of Dockerfiles, logs and results.

A URL may hold them in three places: before the host, in the query, and as conda's `/t/TOKEN`.
"""

import json
import os
import re
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from urllib.parse import quote, unquote

from torch_matrix.agent.variables import is_secret
from torch_matrix.util.secret_values import ISSUED_TOKEN, is_secret_value

HIDDEN = "***"
#: A shorter secret could be any word of a log, so it is hidden only where it stands as a secret.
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
_SETTING = re.compile(r"(?i)\d{0,5}|true|false")
# Forums have `/t/TITLE/NUMBER`.
_CONDA_TOKEN = re.compile(
    r"""(://(?![\w-]{0,20}(?:discuss|forum))[^\s'"?#]{1,300}?)"""
    r"/t/(?!\d+(?![\w-]))(?=[\w-]{8}|[\w-]*[A-Z\d])([\w-]+)(?![\w-]|\.\w|/\d+(?![\w.-]))"
)

# `--name`, `-name`, or `SECTION.NAME` as yacs takes it. The next word is its value.
_OPTION = re.compile(r"--?[A-Za-z][\w.-]+|[A-Z_]+(\.[A-Z_]+)+")
_ASSIGNMENT = re.compile(r"[-+]{0,2}([\w.-]+)=(.*)", re.DOTALL)
# `name="value"`, `"name": "value"` or `["name"] = "value"`, in code or JSON.
_LITERAL = re.compile(r"""(?<![\w.-])([\w.-]+)['"]?\]? ?[=:] ?(?=(['"])(.{1,4096}?)\2)""")
AFTER_A_PHRASE = re.compile(
    r"""(?:(?i:authorization: ?\w+|bearer|api-key:|-token:) |wandb login (?:--\S+ )*"""
    r"""|(?:curl .{0,200}?-u |--(?:user|login|auth|creds?|credentials)[ =])[^\s:]+:(?!\d{1,5}\b))"""
    r"""([^\s'"$;&-][^\s'";&]{3,})"""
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


def secrets_in_value(name: str, value: str) -> set[str]:
    """Return the value if it is a secret, and the passwords and tokens within it."""
    found = {value} if is_secret_value(name, value) else set()

    def keep(secret: str) -> str:
        if not secret.startswith(("$", "{")) and secret != "git":  # As in `ssh://git@`.
            found.update((secret, unquote(secret)))
        return ""

    _replace_credentials(value, keep)
    return found.union(ISSUED_TOKEN.findall(value))


def secrets_in_command(words: Sequence[str]) -> set[str]:
    """Return the secrets in a command, such as the values of `--api-key X` and `HF_TOKEN=X`."""
    found = set(AFTER_A_PHRASE.findall(" ".join(words)))
    for name, value in _named_values(words):
        found |= secrets_in_value(name, value)
    return found


def _named_values(words: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield each word of a command, or part of one, with the name that it is given, if any."""
    program = ""
    for before, word in zip(["", *words], words, strict=False):
        is_value = _OPTION.fullmatch(before) and not word.startswith("-")
        yield (before if is_value else ""), word
        yield from ((match[1], match[3]) for match in _LITERAL.finditer(word))
        is_script = bool(re.fullmatch(r"-[a-z]*c", before))
        if not is_script:
            for part in {word, *word.split(",")}:
                if match := _ASSIGNMENT.fullmatch(part):
                    yield match[1], match[2]
                    if inner := _ASSIGNMENT.fullmatch(match[2]):  # `--env=NAME=VALUE`
                        yield inner[1], inner[2]
        if re.search(r"[\s;]", word) and not (is_script and "python" in program):
            inner_words = _shell_words(word)
            if word not in inner_words:
                yield from _named_values(inner_words)
        if not word.startswith("-"):
            program = word


def _shell_words(script: str) -> list[str]:
    lexer = shlex.shlex(script.replace("\\\n", " "), posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        return list(lexer)
    except ValueError:  # A quote is not closed, as in prose.
        return re.findall(r"""[^\s'";]+""", script)


def public_variables(variables: Mapping[str, str]) -> dict[str, str]:
    return {
        name: HIDDEN if is_secret_value(name, value) else public_text(without_credentials(value))
        for name, value in variables.items()
    }


def public_text(text: str, command: Sequence[str] = ()) -> str:
    """Hide the secrets in a message that may quote a command, or a piece of one."""
    return Redactor(more=secrets_in_command([*command, "-c", text]))(text)


class Redactor:
    """Hides the secrets given, those in this process's variables, and credentials in URLs."""

    def __init__(
        self, variables: Mapping[str, str] | None = None, more: Iterable[str] = ()
    ) -> None:
        secrets = set(more).union(*map(_secrets_in_variable, os.environ.items()))
        secrets = secrets.union(*map(_secrets_in_variable, (variables or {}).items()))
        self._short = {secret for secret in secrets if 0 < len(secret) < _SHORTEST_SECRET}
        spellings = {text for secret in secrets - self._short for text in _spellings(secret)}
        self._long = sorted(spellings, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for secret in self._long:
            text = text.replace(secret, HIDDEN)
        for secret in self._long:
            if secret[:_SHORTEST_PART] in text:
                text = _without_starts(text, secret)
            if secret[-_SHORTEST_PART:] in text:
                text = _without_starts(text[::-1], secret[::-1])[::-1]
        for secret in self._short:
            if secret in text:
                text = _without_short(text, secret)
        return _replace_credentials(ISSUED_TOKEN.sub(HIDDEN, text), lambda _: HIDDEN)

    def command(self, words: Sequence[str]) -> list[str]:
        """Hide the secrets in each word. A short one is known by the option before it."""
        return [
            HIDDEN if word in self._short and is_secret_value(before, word) else self(word)
            for before, word in zip(["", *words], words, strict=False)
        ]


@lru_cache(maxsize=4096)
def _secrets_in_variable(variable: tuple[str, str]) -> frozenset[str]:
    name, value = variable
    return frozenset(secrets_in_value(name, value) | secrets_in_command(["-c", value]))


def _spellings(secret: str) -> set[str]:
    """Return a secret as Python, JSON, a URL and a shell write it, and each of its lines."""
    return {
        secret,
        repr(secret)[1:-1],
        json.dumps(secret)[1:-1],
        quote(secret, safe="", errors="replace"),
        shlex.quote(secret).removeprefix("'").removesuffix("'"),
        re.sub(r"""([$"`\\])""", r"\\\1", secret),
        re.sub(r"([^\w@%+=:,./-])", r"\\\1", secret),
        *(line for line in secret.splitlines() if len(line) >= _SHORTEST_SECRET),
    }


def _without_short(text: str, secret: str) -> str:
    """Hide a short secret after a secret's name; and anywhere, if it is no word or number."""
    alone = rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])"
    if len(secret) > 4 and not (secret.isalpha() or secret.isdigit()):
        return re.sub(alone, HIDDEN, text)

    def hide(match: re.Match[str]) -> str:
        return match[1] + match[2] + HIDDEN if is_secret_value(match[1], secret) else match[0]

    return re.sub(rf"""(?<![\w.-])([\w.-]+)([ \t'"=:,\]]{{1,6}}){alone}""", hide, text)


def _without_starts(text: str, secret: str) -> str:
    """Hide each stretch of a text that the secret starts with, if it is long enough."""
    kept, position = [], 0
    while (start := text.find(secret[:_SHORTEST_PART], position)) >= 0:
        kept.append(text[position:start])
        shared = os.path.commonprefix([text[start : start + len(secret)], secret])  # noqa: RUF071
        position = start + len(shared)
    return HIDDEN.join([*kept, text[position:]])
