"""A bisect as one JSON document, and that document as text."""

from typing import Any

from runner.analysis.wording import listed
from runner.experiments.bisect import Bisection
from runner.report.text import one_line
from runner.versions import minor

_WORDS = {True: "good", False: "bad", None: "unknown"}


def document(found: Bisection, command: str) -> dict[str, Any]:
    boundary = found.boundary
    return {
        "good": boundary.good,
        "bad": boundary.bad,
        "change": "fix" if found.is_fix else "break",
        "unknown": list(boundary.unknown),
        "case": found.subject.label,
        "gpu": found.subject.column.name,
        "signature": found.signature,
        "verdict": _verdict(found),
        "command": command,
        "releases": [
            {
                "torch": step.release,
                "python": minor(step.result.python),
                "counts_as": _WORDS[step.good],
                "status": step.result.status,
                "message": step.result.message,
            }
            for step in found.steps
        ],
        "notes": _notes(found),
        "ran": found.ran,
        "reused": found.reused,
    }


def _verdict(found: Bisection) -> str:
    good, bad, unknown = found.boundary.good, found.boundary.bad, found.boundary.unknown
    suspects = listed([*reversed(unknown), good] if found.is_fix else [*unknown, bad], "or")
    if found.is_fix:
        change = f"was fixed in torch {suspects}: it fails on {bad} and passes on {good}"
    else:
        change = f"broke in torch {suspects}: it passes on {good} and fails on {bad}"
    return f"{found.subject.title} {change}."


def _notes(found: Bisection) -> list[str]:
    notes = []
    pythons = {step.release: minor(step.result.python) for step in found.steps}
    good, bad = pythons[found.boundary.good], pythons[found.boundary.bad]
    if good != bad:
        notes.append(f"Python changes too, from {good} to {bad}; --python holds it still.")
    if found.others:
        titles = ", ".join(subject.title for subject in found.others[:5])
        notes.append(f"Other cells change between the ends and were not followed: {titles}.")
    return notes


def text(answer: dict[str, Any]) -> str:
    width = max(len(step["torch"]) for step in answer["releases"])
    lines = []
    for step in answer["releases"]:
        said = step["message"].partition("\n")[0]
        outcome = one_line(step["status"] + f": {said}" * bool(said), 120)
        where = f"{step['torch']:<{width}}  Python {step['python']:<4}"
        lines.append(f"{where}  {step['counts_as']:<7}  {outcome}")
    lines += ["", f"{answer['ran']} run, {answer['reused']} reused."]
    lines += [one_line(line, 1000) for line in (*answer["notes"], answer["verdict"])]
    return "\n".join([*lines, f"To repeat it: {one_line(answer['command'], 4000)}"])
