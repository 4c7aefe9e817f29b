"""Small helpers for text: reading it from bytes, and making it safe to show."""

import json
import re

# Colours and cursor moves; titles and links; the choice of character set that `tput sgr0` prints.
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-9A-B])")
# Control characters but tab and newline, overrides of the writing direction, and non-characters.
_UNSAFE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def plain(text: str) -> str:
    """Take out escape codes, and replace the characters that XML forbids."""
    if text.isascii() and text.isprintable():
        return text
    text = without_escapes(text).replace("\r\n", "\n").replace("\r", "\n")
    return _UNSAFE.sub("\ufffd", text)


def one_line(text: str, limit: int = 400) -> str:
    line = " ".join(plain(text).split())
    return line if len(line) <= limit else line[: limit - 3] + "..."


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def without_escapes(text: str) -> str:
    return _ESCAPES.sub("", text)


def decode(data: bytes, errors: str = "strict") -> str:
    """Decode UTF-8, UTF-16 or UTF-32, with a byte order mark or without."""
    return data.decode(json.detect_encoding(data), errors)
