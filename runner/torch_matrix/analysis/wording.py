"""Conditions and changes in words."""

from collections.abc import Sequence
from typing import NamedTuple

from torch_matrix.analysis.axes import UNSET
from torch_matrix.analysis.factors import Clause, Factor, Point, Term
from torch_matrix.analysis.suspects import Suspect

_AXES = {
    "torch": "torch {}",
    "gpu": "{}",
    "build": "the {} build of torch",
    "cuda": "CUDA {}",
    "cudnn": "cuDNN {}",
    "driver": "driver {}",
    "python": "Python {}",
    "backend": "the {} backend",
    "environment": "the environment {}",
}
_SPECIAL = {("gpu", "cpu"): "the CPU", ("cuda", "cpu"): "a CPU build"}
_OPPOSITE = {("gpu", "cpu"): "a GPU", ("cuda", "cpu"): "a CUDA build"}


class FactorChange(NamedTuple):
    """One thing that differs from a failing cell to a passing one."""

    factor: Factor
    old: str
    new: str
    #: It only came along with another release of torch.
    came_along: bool


def listed(words: Sequence[str], joint: str) -> str:
    return f"{', '.join(words[:-1])} {joint} {words[-1]}" if words[1:] else words[0]


def some(words: Sequence[str], most: int = 3) -> str:
    """List the first few words, and count the rest."""
    if len(words) > most:
        return f"{', '.join(words[:most])} and {len(words) - most} more"
    return listed(words, "and")


def _is_axis(factor: Factor) -> bool:
    return factor.is_package or (not factor.is_param and factor.name in _AXES)


def _value(factor: Factor, value: str) -> str:
    if factor.is_package:
        return f"no {factor.name}" if value == UNSET else f"{factor.name} {value}"
    if not _is_axis(factor):
        return f"{factor.name} unset" if value == UNSET else f"{factor.name}={value}"
    return _SPECIAL.get((factor.name, value)) or _AXES[factor.name].format(value)


def _term(term: Term, factor: Factor) -> str:
    words = [
        word
        for span in term.spans
        for word in (span if len(span) < 3 else [f"{span[0]} to {span[-1]}"])
    ]
    values = listed(words, "or")
    if not term.negated:
        if (factor.name == "gpu" and _is_axis(factor)) or (factor.is_package and UNSET in words):
            return listed([_value(factor, word) for word in words], "or")
        return _value(factor, values)
    if not _is_axis(factor):
        return f"{factor.name} is set" if values == UNSET else f"{factor.name} is not {values}"
    return _OPPOSITE.get((factor.name, values)) or f"anything but {_value(factor, values)}"


def _clause(clause: Clause, factors: Sequence[Factor]) -> str:
    axes = [_term(t, factors[t.factor]) for t in clause if _is_axis(factors[t.factor])]
    others = [_term(t, factors[t.factor]) for t in clause if not _is_axis(factors[t.factor])]
    if axes and all(factors[t.factor].is_package for t in clause if _is_axis(factors[t.factor])):
        parts = [f"with {listed(axes, 'and')}"]
    else:
        parts = [f"on {_together(axes)}"] if axes else []
    return " ".join(parts + ([f"when {listed(others, 'and')}"] if others else []))


def _together(words: Sequence[str]) -> str:
    return f"{words[0]} with {listed(words[1:], 'and')}" if words[1:] else words[0]


def say_condition(clauses: Sequence[Clause], factors: Sequence[Factor]) -> str:
    if not clauses:
        return ""
    words = ", or ".join(_clause(clause, factors) for clause in clauses)
    if len(clauses) == 1 and all(_is_axis(factors[term.factor]) for term in clauses[0]):
        return f"{words} only"
    return f"only {words}"


def say_change(changes: Sequence[FactorChange]) -> str:
    if not changes:
        return "the same cell"
    now = [_value(change.factor, change.new) for change in changes]
    before = [_value(change.factor, change.old) for change in changes]
    if len(changes) == 1 and changes[0].factor.is_package and changes[0].new != UNSET:
        before = [before[0].removeprefix(f"{changes[0].factor.name} ")]
    return f"{_together(now)} in place of {_together(before)}"


def say_suspects(suspects: Sequence[Suspect]) -> str:
    """Say that packages differ along with torch, and how to tell which of them matters."""
    names = list(dict.fromkeys(suspect.name for suspect in suspects))
    first = suspects[0]
    verb = "differ" if names[1:] else "differs"
    doubt = f"Besides torch, {some(names)} {verb}"
    if first.in_error:
        doubt += f"; the error names {first.name}"
    package = _value(Factor(first.name, is_package=True), first.versions[0])
    return f"{doubt}. To find out which matters, run a torch that passes with {package}."


def say_doubt(
    clause: Clause,
    rivals: Sequence[Clause],
    point: Point,
    told: Sequence[Clause],
    factors: Sequence[Factor],
) -> str:
    """Name the rival conditions, and the point to run to rule out those in `told`."""
    shared = set(clause).intersection(*rivals)  # these go without saying

    def names(clauses: Sequence[Clause]) -> str:
        own = ([_term(t, factors[t.factor]) for t in c if t not in shared] for c in clauses)
        return ", or ".join(map(_together, own))

    doubt = f"The cause could also be {names(rivals)}."
    named = {term.factor for terms in (clause, *told) for term in terms}
    # An environment cannot be run with another environment's torch.
    if not told or any(factors[n] == Factor("environment") for n in named):
        return doubt
    order = sorted(named, key=lambda n: (factors[n].is_param, n))
    cell = _together([_value(factors[n], point[n]) for n in order])
    aim = "To find out" if len(told) == len(rivals) else f"To rule out {names(told)}"
    return f"{doubt} {aim}, run {cell}."
