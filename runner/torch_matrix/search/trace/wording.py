"""Says in sentences what a trace found."""

import linecache
import math
import os
import re
from dataclasses import fields
from decimal import Decimal
from pathlib import Path

from torch_matrix.model.case import Case
from torch_matrix.search.trace import compare, remedies
from torch_matrix.search.trace.compare import Gap
from torch_matrix.search.trace.differences import CallSearch, Culprit
from torch_matrix.search.trace.faults import Fault
from torch_matrix.search.trace.inputs import KINDS
from torch_matrix.search.trace.messages import Place
from torch_matrix.search.trace.reach import LEAST_STEPS
from torch_matrix.search.trace.result import LossComparison, TimedCall, TracedCall
from torch_matrix.search.trace.side import TracedSide
from torch_matrix.search.trace.symptoms import Symptom
from torch_matrix.search.trace.watched import Watched, any_on_gpu, gaps, largest_gap
from torch_matrix.util.text import counted, one_line

NOT_REPLAYED = (
    "No reproducer or workaround: this use of torch was read from the traceback, and cannot be "
    "run alone. If it works in another release, `matrix bisect` finds the one that changed it."
)
UNSEEN = "Compiled and scripted code cannot be seen into"
TRY_DIFF = "`matrix diff` looks among packages and settings."


def traced_call(place: Place, case: Case) -> TracedCall:
    path, code = Path(place.file), ""
    # The script names the file, so only one of its own project is read.
    if any(path.resolve().is_relative_to(project.root) for project in case.projects):
        code = one_line(linecache.getline(str(path), place.line), 120)
        path = Path(os.path.relpath(path, case.folder))
    shown = place.model_dump(include={field.name for field in fields(TracedCall)} - {"file"})
    return TracedCall(file=str(path), code=code, **shown)


def _quoted(error: str) -> str:
    """Return an error as a sentence, without the C++ stack that old releases add."""
    text = one_line(re.split(r"\n(?:Exception raised from|frame #0)", error)[0], 400)
    return text if text.endswith((".", "?", "!")) else f"{text}."


def _shown(value: object) -> str:
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def _result_name(gap: Gap) -> str:
    name = gap.label.removesuffix(".grad")
    if gap.phase == "backward":
        return f"the gradient of {name[2:] if name.startswith('m.') else name}"
    return "the result" if name == "out" else name.removeprefix("m.")


def call_with_values(symptom: Symptom) -> str:
    """Return a call of one line, with its inputs where they have one number each."""
    call = symptom.call
    names = [tensor.name for tensor in call.tensors if tensor.name.startswith("x")]
    if len(call.body) > 1 or call.module or len(names) > 4:
        return ""
    inputs = symptom.inputs(names, 4)
    values = {name: compare.numbers(digest) for name, digest in inputs.items()}
    if not all(0 < len(numbers) <= 3 and inputs[n]["whole"] for n, numbers in values.items()):
        return ""
    given = [f"{name} = {', '.join(map(_shown, numbers))}" for name, numbers in values.items()]
    return f", for {call.body[0].removeprefix('out = ')}" + (
        f" with {' and '.join(given)}" if given else ""
    )


def about_symptom(symptom: Symptom) -> list[str]:
    """Say what the two sides give for the same inputs."""
    assert symptom.reference is not None
    ours, theirs = symptom.side.name, symptom.reference.name
    if symptom.reference.is_cpu:
        ours, theirs = "The GPU", "the CPU, in float64,"
    if symptom.gap is None:
        did = {
            "raises": f"raises {_quoted(symptom.error)}",
            "crash": f"is {symptom.error}.",
        }
        what = did.get(symptom.kind, "gives NaN or infinity.")
        return [
            f"{ours} {what}",
            f"{theirs} does not{call_with_values(symptom) or ', for the same inputs'}.",
        ]
    gap = symptom.gap
    kind = f"the {gap.kind} of " if gap.kind in ("shape", "dtype") else ""
    lines = [
        f"{ours} gives {_shown(gap.ours)} and {theirs} gives {_shown(gap.theirs)} "
        f"as {kind}{_result_name(gap)}{call_with_values(symptom)}."
    ]
    if symptom.right_side and not symptom.reference.is_cpu:
        lines.append(f"Only {symptom.right_side} agrees with the same call in float64.")
    return lines


