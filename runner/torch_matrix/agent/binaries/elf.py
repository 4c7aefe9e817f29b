"""Reads a 64-bit ELF library without loading it: its sections, and what a function returns."""

import re
import struct
from mmap import mmap
from typing import List, NamedTuple, Optional, Tuple, Union

Bytes = Union[bytes, mmap]

_ELF64 = b"\x7fELF\x02\x01"
_FILE = struct.Struct("<40xQ12xHH")  # where the section headers are, how many, which has the names
_SECTION = struct.Struct("<II8xQQQI20x")
_SYMBOL = struct.Struct("<I2xHQ8x")  # name, section, address
_SYMBOL_TABLES = (11, 2)  # dynamic, static
# endbr64 and a frame pointer if the compiler wants them, around `mov $N, %eax; ret`.
_RETURN = re.compile(
    rb"(?:\xf3\x0f\x1e\xfa)?\x55?(?:\x48\x89\xe5)?\xb8(.{4})(?:\x48\x89\xe5)?\x5d?\xc3", re.DOTALL
)


class _Section(NamedTuple):
    name: bytes
    kind: int
    address: int
    start: int
    end: int
    link: int


def spans(library: Bytes, word: bytes, or_whole: bool = True) -> List[Tuple[int, int]]:
    """Return the start and end of each section that is named with `word`.

    A file with no table of sections is one span, if `or_whole`.
    """
    sections = _sections(library)
    if not sections and or_whole:
        return [(0, len(library))]
    return [(section.start, section.end) for section in sections if word in section.name]


def returned_constant(library: Bytes, function: str) -> Optional[int]:
    """Return the constant that an x86-64 function returns; None if it is absent or does more."""
    try:
        offset = _find(library, function.encode() + b"\0")
    except (struct.error, IndexError, OverflowError):
        return None
    match = _RETURN.match(library[offset : offset + 24]) if offset else None
    return int.from_bytes(match.group(1), "little") if match else None


def _sections(library: Bytes) -> List[_Section]:
    """Return the sections; none for a file of another kind, or whose table is damaged."""
    if library[: len(_ELF64)] != _ELF64:
        return []
    try:
        table, count, with_names = _FILE.unpack_from(library)
        rows = [_SECTION.unpack_from(library, table + i * _SECTION.size) for i in range(count)]
        names = rows[with_names][3]
    except (struct.error, IndexError, OverflowError):
        return []
    sections = []
    for name_at, kind, address, start, size, link in rows:
        name = library[names + name_at : names + name_at + 64].partition(b"\0")[0]
        start, end = min(start, len(library)), min(start + size, len(library))
        sections.append(_Section(name, kind, address, start, end, link))
    return sections


def _find(library: Bytes, name: bytes) -> Optional[int]:
    sections = _sections(library)
    for table in sections:
        if table.kind not in _SYMBOL_TABLES:
            continue
        names = sections[table.link]
        wanted = library.find(name, names.start, names.end) - names.start
        if wanted < 0:
            continue
        for name_at, number, address in _SYMBOL.iter_unpack(library[table.start : table.end]):
            if name_at == wanted and number:
                return int(address - sections[number].address + sections[number].start)
    return None
