"""Turns the bytes of a paste into clean, numbered lines, in time linear in their size."""

import html
import re
import unicodedata
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import accumulate, takewhile
from typing import NamedTuple

from charset_normalizer import from_bytes

from torch_matrix.errors import InputError
from torch_matrix.util.text import without_escapes

MAX_BYTES = 64 << 20
#: Longer lines are read in overlapping pieces, which bounds the work of any one pattern.
_PIECE, _OVERLAP = 1500, 200
#: Of lines that differ only in (hex) digits, as progress lines do, so many are read.
_MOST_SIMILAR_LINES = 40
#: Between so many distinct lines at each end of a log, only the relevant ones are read.
_LOG_ENDS = 2500
_RELEVANT = re.compile(
    r"torch|cu[dbfs]|nv|python|numpy|error|exception|driver|memory|shm|gpu|[rg]tx|kill|file |warn"
)
_LONGEST_COMMAND = 30
_LONGEST_MESSAGE, _WORDS_IN_A_SENTENCE = 8, 9
_FIRST_PERSON = re.compile(r"(?<![\w.])(?:i|my|me)[ ']")
_NO_DIGITS = dict.fromkeys(b"0123456789abcdef")

#: With every code page allowed, a mostly ASCII report is often taken for an obscure one.
_ENCODINGS = [
    "ascii", "utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32",
    "cp1252", "cp1251", "koi8_r", "cp866", "cp932", "euc_jp", "cp949", "gb18030",
]  # fmt: skip
_BREAKS = re.compile(r"<br ?/?>|(?:\\r)?\\n(?=[A-Z \[-])")
_TAGS = re.compile(r"</?(?:b|i|p|em|strong|code|pre|td|tr|th|li|ul|div|span|details|summary)>")
_ENTITIES = re.compile(r"&(?:[a-z]{2,6}|#\d{2,5});")
_UNSEEN = re.compile("[*`\x00-\x08\x0e-\x1f\x7f-\x9f\u200b-\u200f\u202a-\u202e\u2066-\u2069\ufeff]")
_RULES = re.compile("[|\u2500-\u257f]")
_MARKDOWN_ESCAPE = re.compile(r"\\(?=[_+\[\]()])")
#: IPython and rich print the source around a frame, with messages that were never raised.
_SOURCE_CONTEXT = re.compile(r"""\d{1,5} (?:raise |if |assert |warnings\.|f?["'])""")


@cache  # There are more patterns than the cache of `re` holds.
def compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII)


class Line(NamedTuple):
    number: int
    text: str
    lower: str


class Paste:
    """Holds the distinct lines of a report, without markup, escapes or alignment."""

    def __init__(self, text: str) -> None:
        self.lines = list(_lines(text))
        #: All lines in lower case as one, so that a message is found where it was wrapped.
        self.flat = " ".join(line.lower for line in self.lines)
        self._starts = [0, *accumulate(len(line.lower) + 1 for line in self.lines)]
        self._lines_with: dict[str, list[int]] = {}

    @cached_property
    def in_messages(self) -> set[int]:
        """Return the numbers of the lines on which an error or a warning explains itself."""
        numbers = set()
        for index in {*self.lines_with("error: "), *self.lines_with("warning: ")}:
            first = self.lines[index].number
            for step, line in enumerate(self.lines[index : index + _LONGEST_MESSAGE]):
                if line.number > first + step or _FIRST_PERSON.search(line.lower):
                    break
                if line.lower.count(" ") >= _WORDS_IN_A_SENTENCE:
                    numbers.add(line.number)
        return numbers

    def message_at(self, first: Line) -> list[Line]:
        """Return a line of an error, and those below it on which the error explains itself."""
        index = self.lines.index(first)
        below = self.lines[index + 1 : index + _LONGEST_MESSAGE]
        return [first, *takewhile(lambda line: line.number in self.in_messages, below)]

    def line_at(self, offset: int) -> Line:
        """Return the line that holds this offset of `flat`."""
        return self.lines[self.position(offset)[0]]

    def position(self, offset: int) -> tuple[int, int]:
        """Return the index of the line that holds this offset of `flat`, and the column in it."""
        index = bisect_right(self._starts, offset) - 1
        return index, offset - self._starts[index]

    def offset_of(self, index: int) -> int:
        """Return where a line begins in `flat`."""
        return self._starts[index]

    def lines_with(self, word: str) -> list[int]:
        """Return the indexes of the lines that contain a lower-case word."""
        if word not in self._lines_with:
            found = self._lines_with[word] = []
            offset = self.flat.find(word)
            while offset >= 0:
                index = bisect_right(self._starts, offset) - 1
                found.append(index)
                offset = self.flat.find(word, self._starts[index + 1])
        return self._lines_with[word]

    def scan(self, word: str, pattern: str) -> Iterator[tuple[Line, re.Match[str]]]:
        """Yield every match of a lower-case pattern in the lines that contain `word`."""
        for index in self.lines_with(word):
            for match in compiled(pattern).finditer(self.lines[index].lower):
                yield self.lines[index], match

    def lines_matching(self, pattern: str) -> list[Line]:
        """Return the lines in which a lower-case pattern occurs."""
        return [line for line in self.lines if compiled(pattern).search(line.lower)]

    def command_at(self, index: int) -> Line:
        """Return a line joined with those that its trailing backslashes continue it with."""
        first = self.lines[index]
        text = first.text
        for following in self.lines[index + 1 : index + _LONGEST_COMMAND]:
            if not text.endswith("\\"):
                break
            text = f"{text[:-1].rstrip()} {following.text}"
        return Line(first.number, text, text.lower())

    def search(self, *patterns: str) -> Line | None:
        """Return the line where the first of these patterns to match anywhere begins."""
        for pattern in patterns:
            if match := compiled(pattern).search(self.flat):
                return self.line_at(match.start())
        return None


