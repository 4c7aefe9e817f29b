"""Tells an error that the reporter got from one that is only mentioned."""

import re
from enum import IntEnum

from runner.diagnose.text import Paste


class Mention(IntEnum):
    INCIDENTAL = 0  # denied, supposed, or part of a template or of source code
    IN_PROSE = 1  # in the reporter's own sentence
    PRINTED = 2  # as a program wrote it


_CONTEXT_CHARS = 160
_LONGEST_COMMENT = 1500
#: What may stand between a verb and the words that a pattern matched: `a "torch.cuda.`.
_LEAD_IN = (
    r"(?: (?:an?|any|the|this|that|usual))* [\"'“(]?(?:[\w.]*error: )?(?:cuda error: )?[\w.]*$"
)
_MEET = r"(?:get|getting|see|seeing|hit|hitting|encounter\w*|face|facing|have|run into)"
_DENIED = re.compile(
    r"(?:\b(?:not|no|never|neither|nor|without|instead of|rather than|unlike|no longer|no more"
    r"|(?:nothing to do|not to be confused) with|(?:unrelated|not related|not due) to"
    rf"|not (?:about|a duplicate of|the same as|caused by))|n't)(?: {_MEET}| got| saw| seen)?"
    r"(?: (?:an?|any|the|usual))* [\"'“]?(?:[\w.]*error: |(?:\w+\.)+)?$"
)
_SUPPOSED = re.compile(
    rf"\b(?:(?:people|others|(?:some|other) users) (?:get|got|see|hit|report)\w*|in case(?: of)?"
    rf"|(?<!still )used to {_MEET}"
    rf"|(?:if|when|should) you(?: are|'re)? {_MEET}|(?:might|may) (?:{_MEET}|cause|raise)"
    rf"|(?:will|would) (?:i|we|it) (?:{_MEET}|cause|raise)){_LEAD_IN}"
)
_GUARDED = re.compile(
    r"(?:\b(?:to|please|should|could|can|i|we)|#) (?:also )?"
    rf"(?:avoid|prevent|catch|handle|guard against|recover from|retry (?:on|after))s?{_LEAD_IN}"
)
#: "How to avoid X" and "I tried everything to avoid X" come from people who get X.
_SEEKS_HELP = re.compile(r"\b(?:how|what|ways?|tried|trying|unable|possible|need|want|help)\b")
_CHECKBOX = re.compile(r"[-+ ]*\[(?P<tick>[ x✓]?)\] ")
_CHORE = re.compile(r"\b(?:read|search\w*|check\w*|look\w*|faq|docs?|not|issues|troubleshoot\w*)\b")
_STATEMENT = re.compile(
    r"(?:\d+ |\+ ?)?(?:except\b(?: \(?[\w.]+(?:, [\w.]+)*\)?(?: as \w+)?:| \(?[\w.]*error\b)"
    r"|(?:el)?if (?:not )?(?:[\"'(]|\w+[.(\[]|\w+ (?:==|in|is) ).*:(?: \w+)?$"
    r"|from [\w.]+ import |class \w+[(:]|def \w+\(|assert \S+[,(]|raise [\w.]+(?:\(|$))"
)
_IN_A_CALL = re.compile(
    r"(?:\b(?:print|warn|(?:log\w*|re)\.\w+|startswith|find|assert\w+|skip)\((?:[\w.]+, )?"
    r"|^[\w.]+ = [(\[{]?(?:[\"'][^\"']*[\"'], )*|\bmatch=)[frb]?(?:\"[^\"]*|'[^']*)$"
    r"|\b(?:isinstance|raises|suppress)\([\w., (]*$"
)
_TESTED_FOR = re.compile(r"[^\"']{0,60}[\"'] (?:not )?in (?:(?:str|repr)\(|e\.args)")
_LIST_ITEM = re.compile(r"[frb]?(?:\"[^\"]*\"|'[^']*'),?")
_FRAME = re.compile(r"file \".*line \d+")
_NARRATED = re.compile(
    r"(?<![\w/.\[-])(?:i|my|we|our|get|got|getting|about|similar|like|thought|maybe|faq|readme)[ ']"
    r"|我|^[^:]*[\"“]$"
)
_EXPERIENCED = re.compile(
    r"\b(?:get|gets|got|getting|hit|hits|see|saw|(?:fail|crash|die|stop|end)\w* with|currently)\b"
)
_LOGGED = re.compile(r"(?:error|warning): ")
_SENTENCE_END = re.compile(r"[.!?] |。")


def classify_mention(paste: Paste, start: int, end: int) -> Mention:
    """Return how the error at `paste.flat[start:end]` is mentioned."""
    index, column = paste.position(start)
    text = paste.lines[index].lower
    before = text[max(0, column - _CONTEXT_CHARS) : column]
    sentence = _SENTENCE_END.split(before)[-1]
    if (
        _DENIED.search(sentence[-70:])
        or _SUPPOSED.search(sentence)
        or (_GUARDED.search(sentence) and not _SEEKS_HELP.search(sentence))
        or _is_template(text, before)
        or _is_commented_out(paste.flat, start)
        or _is_source(paste, index, before, paste.flat[end : end + 80])
    ):
        return Mention.INCIDENTAL
    if sentence.count(" ") > 2 and not _LOGGED.search(sentence) and _is_request(paste):
        return Mention.IN_PROSE if _EXPERIENCED.search(sentence) else Mention.INCIDENTAL
    return Mention.IN_PROSE if _NARRATED.search(before) else Mention.PRINTED


def _is_request(paste: Paste) -> bool:
    """Return whether this is a feature request, whose author may not have met the error."""
    asking = r"feature request|\[feature|🚀 (?:the )?feature|would be (?:nice|great|useful|helpful)"
    return re.search(asking, paste.flat[:400]) is not None


def _is_template(text: str, before: str) -> bool:
    if box := _CHECKBOX.match(text):
        return not box["tick"].strip() or _CHORE.search(before) is not None
    return False


def _is_commented_out(flat: str, start: int) -> bool:
    """Return whether `start` is in an HTML comment, as a template's instructions are."""
    opened = flat.rfind("<!--", max(0, start - _LONGEST_COMMENT), start)
    return opened >= 0 and flat.find("-->", opened, opened + _LONGEST_COMMENT) > start


def _is_source(paste: Paste, index: int, before: str, after: str) -> bool:
    text = paste.lines[index].lower
    above = paste.lines[index - 1].lower if index else ""
    if _LIST_ITEM.fullmatch(text) and above.endswith(("(", "[", "{", '",', "',")):
        return not _LOGGED.search(text)
    if text.startswith("raise ") and _FRAME.search(above):
        return False  # the last frame of a traceback, which may be cut off here
    if _STATEMENT.match(text) and not re.search(r" # |\b(?:i|we) (?:get|got|see)\b", text):
        return True
    return bool(_IN_A_CALL.search(before) or _TESTED_FOR.match(after))
