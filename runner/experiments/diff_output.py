"""A diff as one JSON document, and that document as text."""

from typing import Any

from runner.analysis.differences import Difference
from runner.analysis.endings import Ending, differ, values_apart
from runner.analysis.printed import Printed
from runner.experiments import verdict
from runner.experiments.diff import Diff
from runner.redact import Redactor
from runner.report.text import counted, one_line

MOST_SHOWN = 15


def document(diff: Diff) -> dict[str, Any]:
    hide = Redactor(diff.sides[0].env.set_variables)
    hide_too = Redactor(diff.sides[1].env.set_variables)

    def public(text: str) -> str:
        return hide(hide_too(text))

    def rows(differences: list[Difference]) -> list[dict[str, Any]]:
        return [
            {"name": d.name, "kind": d.kind, "values": [public(text) for text in d.shown]}
            for d in verdict.visible(differences)
        ]

    explanations = {subject: found for found in diff.explanations for subject in found.subjects}
    cells = []
    for subject, (a, b) in diff.endings.items():
        found = explanations.get(subject)
        changes = found.changes if found else []
        cells.append(
            {
                "case": subject.label,
                "gpu": subject.column.name,
                "comparison": _comparison(a, b, diff.printed[subject]),
                "outcomes": [_outcome(a), _outcome(b)],
                "values_apart": values_apart(a, b) if differ(a, b) and a.marks & b.marks else [],
                "printed_apart": [public(line) for line in diff.printed[subject].numbers or ()],
                "causes": list(dict.fromkeys(change.name for change in changes)),
                "moved": found.sides[found.moved].env.name if found and changes else None,
            }
        )
    remaining = dict.fromkeys(d for found in diff.explanations for d in found.remaining)
    return {
        "matters": diff.matters,
        "confirmed": diff.matters and not diff.unconfirmed,
        "causes": list(dict.fromkeys(change.name for change in verdict.causes(diff))),
        "container": verdict.is_the_container(diff),
        "verdict": public(verdict.verdict(diff)),
        "remedy": public(verdict.remedy(diff)),
        "environments": [side.env.name for side in diff.sides],
        "cells": cells,
        "differences": rows(diff.differences),
        "unmatched": rows(diff.unmatched),
        "remaining": rows(list(remaining)),
        "notes": [public(note) for note in diff.notes],
        "runs": diff.runs,
    }


def _comparison(a: Ending, b: Ending, printed: Printed) -> str:
    if a.trouble or b.trouble:
        return "not_compared"
    if a.flaky or b.flaky:
        return "flaky"
    if differ(a, b):
        return "different"
    return "different_output" if printed.differs else "same"


def _outcome(ending: Ending) -> dict[str, Any]:
    shown = ending.trouble or max(ending.results, key=lambda result: result.status != "pass")
    return {
        "status": "flaky" if ending.flaky and not ending.trouble else shown.status,
        "runs": ending.tally,
        "message": shown.message,
        "values": shown.values,
    }


def text(answer: dict[str, Any]) -> str:
    names = answer["environments"]
    lines = _cells(answer["cells"], names)
    if differences := answer["differences"]:
        rows = [["Differences", *names]]
        rows += [[f"  {d['name']}", *d["values"]] for d in differences[:MOST_SHOWN]]
        lines += ["", *_columns(rows)]
        if differences[MOST_SHOWN:]:
            lines.append(f"  and {len(differences) - MOST_SHOWN} more; --json lists them")
    notes = list(answer["notes"])
    if unmatched := answer["unmatched"]:
        parts = (f"{d['name']} ({d['values'][1]} for {d['values'][0]})" for d in unmatched)
        notes.insert(0, f"The twin could not match {', '.join(parts)}.")
    if notes:
        lines += ["", *(one_line(note, 600) for note in notes)]
    lines += ["", *(one_line(answer[key], 2000) for key in ("verdict", "remedy") if answer[key])]
    return "\n".join(lines)


def _cells(cells: list[dict[str, Any]], names: list[str]) -> list[str]:
    lines = []
    same = [cell for cell in cells if cell["comparison"] == "same"]
    for cell in cells:
        if cell["comparison"] == "same" and len(cells) > MOST_SHOWN:
            continue
        where = "" if cell["gpu"] == "cpu" else f" on {cell['gpu']}"
        lines.append(one_line(f"{cell['case']}{where}: {cell['comparison'].replace('_', ' ')}"))
        for name, outcome in zip(names, cell["outcomes"], strict=True):
            values = (f"{n}={outcome['values'].get(n, 'none')}" for n in cell["values_apart"])
            said = ", ".join(values) or outcome["message"].partition("\n")[0]
            lines.append(f"  {name}: " + one_line(outcome["runs"] + f": {said}" * bool(said), 160))
        if cell["moved"]:
            changed = one_line(", ".join(cell["causes"]))
            lines.append(f"  {cell['moved']} ends as the other does after a change of {changed}")
    if same and len(cells) > MOST_SHOWN:
        lines.append(f"{counted(len(same), 'cell')}: same")
    return lines


def _columns(rows: list[list[str]]) -> list[str]:
    rows = [[name[:2] + one_line(name[2:], 30), *map(_short, values)] for name, *values in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _short(value: str) -> str:
    """Paths differ at their ends."""
    line = one_line(value, 10_000)
    return line if len(line) <= 48 else f"{line[:16]}...{line[-29:]}"
