"""Gathers what went wrong according to a report, without asking why."""

import re
from functools import cached_property

from torch_matrix.catalog import Catalog
from torch_matrix.diagnosis.facts import ReportedFacts, Trust
from torch_matrix.diagnosis.hypotheses import Support
from torch_matrix.diagnosis.mentions import Mention, classify_mention, fixed_spans
from torch_matrix.diagnosis.setup import infer_setup
from torch_matrix.diagnosis.signatures import Hit, Symptom, find_signatures
from torch_matrix.diagnosis.text import Line, Paste
from torch_matrix.diagnosis.tracebacks import frames_above

_EXCEPTION = re.compile(r"\b(?!cuda)[a-z]{2,30}(?:error|exception)(?::| :) ?\S", re.ASCII)
#: Errors that only pass on another one.
_RELAYED = re.compile(
    r"childfailed|calledprocess|processraised|processexited|caught \w+ in|error running command"
    r"|dlerror|warning|^except |^raise |initialization failed|failed to start|following error"
)
_ABOUT_THE_GPU = re.compile(r"cuda|cudnn|cublas|nccl|gpu|device|nvidia|triton|kernel|'half'")
_SENTENCE = re.compile(r"(?:[^ :]+ ){4}[^:]*[a-z][.?!:]?$")
_ON_TOPIC = re.compile(r"gpu|cuda|cpu|card|nvidia|[rg]tx|\d0\d?0|driver|slow|hang|install|compatib")
#: So many exceptions are weighed. A report with more repeats itself.
_MOST_EXCEPTIONS = 100


class Evidence:
    """Holds everything that the rules for causes look at."""

    def __init__(self, paste: Paste, facts: ReportedFacts, catalog: Catalog) -> None:
        self.paste, self.facts = paste, facts
        self.setup = infer_setup(facts, catalog)
        self._fixed = fixed_spans(paste)
        self.hits = find_signatures(paste, facts, self._fixed)
        self._mentions = self._read_exceptions()
        #: The exceptions that the reporter got and still gets, in their order.
        self.exceptions = list(self._mentions)
        #: Those that neither the GPU nor a known fault of the environment accounts for.
        self.unrelated = [line for line in self.exceptions if self._is_unrelated(line)]

    @property
    def about_something_else(self) -> bool:
        """Return whether every exception is unrelated, so that no warning stopped the run."""
        return bool(self.exceptions) and self.exceptions == self.unrelated

    @cached_property
    def fits_a_gpu_fault(self) -> bool:
        """Return whether all that is reported could follow from a GPU that cannot be used."""
        if self.exceptions:
            return not self.unrelated
        errors = (hit.signature for hit in self.hits if not hit.signature.warning)
        if self._fixed or any(error.level > Support.POSSIBLE for error in errors):
            return False
        sentences = [line.lower for line in self.paste.lines[:200] if _SENTENCE.match(line.lower)]
        return not sentences or any(_ON_TOPIC.search(text) for text in sentences)

    @property
    def no_gpu_lines(self) -> tuple[Line, ...]:
        """Return the line that reports an absent GPU, unless the run stopped for another reason."""
        seen = self.facts.all("cuda_available")
        works = self.facts.get("gpu_in_use") or (seen and all(f.value == "yes" for f in seen))
        definite = any(h.signature.symptom == "no_gpu" and h.signature.level for h in self.hits)
        if self.about_something_else or (works and not definite):
            return ()
        return self.lines_showing("no_gpu")

    def lines_showing(self, symptom: Symptom) -> tuple[Line, ...]:
        hits = (hit for hit in self.hits if hit.signature.symptom == symptom)
        return tuple(hit.line for hit in hits if not self.is_outranked(hit))[:1]

    def is_from_a_tool(self, name: str) -> bool:
        """Return whether a tool, and not only the reporter, states this fact."""
        fact = self.facts.get(name)
        return fact is not None and fact.trust >= Trust.LISTED

    def is_outranked(self, hit: Hit) -> bool:
        """Return whether a message is only in prose, while the last traceback shows another."""
        printed = [line for line, how in self._mentions.items() if how == Mention.PRINTED]
        if not hit.in_prose or not printed or printed[-1] == hit.line:
            return False
        between = (x for x in self.paste.lines if hit.line.number <= x.number < printed[-1].number)
        if any(re.search(r"\btried\b|workaround", line.lower) for line in between):
            return False  # that traceback is the workaround's
        return printed[-1] in self.unrelated or any(
            h.line == printed[-1] and h.signature.level > Support.POSSIBLE for h in self.hits
        )

    def ended_the_run(self, line: Line) -> bool:
        """Return whether an error stands, and no exception of another chain came after it."""
        start = self.paste.offset_of(self.paste.lines.index(line))
        if "warning" in line.lower or any(start in span for span in self._fixed):
            return False
        later = {x.lower for x in self.exceptions if x.number > line.number} - {line.lower}
        chained = re.search(r"direct cause of|during handling of", self.paste.flat[start:])
        return bool(chained) or not later

    def _read_exceptions(self) -> dict[Line, Mention]:
        found: dict[Line, Mention] = {}
        indexes = {*self.paste.lines_with("error"), *self.paste.lines_with("exception")}
        for index in sorted(indexes, reverse=True):
            line = self.paste.lines[index]
            matches = [*_EXCEPTION.finditer(line.lower)]
            if matches and not _RELAYED.search(line.lower):
                start = self.paste.offset_of(index) + matches[-1].start()
                if not any(start in span for span in self._fixed):
                    found[line] = classify_mention(self.paste, start)
            if len(found) == _MOST_EXCEPTIONS:
                break
        return {line: found[line] for line in sorted(found) if found[line] != Mention.INCIDENTAL}

    def _is_unrelated(self, line: Line) -> bool:
        causes = {
            hit.signature.cause
            for hit in self.hits
            if hit.line == line or any(re.search(p, line.lower) for p in hit.signature.match)
        }
        if causes:
            return "not_environment" in causes
        if _ABOUT_THE_GPU.search(line.lower):
            return False
        # An IndexError in `select_gpus` is about the GPU, if torch is also shown to see none.
        frames = frames_above(self.paste, line)[:1]
        sees_none = any(hit.signature.symptom == "no_gpu" for hit in self.hits)
        return not (sees_none and any(_ABOUT_THE_GPU.search(frame.place) for frame in frames))
