"""Finds signs that a GPU was short of memory, for the errors that hide it."""

import re

from runner.diagnose.facts import Facts
from runner.diagnose.text import Line, Paste

_NEARLY_FULL = 0.88
_SMALL_CARD_MIB = 4096

_LOAD = r"\b(?:batch|bs|resolution|image|input|imgsz|crop|model|patch|process|jobs)(?!ing|or)"
_LESS = (
    rf"(?:small|fewer|lower|reduc|decreas|halv|shrink|减小|调小|降低).{{0,25}}{_LOAD}"
    rf"|{_LOAD}.{{0,20}}(?:smaller|lower|reduced|down to|调小|改小|减小)"
)
_MORE = (
    rf"(?:larger|bigger|higher|increas|rais(?:e the|ing)).{{0,20}}{_LOAD}"
    r"|batch.{0,20}(?:larger|bigger|above|over\b|greater|increased)"
)
_HELPS = (
    r"\b(?:works?|worked|fine|ok|okay|through|(?:go|goes|went) away|disappear\w*|solve[sd]"
    r"|fixe[sd]|helps|helped|succe\w+|pass(?:es)?|runs|trains|no (?:error|problem))\b"
    r"|正常|可以|解决"
)
_FAILS = r"\b(?:fails?|failed|error|crash\w*|happens?|occurs?|appears?|breaks?)\b"
_COMPARED = r"batch\D{0,16}\d+\D{1,80}\d"
_NO_HELP = (
    r"still|n't|\bnot\b|same (?:error|problem|bug|issue)|\beven\b|\bmay\b|someone|nothing|\btoo\b"
    r"|no (?:luck|change|effect)|regardless|matter|\?|还是|依然|仍"
)
_FULL = (
    r"(?:memory|vram)[^.?]{0,30}(?:is|was|gets|almost|nearly|completely) "
    r"(?:full|exhausted|used up|maxed)(?![^.]{0,30}\?)",
    r"other (?:process|job|user|program)\w* (?:is |are |was |were )?(?:using|occup|hold)",
    r"fills? (?:up )?(?:the |all |my )*(?:gpu|vram|card|memory)",
    r"显存(?:已|被)?(?:占满|满了|爆)",
)
_SENTENCE_END = re.compile(r"(?<=[.!?]) |。")


def memory_pressure(paste: Paste, facts: Facts) -> Line | None:
    """Return the line that shows a nearly full GPU, or that the failure depends on the load."""
    return _full_card(facts) or _depends_on_load(paste) or paste.search(*_FULL)


def _full_card(facts: Facts) -> Line | None:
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


def _depends_on_load(paste: Paste) -> Line | None:
    for line in paste.lines_matching(f"{_HELPS}|{_FAILS}"):
        for text in (line.lower, *_SENTENCE_END.split(line.lower)):
            helps, fails = re.search(_HELPS, text), re.search(_FAILS, text)
            if not re.search(_NO_HELP, text) and (
                (helps and re.search(_LESS, text))
                or (fails and re.search(_MORE, text))
                or (helps and fails and re.search(_COMPARED, text))
            ):
                return line
    return None
