"""Makes a case's output safe to show: no escape codes, and no characters that XML forbids."""

import re

from torch_matrix.util.escapes import without_escapes

# Control characters but tab and newline, overrides of the writing direction, and non-characters.
_UNSAFE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def plain(text: str) -> str:
    if text.isascii() and text.isprintable():
        return text
    text = without_escapes(text).replace("\r\n", "\n").replace("\r", "\n")
    return _UNSAFE.sub("\ufffd", text)


def one_line(text: str, limit: int = 400) -> str:
    line = " ".join(plain(text).split())
    return line if len(line) <= limit else line[: limit - 3] + "..."


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
