"""Compares the GPU code that matrix reads in wheels with what NVIDIA's cuobjdump lists.

    python benchmarks/machine_code.py --cuobjdump PROGRAM [--cuobjdump OLDER] WHEEL...

A library agrees if both count the same entries for each target. One cuobjdump reads only some
CUDA releases, so the first that reads a library without an error is taken.
"""

import argparse
import mmap
import re
import subprocess
import tempfile
import zipfile
from collections import Counter
from pathlib import Path

from torch_matrix.agent.binaries.fatbin import fat_binaries

ENTRY = re.compile(r"(?m)^(ELF|PTX) file.*sm_(\d+[af]?)\.(?:cubin|ptx)")


def by_cuobjdump(programs, path):
    for program in programs:
        done = subprocess.run([program, "-lelf", "-lptx", path], capture_output=True, text=True)
        if "fatal" not in done.stderr:
            entries = ENTRY.findall(done.stdout)
            return Counter(("sm_" if kind == "ELF" else "compute_") + sm for kind, sm in entries)
    return None


def by_matrix(path):
    with path.open("rb") as f, mmap.mmap(f.fileno(), 0, access=mmap.ACCESS_READ) as library:
        found = fat_binaries(library, b".nv_fatbin")
        # For machine code, cuobjdump's list does not show the suffix of a family.
        return Counter(re.sub(r"(sm_\d+)f", r"\1", name) for one in found for name in one.targets)


def compare(programs, wheel):
    """Count the wheel's libraries with GPU code that agree, differ, or that no cuobjdump reads."""
    counts = Counter()
    with zipfile.ZipFile(wheel) as archive, tempfile.TemporaryDirectory() as folder:
        for entry in archive.infolist():
            if not entry.file_size or not re.search(r"\.so(\.\d+)*$", entry.filename):
                continue
            path = Path(archive.extract(entry, folder))
            ours, theirs = by_matrix(path), by_cuobjdump(programs, path)
            path.unlink()
            if ours or theirs:
                counts["unread" if theirs is None else "agree" if ours == theirs else "differ"] += 1
            if theirs is not None and ours != theirs:
                print(f"  {entry.filename}: only ours {ours - theirs}, only its {theirs - ours}")
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cuobjdump", action="append", required=True)
    parser.add_argument("wheels", nargs="+", type=Path)
    arguments = parser.parse_args()
    total, agreeing = Counter(), 0
    for wheel in arguments.wheels:
        counts = compare(arguments.cuobjdump, wheel)
        print(wheel.name, dict(counts), flush=True)
        total += counts
        agreeing += set(counts) == {"agree"}
    print(f"{agreeing} of {len(arguments.wheels)} wheels agree whole. Libraries: {dict(total)}")


if __name__ == "__main__":
    main()
