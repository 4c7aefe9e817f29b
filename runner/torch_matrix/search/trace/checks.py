"""Writes the lines by which a reproducer exits with 0 on one side and fails on the other."""

import math

from torch_matrix.search.trace import compare
from torch_matrix.search.trace.symptoms import Symptom


def checked(lines: list[str], symptom: Symptom, is_reversed: bool, limit: float) -> list[str]:
    """Return a call's lines with a check that fails where the symptom shows.

    With `is_reversed`, it fails where the symptom does not. `limit` is seconds, for a slow call.
    """
    indented = [f"    {line}" for line in lines]
    if symptom.kind == "slower":
        return [
            "def call():",
            *indented,
            "seconds = min(timeit.repeat(call, number=1, repeat=25))",
            f"assert seconds < {limit:.2g}, seconds  # The limit is for one machine.",
        ]
    if symptom.kind == "nan":
        test = f"torch.isfinite({source_of(symptom.label)}).all()"
        if is_reversed:
            return [*lines, f'assert not {test}, "{symptom.label} is finite"']
        return [*lines, f'assert {test}, "{symptom.label} is not finite"']
    if symptom.kind == "differs":
        return [*lines, *_comparison(symptom, is_reversed)]
    if is_reversed:
        ending = ["    raise SystemExit(0)", 'raise AssertionError("it does not raise")']
        return ["try:", *indented, "except Exception:", *ending]
    return lines


def _comparison(symptom: Symptom, is_reversed: bool) -> list[str]:
    gap = (symptom.again({}) or symptom).gap  # Its index is now one into the whole result.
    assert gap is not None
    result, expected = source_of(gap.label), gap.ours if is_reversed else gap.theirs
    if gap.kind in ("shape", "dtype"):
        return [f"assert {result}.{gap.kind} == {expected}, {result}.{gap.kind}"]
    if expected is None:
        return [f"assert {result} is None, {result}"]
    if expected == "a tensor":
        return [f"assert torch.is_tensor({result}), {result}"]
    if gap.kind == "other":
        return [f"assert {result} == {expected!r}, {result}"]
    if "complex" in symptom.side.replay(symptom.call, symptom.trial)["results"][gap.label]["dtype"]:
        result = f"torch.view_as_real({result}.clone())"
    if math.isnan(expected):
        test = "got != got"
    elif math.isinf(expected):
        test = "got == expected"
    else:
        margin = gap.size / 4 if gap.kind == "value" else max(abs(expected) / 10, 1e-3)
        test = f"abs(got - expected) < {margin:.2g}"
    expected = literal(float(f"{expected:.12g}"))
    return [
        f"got, expected = {result}.flatten()[{gap.index}].item(), {expected}",
        f'assert {test}, f"got {{got}}, expected {{expected}}"',
    ]


def source_of(label: str) -> str:
    """Return the source of a result. A numbered part of a module is no attribute."""
    parts = [f"[{part}]" if part.isdigit() else f".{part}" for part in label.split(".")]
    return "".join(parts)[1:]


def rounded(value: float, dtype: str) -> float | int:
    """Return a number with no more digits than its type has."""
    if not compare.is_floating(dtype):
        return int(value)
    return value if dtype in ("torch.float64", "torch.complex128") else float(f"{value:.9g}")


def literal(value: float) -> str:
    return repr(value) if math.isfinite(value) else f'float("{value}")'
