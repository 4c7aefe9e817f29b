"""Loads the table of error messages and known bugs, and finds them in a paste."""

import re
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal, NamedTuple

from packaging.version import Version

from torch_matrix.diagnosis.facts import ReportedFacts
from torch_matrix.diagnosis.hypotheses import Advice, Cause, Experiment, Support, Versions
from torch_matrix.diagnosis.known_packages import read_table
from torch_matrix.diagnosis.mentions import Mention, classify_mention
from torch_matrix.diagnosis.readers.wording import says_fixed
from torch_matrix.diagnosis.text import Line, Paste, compiled
from torch_matrix.util.versions import version_key

#: `elsewhere` is a trouble that neither the GPU nor a package accounts for.
Symptom = Literal["", "kernel", "no_gpu", "worker", "warned", "elsewhere"]

#: torchvision and TensorFlow print loader errors for libraries that they can do without.
_NOISE = re.compile(r"image python extension|dso_loader|dlerror")
_FULL_PRECISION = r"\bfp32|(?<![.\w])float32|full precision|no.half|\b(?:amp|fp16|half)[=:] ?false"
#: So many occurrences of a pattern are judged. A report with more repeats itself.
_MOST_MATCHES = 200


@dataclass(frozen=True)
class Signature:
    """Describes a known error message or bug: one entry of signatures.yaml."""

    id: str
    summary: str
    match: Sequence[str]
    also: Sequence[str] = ()
    unless: Sequence[str] = ()
    torch: Sequence[str | None] = ()
    cuda: Sequence[str | None] = ()
    #: Bounds for other versions, which hold where the report states them.
    stated: Mapping[str, Sequence[str | None]] = field(default_factory=dict)
    arch: str = ""
    any_torch: bool = False
    half: bool = False
    package: str = ""
    cause: Cause = "unknown"
    level: Support = Support.NONE
    symptom: Symptom = ""
    warning: bool = False
    #: It only passes on another error, which outranks it.
    wrapper: bool = False
    hides_memory: bool = False
    #: Code is being compiled for the GPU, which takes a CUDA that knows it.
    compiles: bool = False
    blames: Sequence[str] = ()
    remedy: Advice = ""
    #: The remedy where it stops a project's build. That is then the machine's trouble.
    in_a_build: str = ""
    releases: Sequence[Versions] = ()
    source: str = ""
    case: str = ""
    experiment: Experiment = field(default_factory=Experiment)

    def affects(self, facts: ReportedFacts) -> bool:
        torch, cuda = facts.value("torch"), facts.value("cuda") or facts.value("system_cuda")
        return (
            (is_affected(torch, self.torch) or (self.any_torch and not torch))
            and is_affected("" if cuda == "cpu" else cuda, self.cuda)
            and self.arch in ("", facts.value("gpu_arch"))
            and all(is_affected(facts.value(n), b) for n, b in self.stated.items() if facts.get(n))
        )


class Hit(NamedTuple):
    signature: Signature
    line: Line
    #: Whether it stands only in the reporter's sentences, and in no program's output.
    in_prose: bool = False


@cache
def load_signatures() -> tuple[Signature, ...]:
    def typed(row: dict[str, Any]) -> dict[str, Any]:
        level, experiment = (
            Support[row.get("level", "none").upper()],
            Experiment(**row.get("experiment", {})),
        )
        return row | {"level": level, "experiment": experiment}

    return tuple(Signature(**typed(row)) for row in read_table("signatures.yaml"))


def find_signatures(paste: Paste, facts: ReportedFacts, fixed: list[range]) -> list[Hit]:
    return [
        hit
        for signature in load_signatures()
        if signature.affects(facts)
        and (hit := _best_hit(signature, paste, fixed))
        and (not signature.also or paste.search(*signature.also))
        and not paste.search(*signature.unless)
        and not (signature.half and _fails_in_full_precision(paste))
    ]


def remedy_for_build(log: str) -> str:
    """Return what to do about a trouble of the machine that a build's log shows; "" if none."""
    text = " ".join(log.lower().split())
    troubles = (signature for signature in load_signatures() if signature.in_a_build)
    return next((s.in_a_build for s in troubles if any(re.search(p, text) for p in s.match)), "")


def _fails_in_full_precision(paste: Paste) -> bool:
    """Return whether the report speaks of fp32, and does not say that it works."""
    clauses = re.findall(rf"[^.;]{{0,60}}(?:{_FULL_PRECISION})[^.,;]{{0,60}}", paste.flat[:50_000])
    return bool(clauses) and not any(map(says_fixed, clauses))


def is_affected(version: str, bounds: Sequence[str | None]) -> bool:
    """Whether a version lies in `[first affected, first fixed]`, less the fixed one."""
    if not bounds or not version:
        return not bounds
    first, fixed = bounds
    have = version_key(version)[0]
    return (not first or have >= Version(first)) and (not fixed or have < Version(fixed))


def _best_hit(signature: Signature, paste: Paste, fixed: list[range]) -> Hit | None:
    """Return the first line where the message was printed, else the first in prose."""
    matches = [
        match
        for pattern in signature.match
        for match in deque(compiled(pattern).finditer(paste.flat), _MOST_MATCHES)
    ]
    # A fix that covers one occurrence of the message covers the earlier ones too.
    over = max((m.end() for m in matches if any(m.start() in span for span in fixed)), default=0)
    in_prose = None
    for match in matches:
        start, line = match.start(), paste.line_at(match.start())
        if start < over:
            continue
        if _NOISE.search(line.lower) and not _NOISE.search(match[0]):
            continue
        found = classify_mention(paste, start)
        if found == Mention.PRINTED:
            return Hit(signature, line)
        if found == Mention.IN_PROSE:
            in_prose = in_prose or Hit(signature, line, in_prose=True)
    return in_prose
