"""Finds the imports that a command can reach, by reading the project's code. Nothing is run."""

import ast
import json
import os
import re
import sys
import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from pathlib import Path

from torch_matrix.project.listing import list_project

#: Those of this Python, and those that it has dropped since 3.6.
STANDARD_MODULES = sys.stdlib_module_names | {
    "__main__", "aifc", "asynchat", "asyncore", "audioop", "cgi", "cgitb", "chunk", "crypt",
    "distutils", "formatter", "imghdr", "imp", "lib2to3", "parser", "pipes", "sndhdr", "sunau",
    "telnetlib", "uu",
}  # fmt: skip
_LARGEST_FILE = 4 << 20
_CATCHES_IMPORTS = re.compile(r"\b(ImportError|ModuleNotFoundError|(Base)?Exception)\b")
_IMPORT_LINE = re.compile(r"(import|from) [\w.]")


class Need(IntEnum):
    """How surely a command needs an import."""

    #: The code goes on without it.
    OPTIONAL = 0
    #: It lies in a function or a branch, which the command may never enter.
    MAYBE = 1
    ALWAYS = 2


@dataclass(frozen=True)
class Import:
    """An import of something that is neither the project's own nor Python's."""

    #: `from torch._six import inf` gives `torch._six.inf`.
    name: str
    #: From the folder in which the command starts.
    file: str
    line: int
    need: Need

    @property
    def module(self) -> str:
        return self.name.partition(".")[0]

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass
class Reach:
    """The code that a command can reach."""

    imports: list[Import] = field(default_factory=list)
    #: The text of each of the project's files, by its path from the command's folder.
    sources: dict[str, str] = field(default_factory=dict)

    def mentions(self, pattern: str) -> bool:
        return any(re.search(pattern, text) for text in self.sources.values())


def reach_of(command: Sequence[str], folder: Path) -> Reach:
    """Follow the imports from the scripts, modules, notebooks and tests that a command names."""
    return _Scanner(Path(os.path.abspath(folder))).scan(command)


class _Scanner:
    def __init__(self, folder: Path) -> None:
        self._folder, self._found = folder, Reach()
        #: Where a plain `import x` looks.
        self._roots = [folder, folder / "src"]
        self._waiting: deque[tuple[Path, Need]] = deque()
        self._seen: dict[Path, Need] = {}
        self._scripts: set[Path] = set()
        self._changes_path = False

    def scan(self, command: Sequence[str]) -> Reach:
        self._start(command)
        while self._waiting:
            path, need = self._waiting.popleft()
            if path not in self._seen or need > self._seen[path]:
                self._seen[path] = need
                self._read(_source_of(path), path, need)
        surest: dict[tuple[str, str], Import] = {}
        for one in sorted(self._found.imports, key=lambda one: -one.need):
            surest.setdefault((one.name, one.place), one)
        return Reach(list(surest.values()), self._found.sources)

    def _start(self, words: Sequence[str]) -> None:
        """Take up what the words of a command, or of a shell script, start."""
        runs_pytest = bool({"pytest", "py.test"} & set(words))
        for before, word in zip(["", *words], words, strict=False):
            path = self._folder / word.partition("::")[0]
            if before == "-m" and not runs_pytest and re.fullmatch(r"[A-Za-z_][\w.]*", word):
                self._follow(f"{word}.__main__", self._folder / "the command", 1, Need.ALWAYS)
            elif before == "-c" and Path(words[0]).name.startswith("python") and " " in word:
                self._read(word, self._folder / "the command", Need.ALWAYS)
            elif before == "-c" and " " in word:
                self._start(_shell_words(word))
            elif word.endswith(".sh") and os.path.isfile(path) and path not in self._seen:
                self._seen[path] = Need.ALWAYS
                self._start(_shell_words(_source_of(path)))
            elif path.suffix in (".py", ".ipynb") and os.path.isfile(path):
                self._add_script(path)
        if runs_pytest:
            named = [self._folder / word.partition("::")[0] for word in words[1:]]
            self._add_tests([path for path in named if os.path.exists(path)] or [self._folder])

    def _add_script(self, path: Path) -> None:
        path = Path(os.path.normpath(path))
        self._scripts.add(path)
        if path.parent not in self._roots:
            self._roots.insert(0, path.parent)
        self._waiting.append((path, Need.ALWAYS))

    def _add_tests(self, places: Sequence[Path]) -> None:
        for path in self._python_files:
            is_test = path.name.startswith("test_") or path.name.endswith("_test.py")
            is_inside = any(path.is_relative_to(place) for place in places)
            is_above = any(place.is_relative_to(path.parent) for place in places)
            if (is_test and is_inside) or (path.name == "conftest.py" and (is_inside or is_above)):
                self._waiting.append((path, Need.ALWAYS))
                if not (path.parent / "__init__.py").exists() and path.parent not in self._roots:
                    self._roots.append(path.parent)

    def _read(self, text: str, path: Path, need: Need) -> None:
        self._found.sources[os.path.relpath(path, self._folder)] = text
        self._changes_path |= "sys.path" in text
        statements = _parse(text).body
        if path in self._scripts:
            statements = [part for node in statements for part in _as_script(node)]
        for node, own_need in _imports_in(statements, need):
            for alias in node.names:
                if isinstance(node, ast.Import):
                    self._follow(alias.name, path, node.lineno, own_need)
                    continue
                name = f"{node.module}.{alias.name}" if node.module else alias.name
                if not node.level:
                    self._follow(name.removesuffix(".*"), path, node.lineno, own_need)
                elif node.level <= len(path.parents):
                    self._follow_within(path.parents[node.level - 1], name, own_need)

    def _follow(self, name: str, path: Path, line: int, need: Need) -> None:
        top = name.partition(".")[0]
        root = next((root for root in self._roots if self._holds(root, top)), None)
        if root is None and top in STANDARD_MODULES:
            return
        if root is None and self._changes_path:
            root = self._folders_of_modules.get(top)
        if root:
            self._follow_within(root, name, need)
        else:
            file = os.path.relpath(path, self._folder)
            self._found.imports.append(Import(name.removesuffix(".__main__"), file, line, need))

    def _follow_within(self, folder: Path, name: str, need: Need) -> None:
        for part in name.split("."):
            folder /= part
            files = (folder / "__init__.py", folder.with_name(f"{part}.py"))
            self._waiting.extend([(file, need) for file in files if os.path.isfile(file)][:1])

    def _holds(self, root: Path, module: str) -> bool:
        """A folder with no code, such as the logs in `wandb/`, is no module of the project's."""
        if os.path.isfile(root / f"{module}.py") or os.path.isfile(root / module / "__init__.py"):
            return True
        return os.path.isdir(root / module) and any(
            path.is_relative_to(root / module) for path in self._python_files
        )

    @cached_property
    def _python_files(self) -> list[Path]:
        return sorted(
            Path(name) for name in list_project(str(self._folder)).files if name.endswith(".py")
        )

    @cached_property
    def _folders_of_modules(self) -> dict[str, Path]:
        """Return the folder that would have to be on the path for each module; the highest."""
        found = {}
        for file in sorted(self._python_files, key=lambda path: -len(path.parts)):
            module = file.parent if file.name == "__init__.py" else file.with_suffix("")
            found[module.name] = module.parent
        return found


