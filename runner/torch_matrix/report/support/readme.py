"""Puts the grid into the marked block of a Markdown file, and changes no other byte."""

import os
import re
import shutil
import tempfile
from pathlib import Path
from urllib.parse import quote

from markdown_it import MarkdownIt

from torch_matrix.errors import InputError
from torch_matrix.report.markdown import escape
from torch_matrix.report.summary import Summary
from torch_matrix.report.support.table import Entry, support_table

START, END = "<!-- matrix:start -->", "<!-- matrix:end -->"
_REMEDY = f"Put these two lines where the table is to go, once each:\n{START}\n{END}"
_UTF16_MARKS = {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}
_EMPHASIS = {"predicted": "_", "fail": "**"}


def update_block(file: Path, summary: Summary, picture: Path | None = None) -> None:
    """Rewrite the file's block: with the grid as a table, or with a link to a `picture` of it."""
    try:
        data = file.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}", _REMEDY) from None
    encoding = _UTF16_MARKS.get(data[:2], "utf-8")
    lines = re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", data.decode(encoding, "surrogateescape"))
    start, end = _block_in(lines, file)
    block = [_link(picture, file)] if picture else _table(summary)
    first = lines[start].lstrip("\ufeff")
    indent, newline = first[: first.index("<")], first[len(first.rstrip("\r\n")) :]
    lines[start + 1 : end] = [(line and indent + line) + newline for line in ["", *block, ""]]
    updated = "".join(lines).encode(encoding, "surrogateescape")
    if updated != data:
        _replace(file, updated)


def _block_in(lines: list[str], file: Path) -> tuple[int, int]:
    """Return the numbers of the two marked lines. Those in an example of code do not count."""
    tokens = MarkdownIt("commonmark").parse("".join(lines).lstrip("\ufeff"))
    examples = [range(*t.map) for t in tokens if t.type in ("fence", "code_block") and t.map]
    marks = [
        (mark, number)
        for number, line in enumerate(lines)
        if (mark := line.lstrip("\ufeff").strip()) in (START, END)
        and not any(number in example for example in examples)
    ]
    if [mark for mark, _ in marks] != [START, END]:
        found = ", ".join(f"{mark} at line {number + 1}" for mark, number in marks[:4])
        raise InputError(f"{file} has {found or 'no marked block'}", _REMEDY)
    return marks[0][1], marks[1][1]


def _link(picture: Path, file: Path) -> str:
    return f"![PyTorch compatibility]({quote(os.path.relpath(picture, file.parent))})"


def _table(summary: Summary) -> list[str]:
    table = support_table(summary)
    rows = [["", *map(escape, table.columns)], ["---"] * (len(table.columns) + 1)]
    rows += [[escape(label), *map(_entry, entries)] for label, entries in table.rows]
    return [*(f"| {' | '.join(row)} |" for row in rows), "", *map(escape, table.notes)]


def _entry(entry: Entry | None) -> str:
    if entry is None:
        return ""
    emphasis = _EMPHASIS.get(entry.look, "")
    return f"{emphasis}{escape(entry.text)}{emphasis}"


def _replace(file: Path, data: bytes) -> None:
    """Replace a file at once, behind any link and with its mode, so that a full disk loses none."""
    target = file.resolve()
    try:
        with tempfile.TemporaryDirectory(prefix=".matrix-", dir=target.parent) as folder:
            partial = Path(folder, target.name)
            partial.write_bytes(data)
            shutil.copymode(target, partial)
            partial.replace(target)
    except OSError as error:
        raise InputError(f"cannot write {file}: {error.strerror}") from None
