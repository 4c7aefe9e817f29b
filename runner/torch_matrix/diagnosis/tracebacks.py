"""Reads from a traceback which package failed, and what it missed in which other package."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from torch_matrix.diagnosis.known_packages import known_packages, package_of
from torch_matrix.diagnosis.text import Line, Paste

_LONGEST = 150
#: A frame as Python, IPython, Colab and rich print it.
_FRAME = re.compile(r'(?<![^\s"\[])([^\s"\[]+)\.py(?:"|:\d+,? in |(?:\]\(\S*\))? in )')
_INSTALLED = re.compile(r"(?:site|dist)-packages[/\\]+(\w+(?:[/\\]+\w+)*)$", re.ASCII)
_IMPORT = re.compile(r"(?:^| )(from (\w+)[\w.]* import \w+|import (\w+)[\w.]*)", re.ASCII)
_MISSING = (
    r"module '(?P<module>[\w.]+)' has no attribute '(?P<name>\w+)'",
    r"cannot import name '(?P<name>\w+)' from '(?P<module>[\w.]+)'",
    r"No module named '(?P<module>[\w.]+)\.(?P<name>\w+)'",
)


class Frame(NamedTuple):
    line: Line
    #: Its module, such as `transformers.utils.generic`, if it is installed; otherwise "".
    module: str
    #: The file's name and the function's, without the folders.
    place: str
    #: The line of source under it.
    source: str

    @property
    def package(self) -> str:
        return package_of(self.module.partition(".")[0])


class MissingName(NamedTuple):
    """Describes a name that a module lacks."""

    line: Line
    module: str
    name: str

    @property
    def path(self) -> str:
        return f"{self.module}.{self.name}"

    @property
    def package(self) -> str:
        return package_of(self.module.partition(".")[0])


def frames_above(paste: Paste, error: Line) -> list[Frame]:
    """Return the frames that led to an error, the innermost first, less Python's importer."""
    frames = []
    end = paste.lines.index(error)
    for index in reversed(range(max(0, end - _LONGEST), end)):
        line = paste.lines[index]
        if "traceback (most recent" in line.lower:
            break
        if (match := _FRAME.search(line.text)) and not re.search(r"importlib|ctypes", match[1]):
            installed = _INSTALLED.search(match[1].removesuffix("__init__").rstrip("/\\"))
            module = re.sub(r"[/\\]+", ".", installed[1]) if installed else ""
            place = re.split(r"[/\\]", match[1])[-1] + line.text[match.end() :]
            frames.append(Frame(line, module, place.lower(), paste.lines[index + 1].text))
    return frames


def frames_in_import(frames: list[Frame]) -> list[Frame]:
    """Return the frames up to the body of an installed module that was being imported, if any."""
    for index, (frame, caller) in enumerate(pairwise(frames)):
        if "<module>" in frame.place:
            return frames[: index + 1] if frame.module and "import" in caller.source else []
    return []


def missing_names(paste: Paste) -> Iterator[MissingName]:
    """Yield each name that a module is said to lack. A circular import lacks none."""
    for line in paste.lines_matching("has no attribute|cannot import name|no module named")[:50]:
        for pattern in _MISSING if "partially initialized" not in line.lower else ():
            if match := re.search(pattern, line.text, re.ASCII):
                yield MissingName(line, match["module"], match["name"])


def extension_behind(paste: Paste, error: Line) -> str:
    """Return the compiled package that an error names, or else the innermost one on its stack."""
    named = map(package_of, re.findall(r"[a-z][\w-]*\w", error.lower))
    compiled = [name for name, package in known_packages().items() if package.compiled]
    on_stack = (frame.package for frame in frames_above(paste, error))
    return next((name for name in (*named, *on_stack) if name in compiled), "")


def failing_import(frames: list[Frame], package: str) -> str:
    """Return a statement that imports the part of a package that failed while it was imported."""
    inside = [f.module for f in frames if f.package == package and "<module>" in f.place]
    for frame in reversed(frames):
        match = _IMPORT.search(frame.source)
        if match and package_of(match[2] or match[3]) == package:
            return match[1] if inside or frame is frames[0] else ""
    return f"import {inside[-1]}" if inside else ""