def decode(data: bytes, name: str) -> str:
    """Return the text of a file saved as UTF-8, UTF-16, UTF-32 or in a legacy code page."""
    check_size(len(data), name)
    match = from_bytes(data, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
    if match is None:
        raise InputError(
            f"{name} is not text, or its encoding is damaged.",
            "Unpack an archive. Repair a log with: iconv -c -f utf-8 -t utf-8 FILE",
        )
    check_not_empty(str(match), name)
    return str(match)


def check_size(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{name} is larger than the limit of {MAX_BYTES >> 20} MiB.",
            "Keep the environment dump and the end of the log.",
        )


def check_not_empty(text: str, name: str) -> None:
    if not text.strip("\ufeff \t\r\n\0"):
        raise InputError(f"{name} is empty.", "Give the report's text: its error and its versions.")


def _distinct_pieces(text: str) -> Iterator[tuple[int, str]]:
    alike: Counter[str] = Counter()
    for number, raw in enumerate(text.replace("\r\n", "\n").replace("\r", "\n").split("\n"), 1):
        for piece in _pieces(raw):
            shape = piece.translate(_NO_DIGITS)
            alike[shape] += 1
            if alike[shape] <= _MOST_SIMILAR_LINES:
                yield number, piece


def _lines(text: str) -> Iterator[Line]:
    pieces = list(_distinct_pieces(text))
    for index, (number, piece) in enumerate(pieces):
        if not _LOG_ENDS < index < len(pieces) - _LOG_ENDS or _RELEVANT.search(piece.lower()):
            for part in _BREAKS.split(piece):
                clean = _clean(part)
                if clean and not _SOURCE_CONTEXT.match(clean):
                    yield Line(number, clean, clean.lower())


def _pieces(line: str) -> Iterator[str]:
    """Split a long line, at blanks if possible, so that no version loses its last digits."""
    start = 0
    while len(line) - start > _PIECE:
        blank = line.rfind(" ", start + _PIECE // 2, start + _PIECE)
        end = blank if blank >= 0 else start + _PIECE
        yield line[start:end]
        blank = line.find(" ", end - _OVERLAP, end)
        start = blank if blank >= 0 else end - _OVERLAP
    yield line[start:]


def _clean(line: str) -> str:
    line = _TAGS.sub(" ", without_escapes(line))
    line = _ENTITIES.sub(lambda entity: html.unescape(entity[0]), line)
    if not line.isascii():
        line = unicodedata.normalize("NFKC", line).replace("\u2019", "'")
    line = _RULES.sub(" ", _MARKDOWN_ESCAPE.sub("", _UNSEEN.sub("", line)))
    return " ".join(line.split()).lstrip("> ")
