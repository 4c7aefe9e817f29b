"""Tells a sentence about the set-up that failed from one about some other set-up."""

import re

from torch_matrix.diagnosis.facts import Trust
from torch_matrix.diagnosis.text import Paste

_CLAUSE_END = re.compile(
    r"[.!?;](?: |$)|。|\b(?:but|however|while|whereas|although|though)\b|但是?|而"
)
_NOT_MINE = re.compile(
    r"(?:\b(?:requires?|should i|built for|as of|prior to|starting (?:from|with|in)|at least"
    r"|(?:removed|deprecated|introduced|added|fixed|changed|new) in|you (?:use|used|recommend)"
    r"|(?:please|should|could|can) (?:i )?(?:install|use|upgrade|downgrade|update)|install instead)"
    r"\b[^,:]{0,40}|\b(?:since|until) |要求|需要)$"
)
_PERHAPS_NOT_MINE = re.compile(
    r"\b(?:(?:required|requirements?|needs?|readme|docs?|tested|supports?|supported|tried|try"
    r"|previously|used to|before)\b[^,:]{0,40}"
    r"|(?:from|replac\w+|instead of|(?:colleague|friend|author)\S* \w*) (?:an? |my |the )?)$"
)
_BOUND = re.compile(r"\+(?: |$)| ?(?:or|and) (?:later|newer|higher|above|older|earlier|up)\b|以上")
_FOR_DISPLAY = re.compile(r"[^,]{0,20}\b(?:for|drives?) (?:the |my )?(?:display|monitor|screen)")
_WORKS = re.compile(
    r"\b(?:works?|worked|working|fine|ok|okay|passes|succeeds|no (?:problems?|issues?|errors?))\b"
    r"|没有?问题|正常"
)
_FAILS = re.compile(
    r"n't|\b(?:not|never|cannot|stopped|no longer|fails?|get|got|make)\b|[不未]|无法"
)
_EARLIER = re.compile(r"\W*(?:before(?:\W*$|.{0,12}(?:upgrad|updat))|previously)")
_FIXED = re.compile(r"\b(?:fix(?:e[sd])?|solve[sd]|resolve[sd]|helps|helped|gone|away)\b|解决")
_CORRECTION = re.compile(r"\b(?:actually|correction|i meant|in fact|turns out)\b|其实|更正")
_CHANGED = re.compile(r"\b(?:upgraded|updated|downgraded|switched|moved)\b|升级|降级|换成")
_PERSISTS = re.compile(r"\b(?:still|same|persists)\b|还是|仍|依然")


def says_fixed(text: str) -> bool:
    return bool(_WORKS.search(text) or _FIXED.search(text)) and not _FAILS.search(text)


def revises(text: str, start: int) -> bool:
    """Return whether the mention at `start` is a correction, or a change that did not help."""
    before = text[max(0, start - 60) : start]
    if says_fixed(text) or before.endswith("from "):
        return False
    return bool(_CORRECTION.search(before) or (_CHANGED.search(before) and _PERSISTS.search(text)))


def trust_in(text: str, start: int, end: int) -> Trust:
    """Return how far to trust the mention at `text[start:end]`, judging by its clause."""
    before = _CLAUSE_END.split(text[max(0, start - 120) : start])[-1]
    after = _CLAUSE_END.split(text[end : end + 80])[0]
    if _NOT_MINE.search(before) or _BOUND.match(after):
        return Trust.OTHER_SETUP
    clause = f"{before} {after}"
    works = _WORKS.search(clause) and not _FAILS.search(clause)
    if works or _PERHAPS_NOT_MINE.search(before) or _FOR_DISPLAY.match(after):
        # It may still be the only set-up named: "torch 1.8 works until the second epoch".
        return Trust.TAGGED
    return Trust.WRITTEN


def working_environment(paste: Paste) -> range:
    """Return the lines from a heading like "Works:" or "Before:" to "Fails:" or "After:"."""
    start, earlier = None, False
    for line in paste.lines:
        if len(line.lower) > 80 or not (line.lower.endswith(":") or line.lower.startswith("#")):
            continue
        failing = re.search(r"(?:not?|non|n't)[ -]work|fail|broken|crash|buggy", line.lower)
        updated = re.match(r"\W*(?:after|now|since)\b", line.lower) and not says_fixed(line.lower)
        if start is not None and (failing or (updated and earlier)):
            return range(start, line.number) if line.number > start + 2 else range(0)
        if not failing and start is None:
            earlier = _EARLIER.match(line.lower) is not None
            if earlier or re.search(r"\bwork(?:s|ing)\b", line.lower):
                start = line.number
    return range(0)