def _shell_words(text: str) -> list[str]:
    return re.findall(r"[^\s;&|'\"()]+", re.sub(r"(?m)^\s*#.*", "", text)) or [""]


def _source_of(path: Path) -> str:
    with suppress(OSError, ValueError, KeyError, TypeError):
        if path.suffix == ".ipynb":
            cells = json.loads(path.read_bytes())["cells"]
            return "\n".join("".join(c["source"]) for c in cells if c["cell_type"] == "code")
        if path.stat().st_size <= _LARGEST_FILE:
            return path.read_text("utf-8-sig", "replace")
    return ""


def _parse(text: str) -> ast.Module:
    """Parse a file. Of one for another Python, the imports at the left margin are kept."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Of escapes in old code.
        if tree := _tree(text):
            return tree
        kept = (x if _IMPORT_LINE.match(x) and _tree(x) else "" for x in text.splitlines())
        return ast.parse("\n".join(kept))


def _tree(text: str) -> ast.Module | None:
    try:
        return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return None


def _as_script(node: ast.stmt) -> list[ast.stmt]:
    """Return what a statement comes to in the file that was started."""
    if isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'":
        return node.body
    return [node]


def _imports_in(
    nodes: Sequence[ast.AST], need: Need
) -> Iterator[tuple[ast.Import | ast.ImportFrom, Need]]:
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield node, need
            continue
        for part in ("body", "handlers", "orelse", "finalbody", "cases"):
            yield from _imports_in(getattr(node, part, ()), min(need, _need_within(node, part)))


def _need_within(node: ast.AST, part: str) -> Need:
    """Return how surely the imports in one part of a statement are needed."""
    if isinstance(node, ast.Try):
        if part == "handlers":
            return Need.MAYBE
        is_guarded = part != "finalbody" and any(map(_forgives_imports, node.handlers))
        return Need.OPTIONAL if is_guarded else Need.ALWAYS
    if isinstance(node, ast.With):
        managers = " ".join(map(ast.unparse, node.items))
        is_guarded = "suppress" in managers and bool(_CATCHES_IMPORTS.search(managers))
        return Need.OPTIONAL if is_guarded else Need.ALWAYS
    if isinstance(node, ast.If) and part == "body" and "TYPE_CHECKING" in ast.unparse(node.test):
        return Need.OPTIONAL
    return Need.ALWAYS if isinstance(node, ast.ClassDef) else Need.MAYBE


def _forgives_imports(handler: ast.ExceptHandler) -> bool:
    catches = handler.type is None or _CATCHES_IMPORTS.search(ast.unparse(handler.type))
    return bool(catches) and not isinstance(handler.body[-1], ast.Raise)
