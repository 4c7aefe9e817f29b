"""The rules for errors that hide a full GPU or a full /dev/shm."""

import re
from collections.abc import Iterator

from torch_matrix.diagnosis.evidence import Evidence
from torch_matrix.diagnosis.facts import ReportedFacts
from torch_matrix.diagnosis.hypotheses import PROGRAM_ERRORS, Hypothesis, Support
from torch_matrix.diagnosis.readers.wording import says_fixed
from torch_matrix.diagnosis.text import Line
from torch_matrix.diagnosis.values import gibibytes

_NEARLY_FULL = 0.88
_SMALL_CARD_MIB = 4096
_AMPLE_SHM_GIB = 32
_LOAD = r"\b(?:batch|bs|resolution|image|input|imgsz|crop|model|jobs)"
_SIZED = r"smaller|fewer|lower|reduc|decreas|halv|larger|bigger|higher|increas|[减调改]小"
#: A reporter who compares two loads has found that the load matters, unless they deny it.
_COMPARES_LOADS = (
    rf"(?:{_SIZED}).{{0,25}}{_LOAD}|{_LOAD}.{{0,20}}(?:{_SIZED})|batch\D{{0,16}}\d+\D{{1,60}}batch"
    r"|(?:memory|vram)[^.]{0,30}\b(?:full|exhausted|used up)|显存(?:已|被)?(?:占满|满了|爆)"
)
_DENIES = (
    r"still|n't|\b(?:not|no|even|may|nothing|tried|regardless|same (?:error|\w+m))\b|\?|还是|仍"
)


def of_the_gpu(e: Evidence) -> Iterator[Hypothesis]:
    vague = [hit.line for hit in e.hits if hit.signature.hides_memory and not e.is_outranked(hit)]
    if not vague:
        return
    if sign := _full_card(e.facts) or _depends_on_load(e):
        summary = "A CUDA library failed, and the report suggests that the GPU's memory was short."
        yield Hypothesis("out_of_memory", Support.LIKELY, summary, (vague[0], sign), case="conv")
    else:
        summary = "This message can hide a full GPU. Nothing in the report shows one."
        yield Hypothesis("out_of_memory", Support.POSSIBLE, summary, (vague[0],))


def shared(e: Evidence) -> Iterator[Hypothesis]:
    died = e.lines_showing("worker")
    size = e.facts.value("shm_size")
    small = 0 < gibibytes(size) < 1
    if died and not e.facts.get("ipc") and (small or (e.facts.get("container") and not size)):
        # A bus error is the mark of shared memory; a worker may die of anything.
        level = (
            Support.LIKELY if small or e.paste.search("bus error", "sigbus") else Support.PLAUSIBLE
        )
        if any(PROGRAM_ERRORS.search(line.lower) for line in e.unrelated):
            level = Support.POSSIBLE  # it died of that error
        summary = "A process died in a container, where /dev/shm is 64 MiB by default."
        lines = died + e.facts.lines("container", "shm_size")
        yield Hypothesis("shm_too_small", level, summary, lines, case="small-shm")


def has_ample_shm(facts: ReportedFacts) -> bool:
    """Return whether /dev/shm is large. torch blames it for every bus error even then."""
    sizes = [gibibytes(fact.value) for fact in facts.all("shm_size")]
    ample = min(sizes, default=0) >= _AMPLE_SHM_GIB
    return ample and not any(says_fixed(line.lower) for line in facts.lines("shm_size"))


def _full_card(facts: ReportedFacts) -> Line | None:
    for fact in facts.all("gpu_memory"):
        used, total = map(float, re.findall(r"\d+(?:\.\d+)?", fact.value))
        if _NEARLY_FULL * total <= used <= total:
            return fact.line
    card = facts.get("card_mib")
    if not card:
        return None
    for name, unit in (("used_mib", 1), ("used_gb", 1e9 / 2**20)):
        for fact in facts.all(name):
            if float(fact.value) * unit >= _NEARLY_FULL * int(card.value):
                return fact.line
    return card.line if int(card.value) <= _SMALL_CARD_MIB else None


def _depends_on_load(e: Evidence) -> Line | None:
    for line in e.paste.lines_matching(_COMPARES_LOADS):
        # What follows a comparison may deny it: "I halved the batch. It still fails."
        sentences = re.split(r"(?<=[.!?]) |。", line.lower)
        start = next((n for n, s in enumerate(sentences) if re.search(_COMPARES_LOADS, s)), 0)
        told = " ".join(sentences[start : start + 2])
        if line.number not in e.paste.in_messages and not re.search(_DENIES, told):
            return line
    return None
