"""Finds by experiment the narrowest change that makes a symptom go, in the whole script."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import median
from typing import Any

from torch_matrix.agent.tracing.text import switch_line
from torch_matrix.analysis.ratios import ratio_of
from torch_matrix.search.trace.messages import Place, RecordedCall, TracerMessage
from torch_matrix.search.trace.reproducer import is_contiguous
from torch_matrix.search.trace.result import Cost, Workaround
from torch_matrix.search.trace.side import STOP, TracedSide
from torch_matrix.search.trace.symptoms import Symptom
from torch_matrix.search.trace.watched import Watched, any_on_gpu, largest_gap
from torch_matrix.search.trace.wording import traced_call

#: Runs of the whole script that one search may take.
MOST_RUNS = 8
_TIMED_STEPS = 30
#: The narrowest first: a switch, the value to try, its device, and what it does.
_SWITCHES = [
    ("cuda.cudnn_sdp_enabled()", "False", "cuda", "Turn cuDNN's attention off"),
    ("cuda.flash_sdp_enabled()", "False", "", "Turn flash attention off"),
    ("cuda.mem_efficient_sdp_enabled()", "False", "cuda", "Turn memory-efficient attention off"),
    ("mha.get_fastpath_enabled()", "False", "", "Turn the transformer's fast path off"),
    ("cuda.matmul.allow_fp16_reduced_precision_reduction", "False", "cuda", "Sum in float32"),
    ("cuda.matmul.allow_bf16_reduced_precision_reduction", "False", "cuda", "Sum in float32"),
    ("cuda.matmul.allow_tf32", "False", "cuda", "Turn TF32 off for matrix products"),
    ("cudnn.allow_tf32", "False", "cuda", "Turn TF32 off in cuDNN"),
    ("cudnn.benchmark", "False", "cuda", "Stop cuDNN from timing its algorithms"),
    ("cudnn.benchmark", "True", "cuda", "Let cuDNN time its algorithms"),
    ("cudnn.deterministic", "True", "cuda", "Keep cuDNN to its deterministic algorithms"),
    ("cudnn.enabled", "False", "cuda", "Turn cuDNN off"),
    ("mkldnn.enabled", "False", "cpu", "Turn oneDNN off"),
]
_DETERMINISM = "torch.are_deterministic_algorithms_enabled()"
_CONVERSIONS = {
    "contiguous": "Make the inputs contiguous",
    "float": "Compute in float32, with autocast off",
    "double": "Compute in float64",
    "cpu": "Compute on the CPU",
}


@dataclass(frozen=True)
class _Candidate:
    description: str
    #: For `agent/tracing/changes.Changer`.
    change: dict[str, Any]
    #: What goes before the call or in its place, and what goes after it.
    lines: list[str]
    after: list[str]


def find_workaround(
    side: TracedSide, place: Place, symptom: Symptom | None, ours: Watched, goal: Watched | None
) -> Workaround | None:
    """`ours` is the run that goes wrong. `goal`, if given, has the results that it should have.

    Without a symptom, which is how the call goes wrong alone, only the script can tell.
    """
    if symptom and symptom.call.neighbours:
        symptom = None
    trials = (
        (candidate, scope)
        for candidate in _candidates(side, place, symptom)
        if symptom is None or symptom.is_gone({"change": candidate.change})
        for scope in _scopes(candidate, place, symptom)
    )
    for candidate, scope in islice(trials, MOST_RUNS):
        job: dict[str, Any] = {"mode": "watch", "top": candidate.lines}
        if scope == "call":
            job = {"mode": "change", "site": place.site, "change": candidate.change}
        changed = side.watch(**job)
        if not _works(changed, ours, goal):
            continue
        call_cost = _call_cost(symptom, candidate.change) if symptom else None
        costs = _step_cost(side, changed), call_cost
        if scope == "script":
            return Workaround(candidate.description, scope, "", candidate.lines, [], *costs)
        call = traced_call(place, side.cell.case)
        where = call.library or f"{call.file}:{call.line}"
        return Workaround(
            candidate.description, scope, where, candidate.lines, candidate.after, *costs
        )
    return None


def _scopes(candidate: _Candidate, place: Place, symptom: Symptom | None) -> list[str]:
    if "switches" not in candidate.change:
        return ["call"]
    if symptom is None or place.library:  # Users would sooner not edit a library.
        return ["script"]
    return ["call", "script"]


def _works(changed: Watched, ours: Watched, goal: Watched | None) -> bool:
    if changed.trouble_step < math.inf:
        return False
    if ours.trouble_step < math.inf:
        return True
    if goal is None or (ours.bad_steps and not goal.bad_steps):
        return not changed.bad_steps
    return largest_gap(changed.points, goal.points) * 10 < largest_gap(ours.points, goal.points)


def _step_cost(side: TracedSide, changed: Watched) -> Cost | None:
    """Compare the steps of a changed run with those of a plain one.

    Only steps that both get through count, and not the first, which pays for loading.
    """

    def stop_early(message: TracerMessage, watched: Watched) -> object:
        return STOP if watched.steps >= min(changed.steps, _TIMED_STEPS) else None

    if changed.steps < 3:
        return None
    plain = side.watch("watch", stop_early)
    pairs = list(zip(plain.step_seconds, changed.step_seconds, strict=False))[1:]
    return _cost(*zip(*pairs, strict=True)) if len(pairs) > 1 else None


def _call_cost(symptom: Symptom, change: dict[str, Any]) -> Cost | None:
    """Time the call alone without a change and with it, in turns, if it runs both ways."""
    if symptom.error:
        return None
    trials = [symptom.trial | {"timed": True, "change": one} for one in ({}, change) * 3]
    seconds = [symptom.side.replay(symptom.call, trial).get("seconds", 0.0) for trial in trials]
    return _cost(seconds[::2], seconds[1::2]) if all(seconds) else None


def _cost(without: Sequence[float], with_it: Sequence[float]) -> Cost:
    return Cost(median(without), median(with_it), not ratio_of(without, with_it).differs)


def _candidates(side: TracedSide, place: Place, symptom: Symptom | None) -> Iterator[_Candidate]:
    call = symptom.call if symptom else None
    inputs = place.inputs
    device = "cuda" if any_on_gpu(inputs) else "cpu"
    if call and not all(is_contiguous(tensor.shape, tensor.stride) for tensor in inputs):
        yield _converting("contiguous", call)
    options: list[str] = call.options if call else []
    for keyword in options:
        lines = [f"{place.name}(..., {keyword})"]
        yield _Candidate(f"Pass {keyword}", {"keyword": keyword}, lines, [])
    now = side.switches() | (call.switches if call else {})
    switches = [(f"torch.backends.{name}", *rest) for name, *rest in _SWITCHES]
    for name, value, its_device, description in [
        *switches,
        (_DETERMINISM, "True", "", "Use deterministic algorithms"),
    ]:
        if now.get(name, value) != value and its_device in ("", device):
            lines, after = [switch_line(name, value)], [switch_line(name, now[name])]
            yield _Candidate(description, {"switches": {name: value}}, lines, after)
    if call and not call.module and len(call.body) == 1:
        types = {tensor.dtype for tensor in call.tensors}
        if call.autocast or types & {"torch.float16", "torch.bfloat16"}:
            yield _converting("float", call)
        yield _converting("double", call)
        if device == "cuda":
            yield _converting("cpu", call)


def _converting(method: str, call: RecordedCall) -> _Candidate:
    line = call.body[-1].removeprefix("out = ")
    for tensor in reversed(call.tensors):
        name = tensor.name
        if name.startswith("x") and (method in ("contiguous", "cpu") or "float" in tensor.dtype):
            line = re.sub(rf"\b{name}\b", f"{name}.{method}()", line)
    if method != "contiguous":
        line = f"({line}).to(x0.{'device' if method == 'cpu' else 'dtype'})"
    lines = [line]
    if call.autocast and method != "contiguous":
        lines = [f'with torch.autocast("{call.autocast[0]}", enabled=False):', f"    {line}"]
    return _Candidate(_CONVERSIONS[method], {"convert": method}, lines, [])
