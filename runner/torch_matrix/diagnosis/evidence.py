"""Gathers what went wrong according to a report, without asking why."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

from torch_matrix.catalog import Catalog
from torch_matrix.diagnosis.facts import ReportedFacts, Trust
from torch_matrix.diagnosis.hypotheses import Support, Versions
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
#: What a process gets when another one has died.
_CONSEQUENCE = r"(?:eof|brokenpipe|connection\w+|filenotfound)error|dataloader worker|nccl ?error"
#: NCCL's `Last error:` may be empty, and then something else follows it.
_NCCL = re.compile(
    r"^(?!.*(?:traceback|exception raised|torch\.|warning)).*(?:fail|error|no |not )"
)
_ABOUT_THE_GPU = re.compile(r"cuda|cudnn|cublas|nccl|gpu|device|nvidia|triton|kernel|'half'")
_SENTENCE = re.compile(r"(?:[^ :]+ ){4}[^:]*[a-z][.?!:]?$")
_ON_TOPIC = re.compile(r"gpu|cuda|cpu|card|nvidia|[rg]tx|\d0\d?0|driver|slow|hang|install|compatib")
#: So many exceptions are weighed. A report with more repeats itself.
_MOST_EXCEPTIONS = 100


@dataclass(frozen=True)
class Table:
    """The versions in a failed cell, and in the cells of its run that did the same work."""

    own: Versions = field(default_factory=dict)
    passing: Sequence[Versions] = ()
    failing: Sequence[Versions] = ()
    #: The releases of torch that fail with the cell's own error.
    same_error: Sequence[str] = ()


class Evidence:
    """Holds everything that the rules for causes look at."""

    def __init__(self, paste: Paste, facts: ReportedFacts, catalog: Catalog, table: Table) -> None:
        self.paste, self.facts, self.table = paste, facts, table
        self.setup = infer_setup(facts, catalog)
        self._fixed = fixed_spans(paste)
        self.hits = find_signatures(paste, facts, self._fixed)
        self._mentions = self._read_exceptions()
        #: The exceptions that the reporter got and still gets, in their order.
        self.exceptions = list(self._mentions)
        wrappers = [hit for hit in self.hits if hit.signature.wrapper]
        inner = {hit.signature.id: self._error_inside(hit) for hit in wrappers}
        #: The error that a wrapper passes on. The wrapper itself is then no evidence.
        self.inner_error = next(filter(None, inner.values()), None)
        self.hits = [hit for hit in self.hits if not inner.get(hit.signature.id)]
        outer = {hit.line for hit in wrappers if inner[hit.signature.id]}
        self.exceptions = [line for line in self.exceptions if line not in outer]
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
    def compiles_for_gpu(self) -> bool:
        return any(hit.signature.compiles for hit in self.hits)

    @property
    def gpu_works(self) -> tuple[Line, ...]:
        """Return the line that shows torch seeing a GPU, unless another line denies it."""
        seen = self.facts.all("cuda_available")
        if all(fact.value == "yes" for fact in seen):
            return self.facts.lines("gpu_in_use", "cuda_available")[:1]
        return self.facts.lines("gpu_in_use")

    @property
    def no_gpu_lines(self) -> tuple[Line, ...]:
        """Return the line that reports an absent GPU, unless the run stopped for another reason."""
        definite = any(h.signature.symptom == "no_gpu" and h.signature.level for h in self.hits)
        if self.about_something_else or (self.gpu_works and not definite):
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

    def _error_inside(self, wrapper: Hit) -> Line | None:
        """Return the error that a wrapper passes on: NCCL's last one, or the exception before."""
        lines, patterns = self.paste.lines, wrapper.signature.match
        for index in self.paste.lines_with("last error:") if "nccl" in wrapper.line.lower else ():
            if not lines[index].lower.endswith("last error:"):
                return lines[index]
            below = lines[index + 1 : index + 2]
            if (
                below
                and below[0].number == lines[index].number + 1
                and _NCCL.search(below[0].lower)
            ):
                return below[0]
        earlier = [
            line
            for line in self.exceptions
            if line.number < wrapper.line.number
            and self._mentions[line] == Mention.PRINTED
            and not any(re.search(pattern, line.lower) for pattern in (*patterns, _CONSEQUENCE))
        ]
        return earlier[-1] if earlier else None

    def _is_unrelated(self, line: Line) -> bool:
        known = [
            hit.signature
            for hit in self.hits
            if hit.line == line or any(re.search(p, line.lower) for p in hit.signature.match)
        ]
        if known:
            return any(s.cause == "not_environment" or s.symptom == "elsewhere" for s in known)
        if _ABOUT_THE_GPU.search(line.lower):
            return False
        # An IndexError in `select_gpus` is about the GPU, if torch is also shown to see none.
        frames = frames_above(self.paste, line)[:1]
        sees_none = any(hit.signature.symptom == "no_gpu" for hit in self.hits)
        return not (sees_none and any(_ABOUT_THE_GPU.search(frame.place) for frame in frames))
