"""Diagnoses a report: reads its facts and symptoms, ranks causes and picks questions."""

from dataclasses import dataclass

from runner.catalog import Catalog, load
from runner.diagnose.causes import Evidence, rank_causes
from runner.diagnose.facts import Facts
from runner.diagnose.hypotheses import Cause, Hypothesis, Level
from runner.diagnose.readers import read_facts
from runner.diagnose.setup import ReportedSetup, infer_setup
from runner.diagnose.signatures import Hit
from runner.diagnose.symptoms import read_symptoms
from runner.diagnose.text import Paste

_FACTS_TO_ASK_FOR = {
    "torch": "torch's version",
    "cuda": "the CUDA that torch was built with",
    "gpu_arch": "the GPU",
    "driver": "the driver",
}
_QUESTIONS: dict[Cause, str] = {
    "out_of_memory": "Does a much smaller batch pass, and what does nvidia-smi show just before?",
    "no_gpu_access": "Does nvidia-smi work in the same shell, and how was a container started?",
    "shm_too_small": "What does `df -h /dev/shm` show, and does num_workers=0 pass?",
    "library_mismatch": "What is in LD_LIBRARY_PATH, and does the error go away when it is unset?",
    "package_mismatch": "What does `pip list` show for torch and the packages built on it?",
}


@dataclass(frozen=True)
class Diagnosis:
    """Holds what was read from a report and what follows from it."""

    facts: Facts
    setup: ReportedSetup
    hits: list[Hit]
    #: The best supported first.
    hypotheses: list[Hypothesis]
    questions: list[str]

    @property
    def verdict(self) -> Hypothesis | None:
        """Return the best supported hypothesis, unless it is only possible."""
        if self.hypotheses and self.hypotheses[0].level > Level.POSSIBLE:
            return self.hypotheses[0]
        return None

    @property
    def cause(self) -> Cause:
        return self.verdict.cause if self.verdict else "unknown"


def diagnose_text(text: str) -> Diagnosis:
    paste = Paste(text)
    return diagnose_facts(paste, read_facts(paste), load())


def diagnose_facts(paste: Paste, facts: Facts, catalog: Catalog) -> Diagnosis:
    setup = infer_setup(facts, catalog)
    evidence = Evidence(paste, facts, setup, read_symptoms(paste, facts))
    hypotheses = rank_causes(evidence)
    return Diagnosis(
        facts, setup, evidence.symptoms.hits, hypotheses, _questions(evidence, hypotheses)
    )


def _questions(evidence: Evidence, hypotheses: list[Hypothesis]) -> list[str]:
    questions = []
    missing = [what for name, what in _FACTS_TO_ASK_FOR.items() if not evidence.facts.get(name)]
    if missing:
        questions.append(
            "What does `python -m torch.utils.collect_env` print where it fails? "
            f"The report leaves out: {', '.join(missing)}."
        )
    if not evidence.symptoms.hits and not evidence.symptoms.exceptions:
        questions.append("What is the full error, with its traceback?")
    if not hypotheses or hypotheses[0].level < Level.STRONG:
        questions += [_QUESTIONS[f.cause] for f in hypotheses if f.cause in _QUESTIONS]
        if evidence.symptoms.lines_showing("kernel"):
            questions.append("What is the error with CUDA_LAUNCH_BLOCKING=1, and on the CPU?")
    return questions
