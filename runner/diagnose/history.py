"""Finds the errors that a report calls fixed before it goes on to another problem.

A fix with nothing after it leaves the error as the report's subject, and often confirms its cause.
"""

import re
from typing import NamedTuple

from runner.diagnose.text import Paste

_FIX_WORDS = (
    "fixed", "solved", "gone", "away", "disappeared", "past", "rid of", "sorted", "care of",
    "around", "no longer", "anymore", "any more", "mind", "trick", "helped", "cured", "解决",
)  # fmt: skip
_FIX = re.compile(
    r"\b(?:(?:fixed|(?:re)?solved|cured|sorted(?: out)?|got (?:past|rid of|around)|took care of"
    r"|worked around) (?:(?:that|it|this|by|with)\b|(?=the |[\"'“]))"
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
#: After "fixed the", these say that an error was fixed, and not a typo or the seed.
_AN_ERROR = re.compile(r"error|problem|issue|crash|memory|oom\b|[\"“]")
_SENTENCE_END = re.compile(r"[.!?](?: |$)|。")
_CLAUSE_END = re.compile(r"[.!?;](?: |$)|。|, |\b(?:but|and|now)\b")
_CONTEXT_CHARS = 300
_MOST_FIXES = 50


class Fix(NamedTuple):
    """Locates, in the flat text, what has been fixed and the words that say so."""

    covers: range
    said: range


def find_fixes(paste: Paste) -> list[Fix]:
    indexes = sorted({index for word in _FIX_WORDS for index in paste.lines_with(word)})
    found = (
        _fix_at(paste, index, match)
        for index in indexes[-_MOST_FIXES:]
        for match in _FIX.finditer(paste.lines[index].lower)
    )
    return [fix for fix in found if fix][-_MOST_FIXES:]


def _fix_at(paste: Paste, index: int, match: re.Match[str]) -> Fix | None:
    text, offset = match.string, paste.offset_of(index)
    before = _SENTENCE_END.split(text[: match.start()])[-1]
    rest = _CLAUSE_END.split(text[match.end() :])[0]
    start, end = offset + match.start() - len(before), offset + match.end() + len(rest)
    after = paste.flat[end : end + _CONTEXT_CHARS]
    # What the message itself says ("is not available") does not deny its fix.
    unquoted = re.sub(r"[\"“][^\"”]*[\"”]|(?<!\w)'[^']*'", "", before)
    if _NOT_FIXED.search(unquoted) or _RECURS.search(_RAISED.split(after)[0]):
        return None
    if rest.startswith("the ") and not _AN_ERROR.search(rest):
        return None
    said = range(start, end)
    if not (_MOVES_ON.search(after) or _RAISED.search(after)):
        # Something else is wrong, which frees the error named in this sentence and no other.
        return Fix(said, said) if _COMPLAINT.search(after) else None
    earliest = max(0, start - _CONTEXT_CHARS)
    looks = [*_LOOKS_BACK.finditer(paste.flat, earliest, end)]
    if looks:
        return Fix(range(min(start, looks[-1].start()), end), said)
    return Fix(range(end), said)
