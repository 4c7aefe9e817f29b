"""What is wrong with one call, and whether it is still wrong once the call is varied.

A variation is a trial of `agent/tracing/replay.py`: smaller inputs, other values, a workaround.
"""

import math
import re
from dataclasses import dataclass, replace
from typing import Any, Literal

from torch_matrix.agent.tracing.text import standard_strides, strides_for
from torch_matrix.analysis.error_text import signature
from torch_matrix.search.trace import compare, remedies
from torch_matrix.search.trace.compare import Gap
from torch_matrix.search.trace.messages import Packed, RecordedCall
from torch_matrix.search.trace.side import Replayed, TracedSide
from torch_matrix.search.trace.watched import any_on_gpu

ReplayTrial = dict[str, Any]
#: A result is off only if it is so many times further out than rounding its inputs puts it.
_MARGIN = 30
_ADMITS_A_BUG = re.compile(r"INTERNAL ASSERT|report a bug")
#: What autograd refuses on purpose. Any other error in backward follows a forward that was taken.
_BREAKS_AUTOGRADS_RULES = re.compile(r"inplace|in-place|a second time|not implemented|derivative")


@dataclass(frozen=True)
class Reference:
    """What a side is compared with: another environment, or its own CPU in float64."""

    side: TracedSide
    is_cpu: bool = False

    @property
    def name(self) -> str:
        return "the CPU" if self.is_cpu else self.side.name

    def replay(self, call: RecordedCall, trial: ReplayTrial) -> Replayed:
        trial = {key: value for key, value in trial.items() if key != "change"}
        return self.side.replay(call, trial | {"cpu": True, "wide": True} if self.is_cpu else trial)


@dataclass(frozen=True)
class Symptom:
    """What a replay of `call` shows in `side`."""

    kind: Literal["differs", "raises", "crash", "nan", "slower"]
    side: TracedSide
    call: RecordedCall
    trial: ReplayTrial
    reference: Reference | None = None
    gap: Gap | None = None
    error: str = ""
    #: For `nan`: the result that has it, and whether float64 on the CPU has it too.
    label: str = ""
    is_in_float64: bool | None = None
    #: For `nan`: the result's dtype and its largest true value, if that type cannot hold it.
    overflow: tuple[str, float] | None = None
    #: For `differs`: the name of the side that agrees with float64, if only one does.
    right_side: str = ""

    def again(self, variation: ReplayTrial) -> "Symptom | None":
        """Return the symptom that a variation shows, if it is this same one."""
        trial = self.trial | variation
        if self.kind == "differs":
            assert self.reference is not None and self.gap is not None
            found = difference(self.side, self.reference, self.call, trial, like=self.gap)
        else:
            found = fault(self.side, self.call, trial)
        if found is None or (found.kind, found.label) != (self.kind, self.label):
            return None
        if not is_alike(found.error, self.error) or found.is_in_float64 != self.is_in_float64:
            return None
        if (found.overflow is None) != (self.overflow is None):
            return None
        other = self.reference if self.kind != "differs" else None
        if other is not None and not _is_clean(other.replay(self.call, trial), self.kind):
            return None
        return replace(found, reference=self.reference)

    def is_scripts_own(self) -> bool:
        """Return whether the inputs explain a fault, so that it is no bug of torch's."""
        if self.kind != "raises":
            return bool(self.is_in_float64 or self.overflow)
        if _ADMITS_A_BUG.search(self.error):
            return False
        if remedies.asked_for(self.error):
            return True
        wide = Reference(self.side, is_cpu=True).replay(self.call, self.trial)
        error = wide.get("error", "")
        if "device-side assert" in self.error:  # The GPU's way to refuse an index or a range.
            return bool(error) and "implemented" not in error.lower()
        if wide.get("stage") == "backward":
            return all(map(_BREAKS_AUTOGRADS_RULES.search, (error, self.error)))
        if self._has_mixed_inputs():
            return True
        return is_alike(error, self.error) and not self.depends_on_layout()

    def _has_mixed_inputs(self) -> bool:
        """Whether the error is about types or devices that differ, which float64 would hide."""
        floats = {tensor.dtype for tensor in self.used_tensors if "float" in tensor.dtype}
        devices = {tensor.device for tensor in self.used_tensors}
        is_mixed = (len(floats) > 1 and not self.call.autocast) or len(devices) > 1
        return is_mixed and bool(re.search(r"(?i)type|device", self.error))

    def depends_on_layout(self) -> bool:
        standard = {"standard": [tensor.name for tensor in self.call.tensors]}
        return bool(self.oddly_laid_out) and self.is_gone(standard)

    def inputs(self, names: list[str], most: int = 100_000) -> dict[str, compare.Digest]:
        """Return the values of some inputs as they are in this trial, without running the call."""
        trial = self.trial | {"inputs": names, "most": most}
        return dict(self.side.replay(self.call, trial)["inputs"])

    def layout(self, tensor: Packed) -> tuple[list[int], list[int]]:
        """Return the shape and the strides that one of the call's tensors has in this trial."""
        crop = self.trial.get("crop", {}).get(tensor.name)
        shape = list(tensor.shape) if crop is None else [length for _, length in crop]
        if tensor.name in self.trial.get("standard", ()):
            return shape, standard_strides(shape)
        return shape, strides_for(shape, tensor.shape, tensor.stride)

    @property
    def used_tensors(self) -> list[Packed]:
        """Return the call's tensors, less the recorded gradients if this trial has others."""
        is_real = self.trial.get("backward") == "real"
        return [tensor for tensor in self.call.tensors if is_real or tensor.name[0] != "g"]

    @property
    def oddly_laid_out(self) -> list[str]:
        """Return the names of the tensors that have other than standard strides in this trial."""
        layouts = {tensor.name: self.layout(tensor) for tensor in self.used_tensors}
        return [name for name, (shape, own) in layouts.items() if own != standard_strides(shape)]

    def is_gone(self, variation: ReplayTrial) -> bool:
        """Return whether a variation runs to its end, with nothing wrong."""
        trial = self.trial | variation
        ours = self.side.replay(self.call, trial)
        if self.kind != "differs" or "error" in ours:
            return _is_clean(ours, self.kind)
        assert self.reference is not None
        return difference(self.side, self.reference, self.call, trial) is None


