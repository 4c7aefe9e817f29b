"""Diagnoses a report: reads its facts and symptoms, ranks causes and picks questions."""

from dataclasses import dataclass

from torch_matrix.catalog import Catalog, load
from torch_matrix.diagnosis.causes import rank_causes
from torch_matrix.diagnosis.evidence import Evidence, Table
from torch_matrix.diagnosis.facts import ReportedFacts
from torch_matrix.diagnosis.hypotheses import Cause, Hypothesis, Support
from torch_matrix.diagnosis.known_packages import read_table
from torch_matrix.diagnosis.readers import read_facts
from torch_matrix.diagnosis.text import Paste

_FACTS_TO_ASK_FOR = {
    "torch": "torch's version",
    "cuda": "the CUDA that torch was built with",
    "gpu_arch": "the GPU",
    "driver": "the driver",
}


@dataclass(frozen=True)
class Diagnosis:
    """Holds what was read from a report and what follows from it."""

    evidence: Evidence
    #: The best supported first.
    hypotheses: list[Hypothesis]

    @property
    def facts(self) -> ReportedFacts:
        return self.evidence.facts

    @property
    def verdict(self) -> Hypothesis | None:
        """Return the best supported hypothesis, unless it is only possible."""
        if self.hypotheses and self.hypotheses[0].level > Support.POSSIBLE:
            return self.hypotheses[0]
        return None

    @property
    def cause(self) -> Cause:
        return self.verdict.cause if self.verdict else "unknown"


def diagnose_text(text: str) -> Diagnosis:
    paste = Paste(text)
    return diagnose_facts(paste, read_facts(paste), load(), Table())


def diagnose_facts(paste: Paste, facts: ReportedFacts, catalog: Catalog, table: Table) -> Diagnosis:
    evidence = Evidence(paste, facts, catalog, table)
    return Diagnosis(evidence, rank_causes(evidence))


def questions_for(diagnosis: Diagnosis) -> list[str]:
    """Return what to collect next. Without a verdict there is always something."""
    evidence, verdict, questions = diagnosis.evidence, diagnosis.verdict, []
    missing = [what for name, what in _FACTS_TO_ASK_FOR.items() if not evidence.facts.get(name)]
    if missing:
        questions.append(
            "What does `python -m torch.utils.collect_env` print where it fails? "
            f"The report leaves out: {', '.join(missing)}."
        )
    if not evidence.hits and not evidence.exceptions:
        questions.append("What is the full error, with its traceback?")
    if not verdict or verdict.level < Support.STRONG:
        rows = (read_table("causes.yaml")[found.cause] for found in diagnosis.hypotheses)
        asked = (evidence.setup.advice(row.get("question", "")) for row in rows)
        questions += filter(None, asked)
        if evidence.lines_showing("kernel"):
            questions.append("What is the error with CUDA_LAUNCH_BLOCKING=1, and on the CPU?")
    if not verdict:
        questions.append(
            "What is the shortest script that fails? What does `pip freeze` print there, and "
            "wherever it last worked?"
        )
    return questions
