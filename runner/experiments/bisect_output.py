"""A bisect as one JSON document, and that document as text."""

from typing import Any

from runner.analysis.release_trials import judge
from runner.analysis.wording import listed
from runner.experiments.bisect import Bisection, Step
from runner.report.text import counted, one_line
from runner.versions import minor

_WORDS = {True: "good", False: "bad", None: "unknown"}


def document(found: Bisection, command: str) -> dict[str, Any]:
    boundary = found.boundary
    return {
        "good": boundary.good if boundary else None,
        "bad": boundary.bad if boundary else None,
        "confirmed": found.confirmed,
        "change": "fix" if found.is_fix else "break",
        "unknown": list(boundary.unknown) if boundary else [],
        "case": found.subject.label,
        "gpu": found.subject.column.name,
        "signature": found.signature,
        "verdict": _verdict(found),
        "command": command,
        "releases": [
            {
                "torch": step.release,
                "python": minor(step.result.python),
                "counts_as": _WORDS[judge(step.runs)],
                "status": "flaky" if _is_flaky(step) else step.result.status,
                "runs": len(step.runs),
                "failed": step.runs.count(False),
                "message": step.result.message,
            }
            for step in found.steps
        ],
        "notes": _notes(found),
        "ran": found.ran,
        "reused": found.reused,
        "repeats": found.repeats,
    }


def _is_flaky(step: Step) -> bool:
    return True in step.runs and False in step.runs


def _failed(step: Step) -> str:
    return f"{step.runs.count(False)} of {counted(len(step.runs), 'run')} on {step.release}"


def _doubt(found: Bisection) -> str:
    """Say why no release is named."""
    from_good_end = found.steps[::-1] if found.is_fix else found.steps
    first = next(step for step in from_good_end if False in step.runs)
    start = f"{found.subject.title} is flaky, and no release is named: it failed {_failed(first)}"
    if first is from_good_end[0]:
        return f"{start}, which was given as good."
    return f"{start}, and the releases that pass ran too few times to rule out chance."


def _verdict(found: Bisection) -> str:
    if not found.boundary:
        return _doubt(found)
    good, bad, unknown = found.boundary.good, found.boundary.bad, found.boundary.unknown
    suspects = listed([*reversed(unknown), good] if found.is_fix else [*unknown, bad], "or")
    if found.is_fix:
        change = f"was fixed in torch {suspects}: it fails on {bad} and passes on {good}"
    else:
        change = f"broke in torch {suspects}: it passes on {good} and fails on {bad}"
    verdict = f"{found.subject.title} {change}."
    if found.confirmed:
        return verdict
    if all(len(step.runs) == 1 for step in found.steps):
        return f"{verdict} Each release ran once, as repeats take long: chance is not ruled out."
    return f"{verdict} The releases ran too few times to rule out chance."


def _notes(found: Bisection) -> list[str]:
    notes = []
    if found.boundary:
        steps = {step.release: step for step in found.steps}
        good, bad = steps[found.boundary.good], steps[found.boundary.bad]
        if _is_flaky(bad):
            notes.append(f"It fails only at times: in {_failed(bad)}, and {_failed(good)}.")
        old, new = minor(good.result.python), minor(bad.result.python)
        if old != new:
            notes.append(f"Python changes too, from {old} to {new}; --python holds it still.")
    if not found.confirmed:
        notes.append("--repeat N runs each release N times, however long that takes.")
    if found.others:
        titles = ", ".join(subject.title for subject in found.others[:5])
        notes.append(f"Other cells change between the ends and were not followed: {titles}.")
    return notes


def text(answer: dict[str, Any]) -> str:
    width = max(len(step["torch"]) for step in answer["releases"])
    lines = []
    for step in answer["releases"]:
        outcome = step["status"]
        if outcome == "flaky":
            outcome += f" ({step['failed']} of {step['runs']} runs failed)"
        elif step["runs"] > 1:
            outcome += f" ({step['runs']} runs)"
        if said := step["message"].partition("\n")[0]:
            outcome = one_line(f"{outcome}: {said}", 120)
        where = f"{step['torch']:<{width}}  Python {step['python']:<4}"
        lines.append(f"{where}  {step['counts_as']:<7}  {outcome}")
    repeats = counted(answer["repeats"], "repeat")
    lines += ["", f"{answer['ran']} run, {answer['reused']} reused, {repeats}."]
    lines += [one_line(line, 1000) for line in (*answer["notes"], answer["verdict"])]
    return "\n".join([*lines, f"To repeat it: {one_line(answer['command'], 4000)}"])
