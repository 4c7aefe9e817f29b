"""Reads YAML as it was typed, and remembers the line of every value.

Scalars stay text (`1.10` is never `1.1`); only a case's parameters take YAML 1.2's types.
"""

import difflib
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError

from torch_matrix.errors import InputError
from torch_matrix.util.text import decode
from torch_matrix.util.toml import tomllib

LARGEST_FILE = 1 << 20
LARGEST_LOCK = 64 << 20
MOST_VALUES = 100_000
DEEPEST = 20

KeyPath = tuple[str | int, ...]
Model = TypeVar("Model", bound=BaseModel)

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NULL = "tag:yaml.org,2002:null"
# Left by a copy from Markdown. The lines stay, empty, so that line numbers hold.
_FENCE = re.compile(r"(?m)^```\w*(?=\r?$)")
_NUMBER = re.compile(r"[-+]?(\d+\.\d*|\.\d+|\d+(?=[eE]))([eE][-+]?\d{1,2})?")


@dataclass
class Document:
    """Holds a YAML file's data, and makes errors that point at its lines."""

    path: Path
    data: Any = None
    lines: dict[KeyPath, int] = field(default_factory=dict)

    def error(self, key_path: KeyPath, message: str, remedy: str = "") -> InputError:
        while key_path and key_path not in self.lines:
            key_path = key_path[:-1]
        return InputError(f"{self.path}:{self.lines.get(key_path, 1)}: {message}", remedy)

    def parse(self, model: type[Model]) -> Model:
        try:
            return model.model_validate({} if self.data is None else self.data)
        except ValidationError as invalid:
            # A misspelt key also shows as a missing one; the misspelling is the cause.
            problem = min(invalid.errors(), key=lambda e: e["type"] != "unknown_key")
        key_path = problem["loc"]
        if problem["type"] == "unknown_key":
            key, known = problem["ctx"]["key"], problem["ctx"]["known"]
            raise self.error((*key_path, key), f"unknown key {key!r}", suggest(key, known))
        name = next(
            (f"`{p}`" for p in reversed(key_path) if isinstance(p, str) and p != "[key]"), ""
        )
        if problem["type"] == "value_error":
            message, _, remedy = str(problem["ctx"]["error"]).partition("\n")
            raise self.error(key_path, f"{name}: {message}" if name else message, remedy)
        if problem["type"] == "missing":
            raise self.error(key_path, f"{name} is missing")
        wanted = problem["msg"].removeprefix("Input ").partition(", unable")[0]
        if problem["type"] in ("model_type", "dict_type"):
            wanted = "should be a mapping of keys to values"
        elif problem["type"] == "string_type":
            wanted = "should be a single value"
        raise self.error(key_path, f"{name or 'the file'} {wanted}, not {problem['input']!r:.60}")


