"""Looks for credentials in the content of one file.

detect-secrets knows the formats of tokens and keys. Only its patterns are used, and never its
scan, which would send what it finds to the issuer to verify it, and takes any hash for a secret.
"""

import re
import string
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

from torch_matrix.util.redact import AFTER_A_PHRASE, secrets_in_value
from torch_matrix.util.secret_values import (
    ISSUED_TOKEN,
    is_ordinary,
    is_password_name,
    is_random,
    is_secret_value,
    snake_case,
)
from torch_matrix.util.text import decode


class Clue(NamedTuple):
    """A value that is a credential, unless the field has many values, as an id in data has."""

    field: str
    value: str


#: The field of a clue that leaves no doubt.
SURE = ""

# Without those that fit any base64 or hex, and those that only look for a name.
_DETECTORS = frozenset({
    "AWSKeyDetector", "DiscordBotTokenDetector", "GitHubTokenDetector", "JwtTokenDetector",
    "MailchimpDetector", "NpmDetector", "PrivateKeyDetector", "SendGridDetector", "SlackDetector",
    "SquareOAuthDetector", "StripeDetector",
})  # fmt: skip
# PKCS #12, a private key in DER, a Java key store, and a Kerberos keytab.
_KEY_STORE = re.compile(
    rb"\x30\x82..\x02\x01(\x03\x30|\x00[\x30\x02])|\xfe\xed\xfe\xed\0\0\0[\1\2]"
    rb"|\x05\x02\0\0..\0.\0.[A-Z]",
    re.DOTALL,
)
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----[\s\S]{0,200}?[\w+/]{20}")
_LONG_WORD_THAT_IS_NO_HASH = re.compile(r"[^\w-](?=[\w-]{20})(?![0-9a-f-]+(?![\w-]))", re.ASCII)
_NAME_PARTS = ("key", "token", "secret", "pass", "pwd", "auth", "credential", "cookie")
_FIELD = re.compile(
    r"""(?<![\w.-])(?P<name>--[\w.-]{1,80}(?= )|[\w.-]{1,80}(?=\\?['"]?\]?[ \t]*[=:>]))"""
    r"""\\?['"]?\]?[ \t]*[=:>]?[ \t]*"""
    r"""(?=(?P<quote>\\?['"]|)(?:Bearer |Basic )?(?P<value>[^\s'"\\,;<]{4,4096})(?P=quote)"""
    r"""(?P<end>[ \t]*(?:[#;,})<]|\Z))?)"""
)
_PASSPHRASE = re.compile(r"""(?im)^[ \t]*\w*pass(?:word|phrase) ?[=:] ?['"](\S+ .+)['"]\s*$""")
_NETRC = re.compile(r"\b(?:machine\s+\S+|default)\s+(?:login\s+\S+\s+)?password\s+(\S+)")
_PGPASS = re.compile(r"(?m)^[\w.*-]+:(?:\d{4,5}|\*):[\w*-]*[a-z*][\w-]*:[a-z*][\w.@-]*:(\S+)\r?$")
_URL = re.compile(r"://[^\s'\"<>\\]{1,2048}")
_PLACEHOLDER = re.compile(
    r"(?i)your|example|changeme|change.me|placeholder|dummy|insert|replace|todo|redacted|x{4}|\*{3}"
    r"|\.\.\.|^(my|test|fake)?_?(pass(word|wd)?|secret|token|key|user(name)?|string)$|[{}<>]|%[s(]"
)
_CODE = re.compile(r"[A-Za-z_][\w.]*[(\[].*|[a-z_]+(\.[a-z_]+)+\)?")
_SURE_NAME = re.compile(r"(api|secret|access|private)_?key|(client|api)_secret")
_SAYS_KEY = re.compile(r"(?i)(?!.*(md5|sha\d+|sum)$).*(key|token|secret|passw|cred|wandb|auth|api)")
_SAYS_PASSWORD = re.compile(r"(?i)(secrets?|passw(or)?d)([/._]|$)")
_SOURCE = (".py", ".pyi", ".js", ".ts", ".c", ".cc", ".cpp", ".cu", ".h")
#: Where a made-up password is more likely than a real one.
_EXAMPLES = re.compile(r".*\.(md|rst|example|sample|template)|(.*/)?tests?[/_].*\.py")
_AS_ONE_LETTER = bytes(
    ord("a") if chr(byte) in string.ascii_letters + string.digits + "_-" else 0
    for byte in range(256)
)


def clues_in(data: bytes, path: str, ids: Collection[str] = ()) -> set[Clue]:
    """Return the signs of a credential in a file. Its path decides only where they are unclear.

    `ids` are fields that are known to be data. Passing over them keeps a data set quick.
    """
    if _KEY_STORE.match(data):
        return {Clue(SURE, "")}
    text = decode(data, "replace")
    if "\0" in text:
        return set()
    for field in ids:
        text = text.replace(f'"{field}"', '""')
    is_example = bool(_EXAMPLES.fullmatch(path))
    if any(not is_example or _is_drawn(token) for token in _tokens(text)):
        return {Clue(SURE, "")}
    clues = {*_named_secrets(text, path), *_logins(text, path), *_bare_secret(text, path)}
    return {clue for clue in clues if not is_example or _is_drawn(clue.value)}


