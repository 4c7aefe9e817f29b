"""The user's Python files, their edited copies, and the patch between the two."""

import difflib
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from torch_matrix.project.project import Project

if TYPE_CHECKING:
    from torch_matrix.search.upgrade.edits import Code, Edit

_LARGEST_FILE = 4 << 20
_IN_A_NAME = re.compile(r"(/.*?):(\d+)")


class Sources:
    """Reads the files of a project, each once. It never writes one."""

    def __init__(self, project: Project, folder: Path) -> None:
        """`folder` is where the command starts."""
        self.root, self._project, self._folder = project.root, project, folder
        self._code: dict[Path, Code | None] = {}

    @cached_property
    def files(self) -> dict[Path, bytes]:
        found = {}
        for path in map(Path, self._project.listing.files):
            with suppress(OSError):
                is_own = path.suffix == ".py" and self.own(str(path)) == path
                if is_own and path.stat().st_size <= _LARGEST_FILE:
                    found[path] = path.read_bytes()
        return found

    def own(self, file: str) -> Path | None:
        """Return the project's file that a traceback or a link names, if it is one."""
        real, root = Path(os.path.realpath(self._folder / file)), self.root.resolve()
        is_own = real.is_relative_to(root) and "-packages/" not in file and os.path.isfile(real)
        return self.root / real.relative_to(root) if is_own else None

    def shown(self, path: Path | None) -> str:
        return os.path.relpath(path, self._folder) if path else ""

    def code(self, path: Path | None) -> "Code | None":
        """Return a file's syntax tree, or None if it cannot be edited."""
        from torch_matrix.search.upgrade.edits import Code  # libcst takes half a second to load.

        if path in self.files and path not in self._code:
            self._code[path] = None
            with suppress(ValueError, RecursionError):
                self._code[path] = Code(self.files[path])
        return self._code.get(path) if path else None

    def mentions_elsewhere(self, path: Path, name: str) -> bool:
        """Whether another file may take a name from this one."""
        word = re.compile(rb"\b%s\b" % re.escape(name.encode()))
        module = (path.parent.name if path.stem == "__init__" else path.stem).encode()
        others = (data for other, data in self.files.items() if other != path)
        return path.stem == "__init__" or any(module in d and word.search(d) for d in others)

    def edited(self, edits: Iterable[tuple[Path, "Edit"]]) -> "Edited":
        by_file: dict[Path, list[Edit]] = {}
        for path, edit in edits:
            by_file.setdefault(path, []).append(edit)
        files = {p: code.edited(own) for p, own in by_file.items() if (code := self.code(p))}
        return Edited(self, files)


class Edited:
    """Some of the files with edits made, and where each of their lines was before."""

    def __init__(self, sources: Sources, files: Mapping[Path, bytes]) -> None:
        self._sources, self.files = sources, files
        self._origins = {path: _origins(sources.files[path], new) for path, new in files.items()}

    def original_line(self, path: Path | None, line: int) -> int:
        origins = self._origins.get(path, []) if path else []
        return origins[line - 1] if 0 < line <= len(origins) else line

    def original_name(self, name: str) -> str:
        """Put the original's line into a name such as `/app/train.py:7 view`."""
        found = _IN_A_NAME.match(name) if self.files else None
        if not found:
            return name
        line = self.original_line(self._sources.own(found[1]), int(found[2]))
        return f"{found[1]}:{line}{name[found.end() :]}"

    def present_names(self, name: str) -> list[str]:
        """Return the names that `original_name` turns into this one."""
        found = _IN_A_NAME.match(name)
        path = self._sources.own(found[1]) if found else None
        if not found or path is None or path not in self.files:
            return [name]
        lines = (at for at, line in enumerate(self._origins[path], 1) if line == int(found[2]))
        return [f"{found[1]}:{line}{name[found.end() :]}" for line in lines]

    def new_text(self, path: Path, lines: range) -> str:
        """Return what has taken the place of some lines of a file."""
        pairs = zip(self.files[path].splitlines(), self._origins[path], strict=True)
        texts = (text.decode(errors="replace").strip() for text, line in pairs if line in lines)
        return " ".join(texts).removeprefix("\ufeff")

    def patch(self) -> bytes:
        """Return the edits as a patch for `git apply` in the project's root."""
        lines: list[bytes] = []
        for path, new in sorted(self.files.items()):
            name = os.fsencode(path.relative_to(self._sources.root))
            name += b"\t" * (b" " in name)
            old = self._sources.files[path]
            lines += difflib.diff_bytes(
                difflib.unified_diff, _lines(old), _lines(new), b"a/" + name, b"b/" + name
            )
        unended = b"\n\\ No newline at end of file\n"
        return b"".join(line if line.endswith(b"\n") else line + unended for line in lines)


def _lines(data: bytes) -> list[bytes]:
    """Split as git does, only at a line feed."""
    return re.findall(rb"[^\n]*\n|[^\n]+", data)


def _origins(old: bytes, new: bytes) -> list[int]:
    """Return, for each new line, the number of the old one that it came from; 0 if it is added."""
    matcher = difflib.SequenceMatcher(None, old.splitlines(), new.splitlines(), autojunk=False)
    origins = []
    for kind, start, end, new_start, new_end in matcher.get_opcodes():
        # Imports are added above the code that needs them, so a block is lined up at its end.
        below = range(new_end - new_start - 1, -1, -1)
        origins += [0 if kind == "insert" else max(end - count, start + 1) for count in below]
    return origins
