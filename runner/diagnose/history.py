"""Finds the errors that a report calls fixed before it goes on to another problem.

A fix with nothing after it leaves the error as the report's subject, and often confirms its cause.
"""

import re
from collections import deque

from runner.diagnose.text import Paste

_FIX = re.compile(
    r"\b(?:(?:fixed|(?:re)?solved|cured|sorted(?: out)?|got (?:past|rid of|around)|took care of"
    r"|worked around) (?:(?:that|it|this|by|with)\b|(?=[\"'“]|the [^.,]{0,40}"
    r"(?:error|problem|issue|crash|memory|oom\b|[\"“])))"
    r"|(?:is|was|are|were|been|'s|edit:|update:) (?:now |already )?(?:fixed|(?:re)?solved|gone)"
    r"|(?:went|go|gone) away|disappeared|never ?mind|did the trick|(?:that|which|this) helped"
    r"|no longer (?:appears|happens|occurs|shows|(?:get|see)\b)"
    r"|(?:do|does)(?:n't| not) (?:appear|happen|occur|show up) any ?more)|解决了|已经?解决"
)
_NOT_FIXED = re.compile(
    r"(?:n't|\b(?:not|never|nothing|none|neither|thought|supposed\w*|claims?|says?|said|if|whether"
    r"|should|hoped?|someone|anyone|others?|they|people|thread|how|will|would|can|to make)\b"
    r"|[没未])[^,;]{0,40}$"
)
_RECURS = re.compile(
    r"\b(?:(?:came|comes|is|it's) back|again|return(?:s|ed)|reappear\w*|persists"
    r"|the same(?: (?:error|problem|issue|thing|message|way|crash|result|happens)|(?! \w))"
    r"|still (?:get|got|see|happen|occur|there|fail|crash)\w*"
    r"|(?:not|\w+n't) (?:help|work for)|no luck)\b"
    r"|还是|仍|依然"
)
_MOVES_ON = re.compile(
    r"\b(?:now,? \w+|remaining|(?:new|another|different|next|real|current|other|second) "
    r"(?:error|problem|issue|question|one))\b|现在"
)
_COMPLAINT = re.compile(
    r"\b(?:hangs?|stuck|slow|wrong|nan|never|fails?|crash\w*|differs?|though|however|not"
    r"|why (?:do|does|is|are) (?!this|that|it)\w+)\b|n't"
)
_RAISED = re.compile(r"[a-z](?:error|exception): |traceback \(")
_LOOKS_BACK = re.compile(
    r"\b(?:at first|initially|originally|earlier|previously|yesterday|last week|used to"
    r"|(?:i|we) (?:first |also )?had|first (?:i|we)|(?:i|we) (?:first|also) got)\b|之前|一开始"
)
_SENTENCE_END = re.compile(r"[.!?](?: |$)|。")
_CLAUSE_END = re.compile(r"[.!?;](?: |$)|。|, |\b(?:but|and|now)\b")
_CONTEXT_CHARS = 300
_MOST_FIXES = 50


def fixed_spans(paste: Paste) -> list[range]:
    """Return the stretches of `paste.flat` whose errors are over.

    A fix that another error follows covers all before it, or what the reporter looks back on.
    One that only a complaint follows covers its own sentence.
    """
    spans = []
    for match in deque(_FIX.finditer(paste.flat), _MOST_FIXES):
        index, column = paste.position(match.start())
        text = paste.lines[index].lower
        before = _SENTENCE_END.split(text[:column])[-1]
        end = match.end() + len(_CLAUSE_END.split(text[column + len(match[0]) :])[0])
        after = paste.flat[end : end + _CONTEXT_CHARS]
        # What the message itself says ("is not available") does not deny its fix.
        unquoted = re.sub(r"[\"“][^\"”]*[\"”]|(?<!\w)'[^']*'", "", before)
        if _NOT_FIXED.search(unquoted) or _RECURS.search(_RAISED.split(after)[0]):
            continue
        sentence = range(match.start() - len(before), end)
        if _MOVES_ON.search(after) or _RAISED.search(after):
            looks = [*_LOOKS_BACK.finditer(paste.flat, max(0, end - _CONTEXT_CHARS), end)]
            spans.append(range(min(sentence.start, looks[-1].start()) if looks else 0, end))
        elif _COMPLAINT.search(after):
            spans.append(sentence)
    return spans
