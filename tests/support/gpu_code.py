"""Libraries with GPU code, laid out as nvcc does it. Their kernels are only zeros."""

import struct

FLAGS = {"a": 0x100000, "f": 0x200000}


def fat_binary(targets, code=bytes(24)):
    entries = b""
    for name in targets.split():
        kind, arch = name.split("_")
        entry = bytearray(64)
        struct.pack_into("<HHIQ", entry, 0, 2 if kind == "sm" else 1, 0x101, 64, len(code))
        struct.pack_into("<I", entry, 28, int(arch.rstrip("af")))
        struct.pack_into("<Q", entry, 40, 0x11 | FLAGS.get(arch[-1], 0))
        entries += entry + code
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entries)) + entries


def library_with(*fat_binaries, flags=""):
    """Return bytes with a fat binary for each string of targets, and torch's flags."""
    gencodes = [f"-gencode;arch=compute_{n.split('_')[1]},code={n}" for n in flags.split()]
    parts = [b"code", *map(fat_binary, fat_binaries), ";".join(gencodes).encode(), b"more"]
    return b"\0\0\0".join(parts)


def source_with(sections):
    """Return C source that puts these bytes into the named sections of a real library."""
    return "".join(
        f'__attribute__((section("{name}"))) const unsigned char part{number}[] = '
        f"{{{','.join(map(str, data))}}};\n"
        for number, (name, data) in enumerate(sections.items())
    )
