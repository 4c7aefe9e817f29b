"""Tells an error that the reporter has from one that is only mentioned, or is over."""

import re
from collections import deque
from enum import IntEnum

from torch_matrix.diagnosis.text import Paste


class Mention(IntEnum):
    INCIDENTAL = 0  # denied, supposed, or part of a template or of source code
    IN_PROSE = 1  # in the reporter's own sentence
    PRINTED = 2  # as a program wrote it


#: The words that may stand between a denial and the message that it denies.
_UP_TO_THE_MESSAGE = (
    r"(?: (?:an?|any|the|this|usual|same|duplicate|about|as|of|to|with|by|due|related|longer|more"
    r"|are|get|got|getting|see|saw|seeing|hit|have|encounter\w*|face|report\w*|caused?|raise)){0,4}"
    r" [\"'“(]?(?:[\w.]*error: )?(?:cuda error: )?(?:\w+\.)*$"
)
_NOT_MET = re.compile(
    r"(?:\b(?:not?|never|neither|nor|without|instead|rather than|unlike|unrelated|nothing to do"
    r"|(?<!still )used to|in case|(?:if|when|should) you|people|others|might|may|w(?:ill|ould) i)"
    rf"|n't){_UP_TO_THE_MESSAGE}"
    # "How to avoid X" and "I tried to avoid X" come from people who get X.
    r"|^(?!.*\b(?:how|what|ways?|tried|trying|need|want|help)\b).*"
    rf"\b(?:avoid|prevent|catch|handle)s?{_UP_TO_THE_MESSAGE}"
)
#: An empty box of an issue template, or a ticked one about a chore.
_TEMPLATE = re.compile(r"[-+ ]*\[(?: ?\]|.\] .*\b(?:read|search\w*|check\w*|look\w*|faq|not)\b)")
#: Source code, up to a message or a class that it names.
_SOURCE = re.compile(
    r"^(?:\d+ |\+ ?)?(?:except\b[\w., (]*|(?:el)?if .*[\"'][^\"']*|assert \S+[,(].*|raise [\w.(]+.*"
    r"|from [\w.]+ import [\w, ]*|class [\w(.]*|[\w.]+ = [(\[{]?[frb]?[\"'].*)$"
    r"|\b(?:print|warn|(?:log\w*|re)\.\w+|startswith|isinstance|raises|suppress)\([^)]*$"
)
_NARRATED = re.compile(
    r"(?<![\w/.\[-])(?:i|my|we|our|get|got|getting|about|similar|like|thought|maybe|faq|readme)[ ']"
    r"|我|^[^:]*[\"“]$"
)
_EXPERIENCED = re.compile(r"\b(?:get\w*|got|hits?|see|(?:fail|crash)\w* with) |(?:error|warning): ")
_SENTENCE_END = re.compile(r"[.!?] |。")

_FIX = re.compile(
    r"\b(?:(?:fixed|(?:re)?solved|took care of|got (?:past|rid of|around))"
    r" (?:that|it|this|by|with|the [^.,]{0,40}(?:error|problem|issue))"
    r"|(?:is|was|been) (?:now )?(?:fixed|(?:re)?solved|gone)|went away|no longer \w+s)\b|已?解决了"
)
_NOT_FIXED = re.compile(
    r"n't|\b(?:not|never|nothing|none|if|should|someone|anyone|others?|thread|how|would)\b|[没未]"
)
_RECURS = re.compile(r"\b(?:back|again|still|same (?:error|problem|issue)|persists)\b|还是|仍")
_NEXT_PROBLEM = re.compile(r"\b(?:now,? \w|another|stuck|slow|wrong|nan|differ|not\b|why)|现在")
_LOOKS_BACK = re.compile(r"\b(?:earlier|previously|originally|initially)\b|之前")
_RAISED = re.compile(r"[a-z](?:error|exception): |traceback \(")


def classify_mention(paste: Paste, start: int) -> Mention:
    """Return how the error that begins at `paste.flat[start]` is mentioned."""
    index, column = paste.position(start)
    text, above = paste.lines[index].lower, paste.lines[index - 1].lower if index else ""
    before = text[max(0, column - 160) : column]
    sentence = _SENTENCE_END.split(before)[-1]
    comment = paste.flat.rfind("<!--", max(0, start - 1500), start)
    if comment >= 0 and paste.flat.find("-->", comment, comment + 1500) > start:
        return Mention.INCIDENTAL
    if _NOT_MET.search(sentence) or _TEMPLATE.match(before):
        return Mention.INCIDENTAL
    if above.startswith("file ") and text.startswith("raise "):
        return Mention.PRINTED  # the last frame of a traceback, which may be cut off here
    in_a_list = above.endswith(("(", "[", "{", '",', "',")) and before in ('"', "'")
    if in_a_list or (_SOURCE.search(before) and not re.search(r" # |\b(?:i|we) ", before)):
        return Mention.INCIDENTAL
    is_request = re.search(r"feature request|\[feature|🚀 (?:the )?feature", paste.flat[:400])
    if is_request and sentence.count(" ") > 2 and not _EXPERIENCED.search(sentence):
        return Mention.INCIDENTAL
    return Mention.IN_PROSE if _NARRATED.search(before) else Mention.PRINTED


def fixed_spans(paste: Paste) -> list[range]:
    """Return the stretches of `paste.flat` that end in a fix which another problem follows.

    A fix with nothing after it leaves the error as the report's subject.
    """
    spans = []
    for match in deque(_FIX.finditer(paste.flat), 50):
        index, column = paste.position(match.start())
        before = _SENTENCE_END.split(paste.lines[index].lower[:column])[-1]
        after = paste.flat[match.end() : match.end() + 300]
        unquoted = re.sub(r"[\"“][^\"”]*[\"”]", "", before)
        if _NOT_FIXED.search(unquoted) or _RECURS.search(_RAISED.split(after)[0]):
            continue
        if _NEXT_PROBLEM.search(after) or _RAISED.search(after):
            start = match.start() - len(before) if _LOOKS_BACK.search(before) else 0
            spans.append(range(start, match.end()))
    return spans
