"""The grid as an SVG picture."""

import unicodedata
from itertools import accumulate
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from torch_matrix.report.summary import Summary
from torch_matrix.report.support.table import SupportTable, support_table

_TITLE = "PyTorch compatibility"
_MARGIN, _PADDING, _ROW, _GAP, _NOTE = 16, 12, 32, 4, 18
_FONT, _NOTE_FONT = 14, 12
# The picture has a background of its own, since a site's theme need not be the system's.
_STYLE = """
text { font: 14px -apple-system, "Segoe UI", Helvetica, Arial, sans-serif; fill: var(--ink); }
svg { --paper: #ffffff; --line: #c9d1d9; --ink: #1f2328; --muted: #57606a; --grey: #eef1f4;
  --green: #116329; --green-paper: #dafbe1; --red: #a40e26; --red-paper: #ffebe9;
  --amber: #6f4400; --amber-paper: #fff4c2; }
@media (prefers-color-scheme: dark) {
  svg { --paper: #0d1117; --line: #3d444d; --ink: #e6edf3; --muted: #a3adb8; --grey: #212830;
    --green: #6fdd8b; --green-paper: #12301d; --red: #ffa198; --red-paper: #45181b;
    --amber: #eac54f; --amber-paper: #382c0c; }
}
.paper { fill: var(--paper); stroke: var(--line); }
.heading { font-weight: 600; }
.note { font-size: 12px; fill: var(--muted); }
.pass rect { fill: var(--green-paper); } .pass text { fill: var(--green); }
.qualified rect { fill: var(--amber-paper); } .qualified text { fill: var(--amber); }
.fail rect { fill: var(--red-paper); } .fail text { fill: var(--red); }
.unknown rect { fill: var(--grey); } .unknown text { fill: var(--muted); }
.predicted rect { fill: none; stroke: var(--muted); stroke-dasharray: 3 3; }
.predicted text { fill: var(--muted); font-style: italic; }
"""


def render(summary: Summary) -> str:
    table = support_table(summary)
    widths = _column_widths(table)
    lefts = list(accumulate((width + _GAP for width in widths), initial=_MARGIN))
    bottom = _MARGIN + (len(table.rows) + 1) * (_ROW + _GAP)
    notes_width = max(_width(note, _NOTE_FONT) for note in table.notes)
    width = max(lefts[-1] - _GAP, _MARGIN + notes_width) + _MARGIN
    height = bottom + len(table.notes) * _NOTE + _MARGIN

    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", role="img")
    svg.attrib |= {"width": str(width), "height": str(height), "viewBox": f"0 0 {width} {height}"}
    SubElement(svg, "title").text = _TITLE
    SubElement(svg, "style").text = _STYLE
    _box(svg, 0.5, 0.5, width - 1, height - 1).set("class", "paper")
    for column, left, size in zip(table.columns, lefts[1:], widths[1:], strict=False):
        _text(svg, column, left + size / 2, _MARGIN, "middle").set("class", "heading")
    for number, (label, entries) in enumerate(table.rows, 1):
        top = _MARGIN + number * (_ROW + _GAP)
        _text(svg, label, _MARGIN, top).set("class", "heading")
        for entry, left, size in zip(entries, lefts[1:], widths[1:], strict=False):
            if entry:
                group = SubElement(svg, "g", {"class": entry.look})
                _box(group, left, top, size, _ROW)
                _text(group, entry.text, left + size / 2, top, "middle")
    for number, note in enumerate(table.notes):
        _text(svg, note, _MARGIN, bottom + number * _NOTE - _GAP).set("class", "note")
    indent(svg)
    return tostring(svg, encoding="unicode") + "\n"


def _column_widths(table: SupportTable) -> list[int]:
    """Return the width of the labels, and then that of each column."""
    columns = [[label for label, _ in table.rows]]
    for number, heading in enumerate(table.columns):
        entries = (row[number] for _, row in table.rows)
        columns.append([heading, *(entry.text for entry in entries if entry)])
    return [max((_width(text, _FONT) for text in own), default=0) + 2 * _PADDING for own in columns]


def _width(text: str, font_size: int) -> int:
    """Estimate a text's width, on the generous side: the reader's font is not known."""

    def of(letter: str) -> float:
        if letter in "MWmw@%" or unicodedata.east_asian_width(letter) in "WF":
            return 1.0
        return 0.34 if letter in " .,:()ijltfr" else 0.74 if letter.isupper() else 0.6

    return round(font_size * sum(map(of, text)))


def _box(parent: Element, x: float, y: float, width: float, height: float) -> Element:
    sizes = {"x": x, "y": y, "width": width, "height": height, "rx": 6}
    return SubElement(parent, "rect", {name: f"{size:g}" for name, size in sizes.items()})


def _text(parent: Element, text: str, x: float, top: float, anchor: str = "start") -> Element:
    """Add a line of text, in the middle of a row that begins at `top`."""
    element = SubElement(parent, "text", {"x": f"{x:g}", "y": f"{top + 21:g}"})
    element.set("text-anchor", anchor)
    element.text = text
    return element
