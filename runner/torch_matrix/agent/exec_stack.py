"""Makes an old torch load under glibc 2.41 and later. The environment's Python runs this file.

The libraries of torch 1.10 to 1.12.1 ask for an executable stack, which they do not use and which
these glibcs refuse. So that one flag is cleared in their headers.
"""

import glob
import importlib.util
import os
import struct
import sys

_ELF64 = b"\x7fELF\x02\x01"
_GNU_STACK, _EXECUTABLE = 0x6474E551, 1


def clear_flag(path: str) -> None:
    with open(path, "r+b") as library:
        header = library.read(64)
        if not header.startswith(_ELF64):
            return
        table, size, count = struct.unpack_from("<Q14xHH", header, 32)
        for start in range(table, table + size * count, size):
            library.seek(start)
            kind, flags = struct.unpack("<II", library.read(8))
            if kind == _GNU_STACK and flags & _EXECUTABLE:
                library.seek(start + 4)
                library.write(struct.pack("<I", flags & ~_EXECUTABLE))


def main() -> None:
    glibc = os.confstr("CS_GNU_LIBC_VERSION") if sys.platform == "linux" else None
    torch = importlib.util.find_spec("torch")
    if torch and torch.origin and glibc and int(glibc.split(".")[1]) >= 41:
        for path in glob.glob(glob.escape(os.path.dirname(torch.origin)) + "/lib/*.so"):
            clear_flag(path)


if __name__ == "__main__":
    main()