def _is_clean(replayed: Replayed, kind: str) -> bool:
    return "error" not in replayed and (kind != "nan" or not _bad_result(replayed))


def is_alike(error: str, other: str) -> bool:
    """Return whether two errors have the same words, whatever their numbers."""
    return _mark(error) == _mark(other)


def _mark(error: str) -> str:
    return re.sub(r"\d+", "0", signature(error.partition("\n")[0]))


def _bad_result(replayed: Replayed) -> str:
    """Return the label of a result with a NaN, or else of one with an infinity."""
    results = replayed.get("results", {})
    bad = [label for label, digest in results.items() if not compare.is_finite(digest)]
    with_nan = [label for label in bad if any(x != x for x in compare.numbers(results[label]))]
    return str([*with_nan, *bad, ""][0])


def fault(side: TracedSide, call: RecordedCall, trial: ReplayTrial) -> Symptom | None:
    """Replay a call, and return how it raises, dies or stops being finite, if it does."""
    replayed = side.replay(call, trial)
    if "error" in replayed:
        if replayed["stage"] == "setup":
            return None
        kind: Literal["crash", "raises"] = "crash" if replayed["stage"] == "crash" else "raises"
        return Symptom(kind, side, call, trial, error=replayed["error"])
    label = _bad_result(replayed)
    if not label:
        return None
    wide = Reference(side, is_cpu=True).replay(call, trial)
    is_in_float64 = None if "error" in wide else bool(_bad_result(wide))
    symptom = Symptom("nan", side, call, trial, label=label, is_in_float64=is_in_float64)
    dtype = replayed["results"][label]["dtype"]
    largest = wide.get("results", {}).get(label, {}).get("largest", 0.0)
    if is_in_float64 is False and largest > compare.LARGEST.get(dtype, math.inf):
        return replace(symptom, overflow=(dtype, largest))
    return symptom


def difference(
    side: TracedSide,
    reference: Reference,
    call: RecordedCall,
    trial: ReplayTrial,
    like: Gap | None = None,
    replays: tuple[Replayed, Replayed] | None = None,
) -> Symptom | None:
    """Replay a call on both sides, unless `replays` has those, and return how it really differs.

    With `like`, only that result counts, and only if it differs in the same way.
    """
    ours, theirs = replays or (side.replay(call, trial), reference.replay(call, trial))
    if "backward" in (ours.get("stage"), theirs.get("stage")) and like is None:
        return difference(side, reference, call, trial | {"backward": None})
    if "error" in ours or "error" in theirs:
        return None
    gaps = compare.gaps_beyond_rounding(call, ours["results"], theirs["results"])
    if gaps and (ours["random"] or theirs["random"]):
        return None
    for gap in gaps:
        if like is not None and not _is_like(gap, like):
            continue
        right_side = _judge(side, reference, call, trial, gap, ours, theirs)
        if right_side is not None:
            return Symptom("differs", side, call, trial, reference, gap, right_side=right_side)
    return None


def _is_like(gap: Gap, other: Gap) -> bool:
    if (gap.label, gap.kind) != (other.label, other.kind):
        return False
    return gap.size / gap.scale >= other.size / other.scale / 20


def _judge(
    side: TracedSide,
    reference: Reference,
    call: RecordedCall,
    trial: ReplayTrial,
    gap: Gap,
    ours: Replayed,
    theirs: Replayed,
) -> str | None:
    """Return None if a gap is only rounding. Else the side that float64 agrees with, or ""."""
    if gap.kind in ("shape", "dtype", "other"):
        return None if reference.is_cpu else ""
    if reference.is_cpu:
        is_off = gap.kind == "value" and _exceeds_noise(reference, call, trial, gap, ours, theirs)
        return reference.name if is_off else None
    wide = trial | {"wide": True}
    exact, other_exact = side.replay(call, wide), reference.replay(call, wide)
    between = compare.size_between(gap.label, exact, other_exact)
    if between is None or between >= gap.size / 10:
        return ""  # They differ in what they compute, and not in how precisely.
    if gap.kind == "value" and not _exceeds_noise(Reference(side), call, wide, gap, ours, exact):
        return None
    our_error = compare.size_between(gap.label, ours, exact) or 0.0
    their_error = compare.size_between(gap.label, theirs, exact) or 0.0
    if our_error > 10 * their_error:
        return reference.name
    return side.name if their_error > 10 * our_error else ""


def _exceeds_noise(
    reference: Reference,
    call: RecordedCall,
    trial: ReplayTrial,
    gap: Gap,
    ours: Replayed,
    exact: Replayed,
) -> bool:
    """Return whether a gap is far more than rounding the inputs does to the exact result."""
    epsilon = compare.epsilon_of(call, ours["results"][gap.label])
    is_on_gpu = any_on_gpu(call.tensors)
    if is_on_gpu and epsilon > 1e-10:
        epsilon = max(epsilon, compare.TF32)
    noise = compare.size_between(
        gap.label, exact, reference.replay(call, trial | {"jitter": epsilon})
    )
    margin = _MARGIN if epsilon < 1e-5 else _MARGIN / 6
    return noise is not None and gap.size > max(margin * noise, 8 * epsilon * gap.scale)