def about_conditions(symptom: Symptom) -> list[str]:
    """Say what else a shrunk call needs in order to go wrong."""
    lines, odd = [], symptom.oddly_laid_out
    if symptom.call.neighbours:
        lines.append(f"It goes wrong only together with {', '.join(symptom.call.neighbours)}.")
    if symptom.depends_on_layout():
        names = dict.fromkeys("the incoming gradient" if n[0] == "g" else n for n in odd)
        lines.append(f"The memory layout of {' and '.join(names)} decides: a standard one passes.")
    return lines


def about_substitution(found: Culprit, ours: Watched, theirs: Watched | None) -> str:
    assert found.symptom.reference is not None
    side, reference, swapped = found.symptom.side.name, found.symptom.reference.name, found.swapped
    start = f"With the results of {reference} put in,"
    until = (
        f" up to step {swapped.steps:,}, where that run was ended" if swapped.was_stopped else ""
    )
    if found.effect == "cures":
        return f"{start} the script works in {side}{until}."
    if found.effect == "postpones":
        return f"{start} {side} gets further, and goes wrong in step {swapped.trouble_step:,}."
    if found.effect == "matches":
        return f"{start} the losses and values of {side} match those of {reference}{until}."
    change = _percent(largest_gap(swapped.points, ours.points))
    rest = f" They still differ from those of {reference}." if theirs else ""
    return f"{start} the losses and values of {side} change by up to {change}.{rest}"


def _percent(gap: float) -> str:
    if not math.isfinite(gap) or gap >= 0.995:
        return "100%"
    return f"{Decimal(f'{100 * gap:.2g}'):f}%"


def about_fault(fault: Fault, symptom: Symptom | None) -> list[str]:
    """Say how a call goes wrong in one environment."""
    if fault.kind == "raises":
        return [f"It raises {_quoted(fault.error)}"]
    if fault.kind == "crash":
        return [f"The process is {fault.error} in it."]
    reaches = f"reaches {fault.reaches} in step {fault.reached_in:,}"
    if fault.how == "given":
        return [
            f"It is the first call that is given the NaN which {reaches}.",
            "That comes from the data, or from code that cannot be seen into.",
        ]
    if fault.how == "from_infinity":
        lines = [f"It turns an infinity, of a mask or from the data, into the NaN that {reaches}."]
    else:
        lines = [f"It makes the NaN or infinity that {reaches}."]
    if fault.turned:
        lines.append(f"Its infinity becomes NaN in {fault.turned}.")
    if symptom is not None and symptom.is_in_float64 is False and not symptom.overflow:
        lines.append("For the same inputs, the CPU gives finite numbers in float64.")
    return lines


def about_no_fault(watched: Watched, is_on_gpu: bool) -> str:
    if not watched.steps and not watched.points and not watched.calls:
        return "The script passes, and no result of torch's was seen."
    precision = ", and no GPU result that matters is off the CPU's" if is_on_gpu else ""
    return f"No call raises or makes a NaN that reaches a result{precision}."


def about_own_fault(symptom: Symptom) -> str:
    is_on_gpu = any_on_gpu(symptom.call.tensors)
    values = call_with_values(symptom)
    if symptom.overflow:
        dtype, largest = symptom.overflow
        limit = f"{dtype.removeprefix('torch.')} ends at {compare.LARGEST[dtype]:.6g}"
        return f"This is the script's own: the true result reaches {largest:.6g}, and {limit}."
    if remedies.asked_for(symptom.error):
        return "torch refuses this on purpose, and the error says what to change."
    if symptom.kind == "raises" and (not is_on_gpu or "device-side" not in symptom.error):
        return f"It raises outside the script too{values}: check its inputs."
    proof = "The CPU raises too" if symptom.kind == "raises" else "Even float64 gives it"
    return f"This is the script's own: the inputs explain it. {proof}{values}."


