"""Reads from a library's bytes which GPUs it has code for.

nvcc stores each source file's kernels as one fat binary, with an entry for each architecture.
A library can be a gigabyte, so only the sections that hold what is sought are searched.
"""

import re
import struct
from collections import Counter
from typing import Dict, Iterator, List, NamedTuple, Optional, Set

from .elf import Bytes, spans

_MAGIC = struct.pack("<IHH", 0xBA55ED50, 1, 16)  # with its version and the header's length
_HEADER = struct.Struct("<8xQ")  # length of the entries
_ENTRY = struct.Struct("<H2xIQ12xI8xQ")  # kind, header and payload lengths, architecture, flags
_KINDS = {1: "compute", 2: "sm"}
_ARCH_SPECIFIC, _FAMILY_SPECIFIC = 0x100000, 0x200000
_NVCC_FLAGS = b"-gencode;arch=compute_"
#: Machine code with no kernel in it is at most this long.
_LONGEST_EMPTY = 8192


class FatBinary(NamedTuple):
    #: Such as `sm_90a` and `compute_80`, one for each entry.
    targets: List[str]
    #: Its source file has no kernel. One that is compressed counts as having some.
    is_empty: bool


def kernel_targets(library: Bytes) -> Dict[str, int]:
    """Count a library's source files with kernels by their targets, as in `compute_80 sm_80`."""
    counts = Counter(map(_label, _with_kernels(library, b".nv_fatbin")))
    # `nvcc -rdc` links the objects' machine code into one fat binary, which has none of their PTX.
    # The driver falls back on the objects, so they stand for it.
    objects = Counter(map(_label, _with_kernels(library, b"relfatbin", or_whole=False)))
    for label in objects:
        del counts[" ".join(name for name in label.split() if name.startswith("sm_"))]
    return dict(counts + objects)


def declared_targets(library: Bytes) -> Set[str]:
    """Return the targets of the nvcc flags that torch keeps for `torch.__config__.show()`."""
    declared: Set[str] = set()
    for span in spans(library, b"rodata"):
        start = library.find(_NVCC_FLAGS, *span)
        if start >= 0:
            flags = library[start : start + 8192].partition(b"\0")[0].decode("ascii", "replace")
            for codes in re.findall(r"code=([^;]+)", flags):
                declared.update(re.findall(r"(?:sm|compute)_\d+[a-z]?", codes))
    return declared


def fat_binaries(library: Bytes, section: bytes, or_whole: bool = True) -> Iterator[FatBinary]:
    """Yield the fat binaries of some sections, skipping bytes that only look like one."""
    for start, limit in spans(library, section, or_whole):
        start = library.find(_MAGIC, start, limit)
        while 0 <= start <= limit - _HEADER.size:
            first = start + _HEADER.size
            end = first + _HEADER.unpack_from(library, start)[0]
            found = _entries(library, first, end) if end <= limit else None
            if found:
                yield found
            start = library.find(_MAGIC, end if found else start + 1, limit)


def _with_kernels(library: Bytes, section: bytes, or_whole: bool = True) -> List[FatBinary]:
    return [one for one in fat_binaries(library, section, or_whole) if not one.is_empty]


def _label(binary: FatBinary) -> str:
    return " ".join(sorted(set(binary.targets)))


def _entries(library: Bytes, offset: int, end: int) -> Optional[FatBinary]:
    targets, are_empty = [], []
    while offset < end:
        if offset + _ENTRY.size > end:
            return None
        kind, header, payload, arch, flags = _ENTRY.unpack_from(library, offset)
        offset += header + payload
        if header < _ENTRY.size or offset > end:
            return None
        if kind in _KINDS:
            targets.append(f"{_KINDS[kind]}_{arch}{_suffix(flags)}")
        if _KINDS.get(kind) == "sm":
            code = library[offset - payload : offset] if payload <= _LONGEST_EMPTY else b""
            are_empty.append(code.startswith(b"\x7fELF") and b".text." not in code)
    return FatBinary(targets, bool(are_empty) and all(are_empty)) if targets else None


def _suffix(flags: int) -> str:
    if flags & _ARCH_SPECIFIC:
        return "a"
    return "f" if flags & _FAMILY_SPECIFIC else ""
