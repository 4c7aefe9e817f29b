"""Reads the constant that a function in an x86-64 library returns, without loading the library."""

import re
import struct
from mmap import mmap

_ELF64 = b"\x7fELF\x02\x01"
_FILE = struct.Struct("<40xQ12xH")  # where the section headers are, and how many
_SECTION = struct.Struct("<4xI8xQQQI20x")  # type, address, offset, size, linked section
_SYMBOL = struct.Struct("<I2xHQ8x")  # name, section, address
_SYMBOL_TABLES = (11, 2)  # dynamic, static
# endbr64 and a frame pointer if the compiler wants them, around `mov $N, %eax; ret`.
_RETURN = re.compile(
    rb"(?:\xf3\x0f\x1e\xfa)?\x55?(?:\x48\x89\xe5)?\xb8(.{4})(?:\x48\x89\xe5)?\x5d?\xc3", re.DOTALL
)


def returned_constant(library: bytes | mmap, function: str) -> int | None:
    """None if the function is absent or does anything more, or the file is no such library."""
    if library[: len(_ELF64)] != _ELF64:
        return None
    try:
        offset = _find(library, function.encode() + b"\0")
    except (struct.error, IndexError, OverflowError):
        return None
    match = _RETURN.match(library[offset : offset + 24]) if offset else None
    return int.from_bytes(match[1], "little") if match else None


def _find(library: bytes | mmap, name: bytes) -> int | None:
    table, count = _FILE.unpack_from(library)
    sections = [_SECTION.unpack_from(library, table + i * _SECTION.size) for i in range(count)]
    for kind, _, offset, size, link in sections:
        if kind not in _SYMBOL_TABLES:
            continue
        _, _, names, names_size, _ = sections[link]
        wanted = library.find(name, names, names + names_size) - names
        if wanted < 0:
            continue
        for name_at, section, address in _SYMBOL.iter_unpack(library[offset : offset + size]):
            if name_at == wanted and section:
                _, base, start, _, _ = sections[section]
                return int(address - base + start)
    return None
