"""Reads what went wrong according to a report, without asking why."""

import re
from dataclasses import dataclass

from runner.diagnose.facts import Facts
from runner.diagnose.history import fixed_spans
from runner.diagnose.mentions import Mention, classify_mention
from runner.diagnose.signatures import Hit, Symptom, find_signatures
from runner.diagnose.text import Line, Paste

_EXCEPTION = re.compile(r"\b(?!cuda)[a-z]{2,30}(?:error|exception)(?::| :) ?\S", re.ASCII)
#: Errors that only pass on another one.
_RELAYED = re.compile(
    r"childfailed|calledprocess|processraised|processexited|caught \w+ in|error running command"
    r"|dlerror|warning|^except |^raise |initialization failed|failed to start|following error"
)
_ABOUT_THE_GPU = re.compile(r"cuda|cudnn|cublas|nccl|gpu|device|nvidia|triton|kernel|'half'")
_OTHER_COMPLAINTS = (
    "segmentation fault", "segfault", "incorrect (?:result|output|value|gradient)",
    "wrong (?:result|output|value|answer|gradient)", "different (?:result|output|value)",
    "inconsistent", "memory leak", "feature request", "floating point exception",
)  # fmt: skip
_WORKAROUND = (
    r"\bas a workaround|\btried\b.{0,120}\b(?:but|which|only|then)\b|\bif i .{0,80}instead"
)
_SENTENCE = re.compile(r"(?:[^ :]+ ){4}[^:]*[a-z][.?!:]?$")
_ON_TOPIC = re.compile(
    r"gpu|cuda|cpu|card|nvidia|[rg]tx|\d0\d?0|driver|slow|long|hang|stuck|freez|\bnan\b|install"
    r"|env|set.?up|version|compatib|support|error|fail|crash|start|work|wrong with|device"
)
#: The lines in which a report says what it is about.
_OPENING = 200
#: So many exceptions are weighed. A report with more repeats itself.
_MOST_EXCEPTIONS = 100


@dataclass(frozen=True)
class Symptoms:
    """Holds the errors and complaints that a report shows."""

    hits: list[Hit]
    exceptions: list[Line]
    #: The exceptions that neither the GPU nor a known fault of the environment accounts for.
    unrelated: list[Line]
    #: Whether the report is about something else than an exception or the GPU's absence.
    other_complaint: bool
    #: Whether the reporter writes sentences, and none touches on the set-up or on a failure.
    off_topic: bool
    #: The last exception that stands as a program printed it.
    last_printed: Line | None
    #: Whether the reporter has fixed one problem and gone on to another.
    moved_on: bool
    #: The numbers of the lines that tell of a workaround, whose own error is not the subject.
    workaround_lines: list[int]

    def lines_showing(self, symptom: Symptom) -> tuple[Line, ...]:
        return tuple(hit.line for hit in self.hits if hit.signature.symptom == symptom)[:1]

    @property
    def about_something_else(self) -> bool:
        """Return whether every exception is unrelated, so that no warning stopped the run."""
        return bool(self.exceptions) and self.exceptions == self.unrelated


def read_symptoms(paste: Paste, facts: Facts) -> Symptoms:
    fixed = fixed_spans(paste)
    hits = find_signatures(paste, facts, fixed)
    raised = _exceptions(paste, fixed)
    exceptions = list(raised)
    printed = [line for line in exceptions if raised[line] == Mention.PRINTED]
    return Symptoms(
        hits=hits,
        exceptions=exceptions,
        unrelated=[line for line in exceptions if _is_unrelated(line, hits)],
        other_complaint=paste.search(*_OTHER_COMPLAINTS) is not None,
        off_topic=_is_off_topic(paste),
        last_printed=printed[-1] if printed else None,
        moved_on=bool(fixed),
        workaround_lines=[line.number for line in paste.lines_matching(_WORKAROUND)],
    )


def _exceptions(paste: Paste, fixed: list[range]) -> dict[Line, Mention]:
    """Return the exceptions that the reporter got and still gets, in their order."""
    found: dict[Line, Mention] = {}
    for index in sorted({*paste.lines_with("error"), *paste.lines_with("exception")}, reverse=True):
        line, offset = paste.lines[index], paste.offset_of(index)
        matches = [*_EXCEPTION.finditer(line.lower)]
        if not matches or _RELAYED.search(line.lower):
            continue
        start, end = offset + matches[-1].start(), offset + matches[-1].end()
        if not any(start in span for span in fixed):
            found[line] = classify_mention(paste, start, end)
        if len(found) == _MOST_EXCEPTIONS:
            break
    return {line: found[line] for line in sorted(found) if found[line] != Mention.INCIDENTAL}


def _is_off_topic(paste: Paste) -> bool:
    sentences = [line.lower for line in paste.lines[:_OPENING] if _SENTENCE.match(line.lower)]
    return bool(sentences) and not any(_ON_TOPIC.search(text) for text in sentences)


def _is_unrelated(line: Line, hits: list[Hit]) -> bool:
    causes = {
        hit.signature.cause
        for hit in hits
        if hit.line == line or any(re.search(p, line.lower) for p in hit.signature.match)
    }
    if causes:
        return "not_environment" in causes
    return not _ABOUT_THE_GPU.search(line.lower)
