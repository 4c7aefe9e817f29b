"""Takes a terminal's escape codes out of a program's output."""

import re

# Colours and cursor moves; titles and links; the choice of character set that `tput sgr0` prints.
_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-9A-B])")


def without_escapes(text: str) -> str:
    return _ESCAPES.sub("", text)
