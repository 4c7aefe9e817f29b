"""Small helpers for content digests and for files that must never be seen half-written."""

import csv
import hashlib
import io
import json
import os
import re
import shutil
import threading
from collections.abc import Iterable
from pathlib import Path, PurePath

_LARGEST_READ = 8 << 20


def digest(*parts: object) -> str:
    """Return a short, stable name for JSON data, which may also hold paths."""
    text = json.dumps(parts, sort_keys=True, default=_path_text)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _path_text(value: object) -> str:
    # Any other object would count by its repr, which changes whenever its class gains a field.
    if not isinstance(value, PurePath):
        raise TypeError(f"cannot digest a {type(value).__name__}; spell out its fields")
    return str(value)


def file_digest(path: Path) -> str:
    sha = hashlib.sha256()
    with path.open("rb") as stream:
        while chunk := stream.read(1 << 20):
            sha.update(chunk)
    return sha.hexdigest()


def file_stamp(path: Path, largest_read: int = _LARGEST_READ) -> str:
    """Return a text that changes with a file's content, and with whether it can be run."""
    try:
        status = path.stat()
        if path.is_dir():
            return "folder"
        if status.st_size > largest_read:  # No program can set the time of a change back.
            return f"{status.st_size}:{status.st_ino}:{status.st_ctime_ns}"
        return file_digest(path) + ("+x" if status.st_mode & 0o100 else "")
    except OSError:
        return "absent"


def write_atomically(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.{threading.get_ident()}")
    try:
        partial.write_text(text, encoding="utf-8", errors="replace")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def parse_size(text: str) -> int:
    """Return the bytes of `64m`, `1.5G` or `2 GiB`, in powers of 1024; 0 if it is no size."""
    match = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) ?(?:([kmgt])i?)?b?", text.strip().lower())
    return int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " ")) if match else 0


def write_csv(path: Path, rows: Iterable[Iterable[str]]) -> None:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    write_atomically(path, text.getvalue())


def show_size(size: float) -> str:
    for unit in ("bytes", "KiB", "MiB", "GiB"):
        if size < 1024 or unit == "GiB":
            break
        size /= 1024
    return f"{size:.1f}".removesuffix(".0") + f" {unit}"


def copy_entry(source: Path | bytes, target: Path) -> None:
    """Copy a file or some content, or make the folder that `source` stands for."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(source, bytes):
        target.write_bytes(source)
    elif source.is_dir():
        target.mkdir(exist_ok=True)
    else:
        shutil.copy(source, target)
