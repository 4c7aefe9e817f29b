"""Which files travel with a case or a project, and a digest that changes when they do."""

import os
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from runner.errors import InputError
from runner.files import digest, file_digest, show_size
from runner.project.own_output import RUN_FILES, is_run_folder

MOST_FILES = 20_000
MOST_BYTES = 2 << 30
#: A larger file is known by its size and time, not by its content.
_LARGEST_READ = 8 << 20

_NOISE = {"__pycache__", "node_modules", ".git"}
_NOT_SOURCE = ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG")
_OUTPUT_SUFFIXES = {".log", ".out", ".md", ".html", ".xml", ".json", ".csv", ".yaml", ".yml"}
_LISTS_FOLDERS = re.compile(r"\b(r?glob|listdir|scandir|iterdir|os\.walk)\(")

#: Relative POSIX path -> the file, or the empty folder, on this machine.
Files = dict[str, Path]


def _entries(folder: Path) -> Iterator[Path]:
    """A folder's entries, less caches, environments and the results of runs."""
    names = sorted(os.listdir(folder))
    skipped = _NOISE | RUN_FILES if is_run_folder(names) else _NOISE
    for name in names:
        path = folder / name
        if name in skipped or not os.access(path, os.R_OK):
            continue
        if path.is_file() or (
            path.is_dir()
            and not any(os.path.exists(path / marker) for marker in _NOT_SOURCE)
            and not is_run_folder(os.listdir(path))
            # A link to a folder above would never end.
            and not (path.is_symlink() and folder.resolve().is_relative_to(path.resolve()))
        ):
            yield path


def files_under(root: Path, *, gitignore: bool = False) -> Files:
    """Everything in a folder; with `gitignore`, less hidden folders and what git ignores."""
    from pathspec import GitIgnoreSpec

    files: Files = {}
    size = 0
    folders: list[tuple[Path, list[tuple[Path, GitIgnoreSpec]]]] = [(root, [])]
    while folders:
        folder, rules = folders.pop()
        if gitignore and (ignore := folder / ".gitignore").is_file():
            lines = ignore.read_text(errors="replace").splitlines()
            rules = [*rules, (folder, GitIgnoreSpec.from_lines(lines))]
        for path in _entries(folder):
            slash = "/" if path.is_dir() else ""
            if any(rule.match_file(f"{path.relative_to(base)}{slash}") for base, rule in rules):
                continue
            if not slash:
                files[path.relative_to(root).as_posix()] = path
                size += path.stat().st_size
            elif not (gitignore and path.name.startswith(".")):
                folders.append((path, rules))
                if not os.listdir(path):
                    files[path.relative_to(root).as_posix()] = path
        if len(files) > MOST_FILES or size > MOST_BYTES:
            raise InputError(
                f"{root} holds more than {MOST_FILES:,} files or {show_size(MOST_BYTES)}, "
                "too much to copy into each environment",
                "Give the case a folder of its own, or list data under `mounts`.",
            )
    return files


@lru_cache(maxsize=4096)
def _fingerprint(path: Path, size: int, changed: int) -> str:
    if path.is_dir():
        return "folder"
    return file_digest(path) if size <= _LARGEST_READ else f"{size}:{changed}"


def files_digest(files: Files) -> str:
    stats = {name: path.stat() for name, path in files.items()}
    return digest({n: _fingerprint(files[n], s.st_size, s.st_mtime_ns) for n, s in stats.items()})
