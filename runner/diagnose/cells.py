"""Explains a failed cell of a run with the knowledge that explains a pasted report."""

from dataclasses import dataclass

from runner.diagnose.diagnosis import diagnose_facts
from runner.diagnose.facts import Facts, Trust
from runner.diagnose.findings import Cause
from runner.diagnose.text import Line, Paste
from runner.model.backend import backend_kind
from runner.model.result import FAILING, Result, Stack

_LOG_TAIL = 20_000


@dataclass(frozen=True)
class Explanation:
    cause: Cause
    summary: str
    remedy: str
    source: str = ""


def explain_cell(result: Result, stack: Stack) -> Explanation | None:
    """Return why a cell failed, or None if it did not fail or nothing is known."""
    if result.status not in FAILING:
        return None
    paste = Paste(f"{result.label}\n{result.message}\n{result.read_log()[-_LOG_TAIL:]}")
    verdict = diagnose_facts(paste, _recorded_facts(result, stack)).verdict
    # A cell's error may be the very difference between environments that the run is after. And
    # a fault that only the catalogue sees, with no line to show for it, is a prediction.
    if not verdict or verdict.cause == "not_environment":
        return None
    if not any(line.number for line in verdict.evidence):
        return None
    remedy = verdict.advice + (f" Nearest build: {verdict.install}" if verdict.install else "")
    return Explanation(verdict.cause, verdict.summary, remedy, verdict.source)


def _recorded_facts(result: Result, stack: Stack) -> Facts:
    recorded = {
        "torch": stack.get("torch") or result.torch,
        "cuda": stack.get("cuda") or result.cuda,
        "gpu_arch": result.arch,
        "driver": stack.get("driver"),
        "arch_list": " ".join(stack.get("arch_list") or ()),
        "shm_size": stack.get("shm_size"),
        "container": "yes" if backend_kind(result.backend).is_container else "",
    }
    facts = Facts()
    for name, value in recorded.items():
        if value:
            text = str(value).lower()
            facts.add(name, text, Line(0, text, text), Trust.PRINTED)
    return facts