def _tokens(text: str) -> Iterator[str]:
    """Yield the keys and tokens that are known by their format."""
    # All formats have a long word. Most data has none, and this is far quicker than the patterns.
    if b"a" * 20 not in text.encode(errors="replace").translate(_AS_ONE_LETTER):
        return
    if not _LONG_WORD_THAT_IS_NO_HASH.search(f" {text}"):
        return
    yield from _PRIVATE_KEY.findall(text)
    for pattern in _formats():
        for match in pattern.finditer(text):
            is_in_base64 = re.match(r"[A-Za-z0-9+/]", text[match.start() - 1 : match.start()])
            is_protein = match[0].isalpha() and match[0].isupper() and "key" not in text
            if not (is_in_base64 or is_protein or "xxxxxx" in match[0].lower()):
                yield match[0]


def _is_drawn(secret: str) -> bool:
    """Whether a secret is more than a manual's example."""
    return len(secret) >= 20 and len(set(secret)) > 10 and "EXAMPLE" not in secret


def _is_placeholder(value: str) -> bool:
    return bool(_PLACEHOLDER.search(value)) and not is_random(value)


@cache
def _formats() -> list[re.Pattern[str]]:
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class

    plugins: Iterable[Any] = get_mapping_from_secret_type_to_class().values()
    chosen = [plugin for plugin in plugins if plugin.__name__ in _DETECTORS]
    return [ISSUED_TOKEN, *(pattern for plugin in chosen for pattern in plugin.denylist)]


def _named_secrets(text: str, path: str) -> Iterator[Clue]:
    """Yield the values of fields such as `api_key = ...`."""
    lower = text.lower()
    parts = [part for part in _NAME_PARTS if part in lower]
    lines = text.splitlines() if parts else []
    for line in (line for line in lines if any(part in line.lower() for part in parts)):
        for field in _FIELD.finditer(line):
            name, value = field["name"], field["value"]
            if not any(part in name.lower() for part in parts) or not is_secret_value(name, value):
                continue
            is_code = not field["quote"] and (path.endswith(_SOURCE) or _CODE.fullmatch(value))
            if is_code or _is_placeholder(value):
                continue
            plain = snake_case(name)
            if plain == "key" and not re.search(r"user|/api", lower):  # Kaggle's has a user.
                continue
            if is_random(value):
                yield Clue(SURE if _SURE_NAME.search(plain) else plain, value)
            elif _is_chosen_secret(field, path):
                yield Clue(plain, value)


def _is_chosen_secret(field: re.Match[str], path: str) -> bool:
    """Whether a field holds a secret that a person made up, which may look like any word."""
    name, value = field["name"], field["value"]
    is_in_prose = field["end"] is None and not field["quote"]
    if (is_in_prose or path.endswith((*_SOURCE, ".ipynb"))) and is_ordinary(value):
        return False
    if value.isdigit() and len(value) < 7:  # As in a tokenizer's vocabulary.
        return False
    is_variable = name.isupper() and "_" in name and len(value) >= 8
    return is_password_name(name) or is_variable or bool(_SURE_NAME.search(snake_case(name)))


def _logins(text: str, path: str) -> Iterator[Clue]:
    """Yield the passwords in URLs and commands, and in the formats of .netrc and .pgpass."""
    passwords = _PGPASS.findall(text[:4096])
    if "pass" in text.lower() and not path.endswith(_SOURCE):
        passwords += _NETRC.findall(text) + _PASSPHRASE.findall(text)
    if any(word in text for word in ("wandb login", "Bearer ", "curl ")):
        passwords += filter(is_random, AFTER_A_PHRASE.findall(text))
    for url in _URL.findall(text):
        if re.match(r"://[^/@]*:[^/@]+@", url) and not path.endswith(_SOURCE):
            passwords += secrets_in_value("", url)
        elif "@" in url or "?" in url or "/t/" in url:  # A list of signed URLs is a data set.
            tokens = (s for s in secrets_in_value("", url) if not is_ordinary(s))
            yield from (Clue("in a URL", token) for token in tokens if not _is_placeholder(token))
    yield from (Clue("login", password) for password in passwords if not _is_placeholder(password))


def _bare_secret(text: str, path: str) -> Iterator[Clue]:
    """Yield the one word of a file. Only the path tells a key in hex from a checksum."""
    words = text.split(maxsplit=1)
    if len(words) != 1 or len(words[0]) > 512 or _is_placeholder(words[0]):
        return
    word = words[0]
    has_all_kinds = re.fullmatch(r"(?=.*[a-z])(?=.*[A-Z])(?=.*\d)[\w-]{24,}", word)
    if is_random(word) and (has_all_kinds or _SAYS_KEY.match(path)):
        yield Clue("bare", word)
    elif len(word) >= 8 and _SAYS_PASSWORD.search(path):
        yield Clue("bare password", word)
