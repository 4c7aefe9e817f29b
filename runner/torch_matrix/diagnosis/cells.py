"""Explains a failed cell of a run with the knowledge that explains a pasted report."""

from dataclasses import dataclass

from torch_matrix.catalog import Catalog, load
from torch_matrix.diagnosis.diagnosis import diagnose_facts
from torch_matrix.diagnosis.facts import ReportedFacts, Trust
from torch_matrix.diagnosis.hypotheses import Cause
from torch_matrix.diagnosis.known_packages import known_packages
from torch_matrix.diagnosis.text import Line, Paste
from torch_matrix.model.backend import backend_kind
from torch_matrix.model.result import FAILING, Result, Stack

_LOG_TAIL = 20_000


@dataclass(frozen=True)
class CellExplanation:
    """Says why a cell failed, and what to do."""

    cause: Cause
    summary: str
    remedy: str
    source: str = ""


_HOST_SHM = CellExplanation(
    "shm_too_small",
    "The host's /dev/shm, which this backend uses, is probably too small or full.",
    "Free or enlarge /dev/shm on the host, or set num_workers=0.",
)


def explain_cell(
    result: Result, stack: Stack, catalog: Catalog | None = None
) -> CellExplanation | None:
    """Return why a cell failed, or None if it did not fail or nothing is known."""
    if result.status not in FAILING:
        return None
    paste = Paste(f"{result.label}\n{result.message}\n{result.read_log()[-_LOG_TAIL:]}")
    verdict = diagnose_facts(paste, _recorded_facts(result, stack), catalog or load()).verdict
    # A cell's error may be the very difference between environments that the run is after. And
    # a fault that only the catalogue sees, with no line to show for it, is a prediction.
    if not verdict or verdict.cause == "not_environment":
        return None
    if not any(line.number for line in verdict.evidence):
        return None
    if verdict.cause == "shm_too_small" and not backend_kind(result.backend).sets_limits:
        return _HOST_SHM
    remedy = verdict.remedy + (f" Command: {verdict.install}" if verdict.install else "")
    return CellExplanation(verdict.cause, verdict.summary, remedy, verdict.source)


def _recorded_facts(result: Result, stack: Stack) -> ReportedFacts:
    kind = backend_kind(result.backend)
    recorded = {
        "cuda": stack.get("cuda") or result.cuda,
        "gpu_arch": result.arch,
        "driver": stack.get("driver"),
        "arch_list": " ".join(stack.get("arch_list") or ()),
        "shm_size": stack.get("shm_size"),
        "container": "yes" if kind.is_container else "",
        **{name: v for name, v in stack.get("packages", {}).items() if name in known_packages()},
        "torch": stack.get("torch") or result.torch,
    }
    if not kind.sets_limits and not stack.get("shm_size"):
        recorded["ipc"] = "host"  # Docker's default of 64 MiB does not apply.
    facts = ReportedFacts()
    for name, value in recorded.items():
        if value:
            text = str(value).lower()
            facts.add(name, text, Line(0, text, text), Trust.PRINTED)
    return facts
