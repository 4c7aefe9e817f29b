"""Makes a call's tensors smaller and plainer while it shows the same symptom."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass

from torch_matrix.search.trace.compare import Digest, is_finite, is_floating, numbers
from torch_matrix.search.trace.symptoms import ReplayTrial, Symptom

MOST_SECONDS = 20
#: A tensor with so few elements is written into the reproducer.
MOST_INLINE = 24

#: A tensor's name, and one of its dimensions.
Axis = tuple[str, int]


@dataclass(frozen=True)
class SizeLimit:
    """Two neighbouring sizes of one dimension, of which only the larger goes wrong."""

    tensor: str
    dimension: int
    passes: int
    fails: int


def shrink(symptom: Symptom) -> tuple[Symptom, SizeLimit | None]:
    shrinker = _Shrinker(symptom)
    shrinker.simplify_gradients()
    shrinker.halve()
    if shrinker.drop_values():
        shrinker.halve()
    shrinker.simplify_layouts()
    boundary = shrinker.find_boundary()
    return shrinker.symptom, boundary


def without_values(symptom: Symptom) -> Symptom:
    """Return a symptom at its full size, with made-up values wherever those show it too."""
    shrinker = _Shrinker(symptom)
    shrinker.drop_values()
    return shrinker.symptom


class _Shrinker:
    def __init__(self, symptom: Symptom) -> None:
        self.symptom = symptom
        self._tensors = {tensor.name: tensor for tensor in symptom.call.tensors}
        self._crop = {name: [[0, n] for n in t.shape] for name, t in self._tensors.items()}
        self._fill: dict[str, str] = {}
        self._deadline = time.monotonic() + MOST_SECONDS

    def _accept(self, variation: ReplayTrial) -> bool:
        found = self.symptom.again(variation) if time.monotonic() < self._deadline else None
        if found:
            self.symptom = found
            self._crop = found.trial.get("crop", self._crop)
            self._fill = found.trial.get("fill", self._fill)
        return found is not None

    def simplify_gradients(self) -> None:
        for backward in (None, "ones", "wave"):
            if self.symptom.trial.get("backward") == backward or self._accept(
                {"backward": backward}
            ):
                break
        if self.symptom.trial.get("backward") != "real":
            self._tensors = {n: t for n, t in self._tensors.items() if not n.startswith("g")}

    def simplify_layouts(self) -> None:
        """Give standard strides to each tensor whose own do not matter."""
        self._deadline = max(self._deadline, time.monotonic() + MOST_SECONDS / 4)
        for name in self.symptom.oddly_laid_out:
            self._accept({"standard": [*self.symptom.trial.get("standard", ()), name]})

    def halve(self) -> None:
        """Cut dimensions until none can be cut."""
        failed: set[tuple[tuple[Axis, ...], int]] = set()
        while time.monotonic() < self._deadline:
            untried = [move for move in self._groups() if move not in failed]
            if not untried:
                return
            axes, size = untried[0]
            if not any(self._accept(self._cut(axes, *part)) for part in _parts(size)):
                failed.add(untried[0])

    def _groups(self) -> Iterator[tuple[tuple[Axis, ...], int]]:
        """Yield dimensions that may have to keep one size, the longest and the most first."""
        by_size: dict[int, list[Axis]] = {}
        for name in self._tensors:
            for dim, (_, size) in enumerate(self._crop[name]):
                if size > 1 and not name.startswith("m."):
                    by_size.setdefault(size, []).append((name, dim))
        for size, axes in sorted(by_size.items(), reverse=True):
            groups = [axes]
            for name, dim in axes:
                from_end = dim - len(self._crop[name])
                groups.append([axis for axis in axes if axis[1] == dim])
                groups.append([(n, d) for n, d in axes if d - len(self._crop[n]) == from_end])
            groups += [[axis] for axis in axes]
            yield from ((group, size) for group in dict.fromkeys(map(tuple, groups)))

    def _cut(self, axes: tuple[Axis, ...], start: int, length: int) -> ReplayTrial:
        crop = {name: [list(part) for part in parts] for name, parts in self._crop.items()}
        for name, dim in axes:
            crop[name][dim] = [crop[name][dim][0] + start, length]
        return {"crop": crop}

    def drop_values(self) -> bool:
        """Put made-up values in place of the user's. Return whether any could be."""
        symptom, names = self.symptom, [name for name in self._tensors if name[:2] != "m."]
        inputs = symptom.inputs(names)
        choices = {name: _fills_like(inputs[name]) for name in names}
        state = {name: "own" for name in self._tensors if name not in choices}
        first = {name: fills[0] for name, fills in choices.items() if fills}
        if len(first) == len(choices) and self._accept({"fill": state | first}):
            return True
        if state:
            self._accept({"fill": state})
        for name, fills in choices.items():
            if math.prod(size for _, size in self._crop[name]) > MOST_INLINE:
                any(self._accept({"fill": self._fill | {name: fill}}) for fill in fills)
        return bool(self._fill)

    def find_boundary(self) -> SizeLimit | None:
        """Where the values do not matter, find the size at which the symptom begins."""
        if self._fill.keys() != self._tensors.keys() or self.symptom.kind == "differs":
            return None
        self._deadline += MOST_SECONDS
        for axes, fails in list(self._groups()):
            passes = fails // 2
            if fails < 8 or not self.symptom.is_gone(self._cut(axes, 0, passes)):
                continue
            while fails - passes > 1 and time.monotonic() < self._deadline:
                middle = (passes + fails) // 2
                if self._accept(self._cut(axes, 0, middle)):
                    fails = middle
                else:
                    passes = middle
            if fails - passes == 1 and self.symptom.is_gone(self._cut(axes, 0, passes)):
                return SizeLimit(*axes[0], passes, fails)
            return None
        return None


def _parts(size: int) -> list[tuple[int, int]]:
    """Return the starts and lengths to try. Kernels often care what a size is a multiple of."""
    half, unit = size // 2, size & -size
    parts = [(0, size - half), (half, size - half)]
    if size > 16:
        parts.insert(0, (0, 2))
    return parts + [(0, length) for length in (unit, 3 * unit) if 16 <= length < half]


def _fills_like(digest: Digest) -> list[str]:
    """Return made-up values that stay in a tensor's range, outside which a call may fail anew."""
    if not is_floating(digest["dtype"]):
        return ["ones", "zeros"]
    if not is_finite(digest):
        return []
    return ["randn"] if min(numbers(digest), default=0) < 0 else ["rand"]
