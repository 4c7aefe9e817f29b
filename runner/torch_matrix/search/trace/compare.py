"""Compares what two replays of a call gave. Pure."""

import math
from array import array
from base64 import b64decode
from dataclasses import dataclass
from operator import sub
from typing import Any, Literal

from torch_matrix.search.trace.messages import RecordedCall

Digest = dict[str, Any]

#: The gap between 1 and the next number.
_EPSILONS = {
    "torch.float64": 2.0**-52,
    "torch.complex128": 2.0**-52,
    "torch.float32": 2.0**-23,
    "torch.complex64": 2.0**-23,
    "torch.float16": 2.0**-10,
    "torch.bfloat16": 2.0**-7,
}
#: The largest finite number of the types that float64 can outgrow.
LARGEST = {"torch.float16": 65504.0, "torch.bfloat16": 3.39e38, "torch.float32": 3.4028235e38}
#: A GPU may multiply float32 numbers with no more digits than this.
TF32 = 2.0**-10


@dataclass(frozen=True)
class Gap:
    """How one result of a call differs between two replays."""

    #: The result's source, such as `out[0]` or `x1.grad`.
    label: str
    kind: Literal["value", "not_finite", "shape", "dtype", "other"]
    #: Each side's number at `index`, or what else it gave.
    ours: Any
    theirs: Any
    index: int = 0
    #: The largest difference, and the largest magnitude.
    size: float = math.inf
    scale: float = 1.0

    @property
    def phase(self) -> str:
        return "backward" if self.label.endswith(".grad") else "forward"


def numbers(digest: Digest) -> "array[float]":
    return array("d", b64decode(digest["values"]))


def is_finite(digest: Digest) -> bool:
    return "values" not in digest or all(map(math.isfinite, numbers(digest)))


def is_floating(dtype: str) -> bool:
    return "float" in dtype or "complex" in dtype


def epsilon_of(call: RecordedCall, *results: Digest) -> float:
    """Return the epsilon of the coarsest type that takes part in a call."""
    types = [*call.autocast[1:], *(tensor.dtype for tensor in call.tensors)]
    types += [result.get("dtype", "") for result in results]
    return max((_EPSILONS.get(name, 2.0**-3) for name in types if is_floating(name)), default=0.0)


def tolerance(epsilon: float) -> float:
    """Return the gap, as a fraction of a result's largest number, that rounding can leave."""
    return 8 * epsilon if epsilon > 1e-5 else max(160 * epsilon, 1e-10 if epsilon else 0.0)


def gap_between(label: str, ours: Digest, theirs: Digest) -> Gap | None:
    """Return how two results differ, by however little; None if they are equal."""
    if ours == theirs:
        return None
    if "values" not in ours or "values" not in theirs:
        return Gap(label, "other", ours.get("value", "a tensor"), theirs.get("value", "a tensor"))
    a, b = numbers(ours), numbers(theirs)
    if ours["shape"] != theirs["shape"] or len(a) != len(b):
        return Gap(label, "shape", tuple(ours["shape"]), tuple(theirs["shape"]))
    differences = list(map(abs, map(sub, a, b)))
    if not math.isfinite(sum(differences)):
        for index, (x, y) in enumerate(zip(a, b, strict=True)):
            if math.isfinite(x) and math.isfinite(y):
                continue
            if repr(x) != repr(y):
                return Gap(label, "not_finite", x, y, index)
            a[index] = b[index] = differences[index] = 0.0
    size = max(differences, default=0.0)
    if size:
        index = differences.index(size)
        return Gap(label, "value", a[index], b[index], index, size, max(map(abs, a + b)))
    if ours["dtype"] != theirs["dtype"]:
        return Gap(label, "dtype", ours["dtype"], theirs["dtype"])
    return None


def gaps_beyond_rounding(
    call: RecordedCall, ours: dict[str, Digest], theirs: dict[str, Digest]
) -> list[Gap]:
    """Return the results that differ by more than their type usually rounds, forward ones first."""
    found = []
    for label in (label for label in ours if label in theirs):
        gap = gap_between(label, ours[label], theirs[label])
        if gap is None:
            continue
        is_exact = gap.kind != "value" or not is_floating(ours[label]["dtype"])
        limit = 0.0 if is_exact else tolerance(epsilon_of(call, ours[label], theirs[label]))
        if not ours[label].get("whole", True):  # The sums that stand for it are rounded too.
            limit = max(limit, 1e-12)
        if gap.size > limit * gap.scale:
            found.append(gap)
    return sorted(found, key=lambda gap: (gap.phase == "backward", gap.kind == "dtype"))


def size_between(label: str, ours: dict[str, Any], theirs: dict[str, Any]) -> float | None:
    """Return the largest difference in one result of two replays; None if either lacks it."""
    a, b = ours.get("results", {}).get(label), theirs.get("results", {}).get(label)
    if a is None or b is None:
        return None
    gap = gap_between(label, a, b)
    return 0.0 if gap is None or gap.kind == "dtype" else gap.size
