"""Tells a secret from a setting, by its name and its value."""

import re
from functools import lru_cache

from torch_matrix.agent.variables import is_secret

#: Tokens that say by their start who issued them.
ISSUED_TOKEN = re.compile(
    r"(?<![A-Za-z0-9_])(?:"
    r"(?:hf|api_org|r8|gsk|gh[pousr])_[A-Za-z0-9]{30,}"
    r"|(?:github_pat|wandb_v1|lsv2_[ps][tk])_\w{30,}"
    r"|(?:sk|xai|nvapi|pplx|glpat|pypi)-(?=[\w-]{0,60}[A-Za-z0-9]{20})(?=[\w-]{0,60}\d)[\w-]+"
    r"|\d{8,10}:AA[\w-]{33}(?![\w-])"  # Telegram's bots.
    r"|AIza[\w-]{35}(?![\w-])"
    r")",
    re.ASCII,
)

# The patterns for names are matched against `snake_case`.
_PASSWORD_NAME = re.compile(r"passw|passphrase|(^|_)(pwd|(db|smtp|mail|user)_pass)$|^pass$")
_SECRET_NAME = re.compile(
    r"(token|secret|credentials?|cookie|authorization)(_\d+)?$|(^|_)(pat|jwt)$"
    r"|(api|access|secret|private|account|auth|license|master|wandb|openai|anthropic|comet)_?key"
)
# Its value tells of a secret, and is none.
_ABOUT_A_SECRET = re.compile(
    r"^(old)?pwd$|_(file|path|dir|url|uri|endpoint|name|type|mode|method|env|var|len|length|size"
    r"|stdin|hash|md5|sha\d+)$"
)
_SETTING_NAME = re.compile(
    r"^(no|ask|skip|num|max|min|is|has)_|tokens"
    r"|(^|_)([be]o[std]|pad|unk|mask|sep|cls|class|start|end|stop|special|blank|image|video|audio"
    r"|placeholder|initializer|instance|prefix|suffix|lang|first|last|next|per)_token"
    r"|(^|_)(sort|data|input|output|label|text|image|metric|model|state|dict|cache|public)_key"
)
_SWITCH = re.compile(r"(?i)|true|false|yes|no|on|off|none|null|auto|[01]")
_NUMBER = re.compile(r"-?\d{1,5}|-?\d*\.\d+|[\d.]+e-?\d{1,2}")
# `$NAME`, `$(cat file)`, `{parameter}`, `<pad>`, `[SEP]`, and what is hidden already.
_STAND_IN = re.compile(r"\$([A-Z_][A-Z\d_]*|[a-z_]*|\d|[({].*)|\{.*\}|<.*>|\[.*\]|`.*|[*.?]+")
_PATH = re.compile(
    r"(~|\.{0,2})/(?![A-Za-z0-9+/]{39,}=*$).*|[\w./-]+\.(py|sh|txt|csv|json|ya?ml|toml|pem|key)"
)
_WORD = re.compile(r"[A-Z]{1,15}(?![a-z])|[A-Z]?[a-z]{1,15}|\d+")


@lru_cache(maxsize=4096)
def snake_case(name: str) -> str:
    """Return `logger_api_key` for `--logger.apiKey`."""
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", "_", name).strip("_").lower()


def is_password_name(name: str) -> bool:
    return bool(_PASSWORD_NAME.search(snake_case(name)))


def is_ordinary(value: str) -> bool:
    """Whether a value is made of words and numbers, as `val/top1_acc` is and a token is not."""
    return all(map(_is_identifier, re.split(r"[_/.,: -]", value)))


def _is_identifier(text: str) -> bool:
    if not re.fullmatch(r"[A-Za-z]*\d{0,4}[A-Za-z]*|\d+", text):
        return False
    return len(_WORD.findall(text)) <= 2 + len(text) // 5 and not re.search("[A-Za-z]{40}", text)


def is_random(value: str) -> bool:
    """Whether a value is one long word that looks drawn at random: a token, or a hash."""
    if not re.fullmatch(r"[\w+/=.~:-]{16,4096}", value, re.ASCII) or is_ordinary(value):
        return False
    kinds = [any(map(test, value)) for test in (str.isdigit, str.islower, str.isupper)]
    return sum(kinds) > 1 and len(set(value)) > 9 and not _PATH.fullmatch(value)


def is_secret_value(name: str, value: str) -> bool:
    """Whether an option, a variable or a field of this name and value is a secret.

    `api_key` is one, and so is a variable such as `MY_KEY`. `monitor_key` is one only if its value
    is no ordinary word, and `pad_token` only if it is random.
    """
    plain = snake_case(name)
    is_password = is_password_name(name)
    if not (is_password or is_secret(plain) or _SECRET_NAME.search(plain)):
        return False
    if _ABOUT_A_SECRET.search(plain) or _SWITCH.fullmatch(value):
        return False
    if _SETTING_NAME.search(plain):
        return is_random(value)
    if _STAND_IN.fullmatch(value) or _PATH.fullmatch(value):
        return False
    if is_password:
        return True
    if _NUMBER.fullmatch(value):
        return False
    return name.isupper() or bool(_SECRET_NAME.search(plain)) or not is_ordinary(value)