def about_others(search: CallSearch) -> list[str]:
    """Name the calls that differ, and are not the answer."""
    kinds = [
        ("with no effect on the results", [p for p in search.harmless if not p.is_bookkeeping]),
        ("with an effect that could not be measured", search.unconfirmed),
    ]
    return [
        f"These differ, {effect}: {', '.join(map(str, places[:5]))}."
        for effect, places in kinds
        if places
    ]


def about_other_side(side: TracedSide, other: TracedSide, is_shared: bool) -> str:
    """Say how a fault that no difference explains stands to the other side."""
    if is_shared:
        return f"{other.name} goes wrong in the same step, so this is no difference between them."
    return f"That is in {side.name}. No call was confirmed to be why {other.name} escapes it."


def about_time(timed: TimedCall, names: list[str]) -> str:
    call, (low, high) = timed.call, timed.interval
    a, b = (f"{s * 1000:,.1f} ms in {name}" for s, name in zip(timed.seconds, names, strict=True))
    return (
        f"{call.name} at {call.file}:{call.line}, {call.phase}: {counted(timed.calls, 'call')} "
        f"take {a} and {b}: {timed.ratio:.2f} times ({low:.2f} to {high:.2f})."
    )


def about_same_inputs(found: LossComparison, giver: str) -> list[str]:
    """Say how far the losses are apart once both sides have the same inputs, and why they were."""
    over = f" over {counted(found.steps, 'step')}" if found.steps else ""
    gap = f"differ by up to {_percent(found.gap)}" if found.gap else "are equal"
    lines = [f"With the first weights, batches and draws of {giver}, the losses {gap}{over}."]
    control = ""
    if found.control_gap is not None:
        control = f"moving its weights by rounding changes them by {_percent(found.control_gap)}"
    if found.parts_at is None:
        lines.append(f"That is rounding: {control}." if control else "That is rounding.")
    elif control:
        lines.append(f"From step {found.parts_at:,} that is more than rounding: {control}.")
    else:
        lines.append(f"They part in step {found.parts_at:,}. With no optimizer, no control ran.")
    if found.reasons:
        reasons = " and ".join(KINDS[kind] for kind in found.reasons)
        lines.append(f"What differs is {reasons}: sharing that closes the gap.")
    return lines


def about_reach(steps: int, budget: float | None) -> str:
    """Say how much of a training that was stopped the answer covers. `budget` is what ended it."""
    covers = f"This covers the first {counted(steps, 'step')}"
    if budget is None:
        return f"{covers}, where the runs were ended."
    return (
        f"{covers}. A run gets a fifth of the timeout, {budget:g} s, and at least {LEAST_STEPS} "
        "steps while the timeout lasts. --steps N looks further."
    )


def about_results(ours: Watched, theirs: Watched) -> str:
    if not gaps(ours.points, theirs.points):
        return "The script has no loss or value to compare"
    gap = largest_gap(ours.points, theirs.points)
    return (
        f"The losses and values differ by up to {_percent(gap)}" if gap else "The results are equal"
    )


def about_blind_spots(watched: Watched) -> list[str]:
    notes = []
    if hidden := watched.topics["hidden"]:
        notes.append(f"{UNSEEN}: {', '.join(hidden[:6])}.")
    if skipped := watched.topics["skipped"]:
        names = ", ".join(site.rpartition("/")[2] for site in skipped[:3])
        notes.append(
            f"The calls of {counted(len(skipped), 'line')} were not replayed, since their "
            f"arguments are not plain tensors and numbers: {names}{', ...' if skipped[3:] else ''}."
        )
    if not watched.has_room:
        notes.append(
            "The memory for recorded calls ran out, so later kinds of call were not compared."
        )
    return notes
