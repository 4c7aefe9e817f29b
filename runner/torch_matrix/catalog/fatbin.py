"""Reads from a library's bytes which GPUs it has code for.

nvcc stores each source file's kernels as one fat binary, with an entry for each architecture.
A library can be a gigabyte, so only the sections that hold what is sought are searched.
"""

import re
import struct
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from mmap import mmap

from torch_matrix.catalog.cuda_names import split_arch_list
from torch_matrix.catalog.elf import spans

_MAGIC = struct.pack("<IHH", 0xBA55ED50, 1, 16)  # with its version and the header's length
_HEADER = struct.Struct("<8xQ")  # length of the entries
_ENTRY = struct.Struct("<H2xIQ12xI8xQ")  # kind, header and payload lengths, architecture, flags
_KINDS = {1: "compute", 2: "sm"}
_ARCH_SPECIFIC, _FAMILY_SPECIFIC = 0x100000, 0x200000
_NVCC_FLAGS = b"-gencode;arch=compute_"


@dataclass
class Kernels:
    """Collects the targets, such as `sm_90a`, that the libraries of one build have code for."""

    #: How many fat binaries hold each set of targets.
    targets: Counter[frozenset[str]] = field(default_factory=Counter)
    #: The targets of the nvcc flags that torch keeps for `torch.__config__.show()`.
    declared: set[str] = field(default_factory=set)

    def add(self, library: bytes | mmap) -> None:
        self.targets.update(fat_binaries(library))
        for span in spans(library, b"rodata"):
            if (start := library.find(_NVCC_FLAGS, *span)) < 0:
                continue
            flags = library[start : start + 8192].partition(b"\0")[0].decode("ascii", "replace")
            for codes in re.findall(r"code=([^;]+)", flags):
                self.declared.update(re.findall(r"(?:sm|compute)_\d+[a-z]?", codes))

    def own_archs(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Return the machine code and PTX that all of torch's own kernels have.

        The union of the fat binaries would promise too much: it counts the NVIDIA libraries that
        are linked in, and a few kernels that are built for one GPU alone. So torch's flags pick
        the targets, and a target counts only if it is really there. Without the flags, the
        commonest set of targets stands for torch's.
        """
        if not self.targets:
            return (), ()
        if not self.declared:
            return split_arch_list(self.targets.most_common(1)[0][0])
        present = {name.rstrip("af") for names in self.targets for name in names}
        return split_arch_list(name for name in self.declared if name.rstrip("af") in present)


def fat_binaries(library: bytes | mmap) -> Iterator[frozenset[str]]:
    """Yield the targets of each fat binary, skipping bytes that only look like one."""
    for start, limit in spans(library, b"fatbin"):
        while 0 <= (start := library.find(_MAGIC, start, limit)) <= limit - _HEADER.size:
            first = start + _HEADER.size
            end = first + _HEADER.unpack_from(library, start)[0]
            names = _entries(library, first, end) if end <= limit else None
            if names:
                yield names
            start = end if names else start + 1


def _entries(library: bytes | mmap, offset: int, end: int) -> frozenset[str] | None:
    names = set()
    while offset < end:
        if offset + _ENTRY.size > end:
            return None
        kind, header, payload, arch, flags = _ENTRY.unpack_from(library, offset)
        offset += header + payload
        if header < _ENTRY.size or offset > end:
            return None
        if kind in _KINDS:
            suffix = ""
            if flags & _ARCH_SPECIFIC:
                suffix = "a"
            elif flags & _FAMILY_SPECIFIC:
                suffix = "f"
            names.add(f"{_KINDS[kind]}_{arch}{suffix}")
    return frozenset(names)
