"""Reads what tools print: the formats of formats.yaml, and values at Python's prompt."""

import re

from torch_matrix.diagnosis.facts import ReportedFacts, Trust
from torch_matrix.diagnosis.known_packages import read_table
from torch_matrix.diagnosis.text import Paste
from torch_matrix.diagnosis.values import DRIVER, NUMBER, VERSION


def read(paste: Paste, facts: ReportedFacts) -> None:
    formats = read_table("formats.yaml")
    for word, pattern, *trust in formats["lines"]:
        for line, match in paste.scan(word, _expand(pattern)):
            facts.add_groups(match, line, Trust[trust[0].upper()] if trust else Trust.PRINTED)
    for words, pattern in formats["in_context"]:
        for line, match in paste.scan(".", _expand(pattern)) if paste.search(words) else ():
            facts.add_groups(match, line, Trust.PRINTED)
    if off := facts.get("cuda_off"):
        facts.add("cuda", "cpu", off.line, Trust.LISTED)
    for expression, name, form in formats["prompts"]:
        _read_prompt(paste, facts, expression, name, _expand(form))


def _expand(pattern: str) -> str:
    return pattern.replace("VERSION", VERSION).replace("NUMBER", NUMBER).replace("DRIVER", DRIVER)


def _read_prompt(paste: Paste, facts: ReportedFacts, expression: str, name: str, form: str) -> None:
    """Read an expression's value from the same line, or from one of the next few."""
    beside = re.compile(
        rf"{re.escape(expression)}(?:\(\d?\))?[)\"' ]*(?:[:=#>-]+|is|gives|returns|prints|shows"
        r"|outputs|says)?"
        rf"[ \"']*({form})"
    )
    alone = re.compile(rf"(?:out ?\[\d+\]: |# ?)?[\"']?({form})[\"']?$")
    for index in paste.lines_with(expression):
        line = paste.lines[index]
        if re.search(r"\b(?:if|assert) ", line.lower) and name != "cuda_available":
            continue
        if match := beside.search(line.lower):
            facts.add(name, match[1], line, Trust.PRINTED)
            continue
        # `print(torch.__version__, torch.version.cuda)` puts its values in a row.
        asked = line.lower.rpartition("print(")[2].split(",")
        for below in paste.lines[index + 1 : index + (2 if form.endswith("false") else 7)]:
            values = below.lower.split()
            if 1 < len(asked) == len(values):
                values = [v for a, v in zip(asked, values, strict=True) if expression in a]
            match = alone.match(" ".join(values))
            if match and facts.add(name, match[1], below, Trust.PRINTED):
                break
