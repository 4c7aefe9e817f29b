"""Ranks the hypotheses that the rules yield.

A fault in the set-up is a verdict only if it would produce the symptom, or if nothing else is
reported. Beside an error that it cannot explain, it is listed as possible.
"""

import re
from collections.abc import Iterator
from dataclasses import replace

from torch_matrix.diagnosis import gpu_causes, memory, package_causes
from torch_matrix.diagnosis.advice import own_advice, with_advice
from torch_matrix.diagnosis.consistency import consistent
from torch_matrix.diagnosis.evidence import Evidence
from torch_matrix.diagnosis.hypotheses import PROGRAM_ERRORS, Cause, Hypothesis, Support
from torch_matrix.diagnosis.signatures import Hit
from torch_matrix.diagnosis.tracebacks import frames_above

_FROM_A_PACKAGE = re.compile(r"numpy|xformers|operator|import|symbol|nameerror|attribute")


def rank_causes(evidence: Evidence) -> list[Hypothesis]:
    """Return one hypothesis for each cause, the best supported first."""
    # Of two hypotheses at one level the earlier wins: proven faults, then messages, then hints.
    rules = (
        gpu_causes.needless_warning, gpu_causes.extension_code, gpu_causes.architecture,
        gpu_causes.access, package_causes.missing_name, _messages, gpu_causes.cpu_build,
        package_causes.wrong_release, memory.shared, memory.of_the_gpu, gpu_causes.driver,
        package_causes.changed_interface, _program, _unexplained,
    )  # fmt: skip
    found = [hypothesis for rule in rules for hypothesis in rule(evidence)]
    merged: dict[Cause, Hypothesis] = {}
    for hypothesis in consistent(found, evidence):
        best = merged.setdefault(hypothesis.cause, hypothesis)
        if hypothesis.cause not in ("unknown", "known_bug"):
            lines = tuple(sorted({*best.evidence, *hypothesis.evidence}))
            merged[best.cause] = replace(best, evidence=lines, case=best.case or hypothesis.case)
    return [with_advice(hypothesis, evidence) for hypothesis in merged.values()]


def _messages(e: Evidence) -> Iterator[Hypothesis]:
    # Of two messages that settle nothing, the one with further conditions says more.
    for hit in sorted(e.hits, key=lambda hit: not hit.signature.also):
        signature = hit.signature
        if signature.symptom == "no_gpu" and signature.cause == "unknown" and not e.no_gpu_lines:
            continue
        if signature.symptom == "warned" and e.setup.runs_older_code:
            continue
        level = min(signature.level, Support.POSSIBLE) if _is_doubtful(hit, e) else signature.level
        hypothesis = Hypothesis(
            signature.cause, level, signature.summary, (hit.line,),
            e.setup.advice(signature.remedy), signature.source, signature.case,
            experiment=signature.experiment, releases=signature.releases,
            affected_torch=signature.torch, blames=signature.blames,
        )  # fmt: skip
        if signature.cause == "package_mismatch" and not signature.remedy:
            hypothesis = package_causes.with_suspect(hypothesis, e, signature.package)
        yield hypothesis


def _is_doubtful(hit: Hit, e: Evidence) -> bool:
    """Return whether something else in the report speaks against a message as the cause."""
    signature = hit.signature
    # Applications log the optional imports that failed, and go on.
    if signature.cause in ("package_mismatch", "missing_tool") and signature.level < Support.STRONG:
        recurs = any(re.search(p, x.lower) for p in signature.match for x in e.exceptions[-1:])
        if hit.line in e.exceptions and not recurs and not e.ended_the_run(hit.line):
            return True
    if signature.cause in ("package_mismatch", "library_mismatch") and e.exceptions:
        if any(_FROM_A_PACKAGE.search(line.lower) for line in e.exceptions):
            return False
        if signature.warning and hit.line not in e.exceptions:
            return True
    return e.is_outranked(hit) or (signature.warning and e.about_something_else)


def _program(e: Evidence) -> Iterator[Hypothesis]:
    for line in e.unrelated[-1:]:
        # A package that raises on purpose has checked its input. Otherwise it may be at fault.
        innermost = frames_above(e.paste, line)[:1]
        stumbled = any(f.module and not re.search(r"raise |assert ", f.source) for f in innermost)
        if PROGRAM_ERRORS.search(line.lower) and not stumbled:
            summary = "The run ends in an ordinary Python error that no known set-up fault gives."
            yield Hypothesis("not_environment", Support.PLAUSIBLE, summary, (line,))


def _unexplained(e: Evidence) -> Iterator[Hypothesis]:
    """Point at an error that nothing is known about, if it is a wrapper's or gives advice."""
    explained = {hit.line for hit in e.hits}
    if e.inner_error and e.inner_error not in explained:
        summary = "This is the innermost error, which the others only pass on."
        yield Hypothesis("unknown", Support.NONE, summary, (e.inner_error,))
    for line in e.exceptions[-1:]:
        if line not in explained and own_advice(line, e):
            summary = "No known cause matches. That does not clear the environment."
            yield Hypothesis("unknown", Support.NONE, summary, (line,))