def suggest(word: str, known: list[str]) -> str:
    if not known:
        return "There are none."
    close = difflib.get_close_matches(word.lower(), known, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"Choose from: {', '.join(known[:30])}."


def read_text(path: Path, largest: int = LARGEST_FILE) -> str:
    """Return the text of a small file, however an editor saved it as Unicode."""
    try:
        with path.open("rb") as stream:
            data = stream.read(largest + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > largest:
        raise InputError(f"{path} is larger than {largest >> 20} MiB, the most that is read")
    try:
        text = decode(data)
    except UnicodeDecodeError as error:  # A guess at a code page would change a value in silence.
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: this is not UTF-8", "Save the file as UTF-8.") from None
    # Text copied from a web page brings no-break spaces; DOS editors leave Ctrl-Z.
    return text.replace("\u00a0", " ").rstrip("\x1a")


def read_toml(path: Path) -> dict[str, Any]:
    return parse_toml(read_text(path, LARGEST_LOCK), path)


def toml_tables(path: Path) -> dict[str, Any]:
    """Return the contents of a TOML file, and nothing if there is no such file."""
    return read_toml(path) if path.is_file() else {}


def table_at(tables: dict[str, Any], *keys: str) -> dict[str, Any]:
    """Return a nested table, and an empty one where it is missing or is no table."""
    for key in keys:
        inner = tables.get(key)
        tables = inner if isinstance(inner, dict) else {}
    return tables


def parse_toml(text: str, path: Path) -> dict[str, Any]:
    try:
        return dict(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path}: not valid TOML: {error}") from None


def read_document(path: Path) -> Document:
    return parse_document(read_text(path), path)


def parse_document(text: str, path: Path) -> Document:
    text = _FENCE.sub("", text)
    try:
        _check_nesting(text, path)
        root = yaml.compose(text, _LOADER)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        number = min(mark.line if mark is not None else 0, len(text.splitlines()) - 1)
        start = error.context_mark
        began = f" ({error.context} at line {start.line + 1})" if start is not None else ""
        remedy = "Check brackets and indentation, and quote values that hold : * > or #."
        if "\t" in text.splitlines()[number]:
            remedy = "Indent with spaces, not tabs."
        message = f"{path}:{number + 1}: not valid YAML: {error.problem}{began}"
        raise InputError(message, remedy) from None
    except yaml.YAMLError as error:
        line = text[: getattr(error, "position", 0)].count("\n") + 1
        raise InputError(f"{path}:{line}: not valid YAML: {str(error).splitlines()[0]}") from None
    document = Document(path)
    if root is not None:
        document.data = _Reader(document).value(root, ())
    return document


def _check_nesting(text: str, path: Path) -> None:
    """Refuse a deep document before composing it, which would overflow the stack."""
    depth = 0
    for event in yaml.parse(text, _LOADER):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if depth > DEEPEST:
            line = event.start_mark.line + 1 if event.start_mark else 1
            raise InputError(f"{path}:{line}: nested too deeply")


class _Reader:
    def __init__(self, document: Document) -> None:
        self.document = document
        self.count = 0

    def value(self, node: yaml.Node, key_path: KeyPath) -> Any:
        self.document.lines.setdefault(key_path, node.start_mark.line + 1)
        self.count += 1
        if self.count > MOST_VALUES or len(key_path) > DEEPEST:
            raise self.document.error(
                key_path[:1],
                f"the file grows past {MOST_VALUES:,} values, or without end, "
                "once its aliases are written out",
            )
        if not node.tag.startswith("tag:yaml.org,2002:") or "python/" in node.tag:
            raise self.document.error(key_path, f"the tag {node.tag!r} is not supported")
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, (*key_path, index)) for index, item in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            return self.mapping(node, key_path)
        if node.tag == _NULL:
            return None
        plain = isinstance(node, yaml.ScalarNode) and not node.style
        return _typed(node.value) if plain and "params" in key_path else node.value

    def mapping(self, node: yaml.MappingNode, key_path: KeyPath) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        seen: dict[str, int] = {}
        for key, child in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise InputError(f"{self.document.path}:{line}: a key must be plain text")
            if key.value == "<<":
                bases = self.value(child, (*key_path, "<<"))
                for base in bases if isinstance(bases, list) else [bases]:
                    if not isinstance(base, dict):
                        raise self.document.error((*key_path, "<<"), "`<<` takes mappings")
                    merged = base | merged
                continue
            if key.value in seen:
                raise InputError(
                    f"{self.document.path}:{line}: the key {key.value!r} is repeated "
                    f"(first at line {seen[key.value]})",
                    "Keep one, and put several values in a list.",
                )
            inner = (*key_path, key.value)
            seen[key.value] = self.document.lines[inner] = line
            own[key.value] = self.value(child, inner)
        return merged | own


def _typed(text: str) -> bool | int | float | str:
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if re.fullmatch(r"[-+]?(0|[1-9][\d_]{0,30})", text, re.ASCII) and not text.endswith("_"):
        return int(text.replace("_", ""))
    return float(text) if len(text) < 40 and _NUMBER.fullmatch(text) else text
