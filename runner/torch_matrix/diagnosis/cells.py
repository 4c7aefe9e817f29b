"""Explains a failed cell of a run with the knowledge that explains a pasted report."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from torch_matrix.catalog import Catalog, load
from torch_matrix.diagnosis.diagnosis import diagnose_facts
from torch_matrix.diagnosis.evidence import Table
from torch_matrix.diagnosis.facts import ReportedFacts, Trust
from torch_matrix.diagnosis.hypotheses import Cause, Versions
from torch_matrix.diagnosis.known_packages import known_packages
from torch_matrix.diagnosis.text import Line, Paste
from torch_matrix.model.backend import backend_kind
from torch_matrix.model.result import FAILING, Result, Stack
from torch_matrix.util.versions import minor, numbers, release

_LOG_TAIL = 20_000


@dataclass(frozen=True)
class CellExplanation:
    """Says why a cell failed, and what to do."""

    cause: Cause
    summary: str
    remedy: str
    source: str = ""
    #: The packages and settings at fault; none where the cause does not tell.
    blamed: frozenset[str] = frozenset()


def explain_cell(
    result: Result,
    stacks: Mapping[str, Stack],
    others: Iterable[Result] = (),
    catalog: Catalog | None = None,
) -> CellExplanation | None:
    """Return why a cell failed, or None if it did not fail or nothing is known.

    `others` are the measured cells of its case. Nothing is said that they contradict.
    """
    if result.status not in FAILING:
        return None
    paste = Paste(f"{result.label}\n{result.message}\n{result.read_log()[-_LOG_TAIL:]}")
    facts = _recorded_facts(result, stacks.get(result.stack, {}))
    table = _table(result, others, stacks)
    verdict = diagnose_facts(paste, facts, catalog or load(), table).verdict
    # A cell's error may be the very difference between environments that the run is after. And
    # a fault that only the catalogue sees, with no line to show for it, is a prediction.
    if not verdict or verdict.cause == "not_environment":
        return None
    if not any(line.number for line in verdict.evidence):
        return None
    remedy = verdict.remedy + (f" Command: {verdict.install}" if verdict.install else "")
    return CellExplanation(verdict.cause, verdict.summary, remedy, verdict.source, verdict.blamed)


def _table(result: Result, others: Iterable[Result], stacks: Mapping[str, Stack]) -> Table:
    def versions(cell: Result) -> Versions:
        loaded = stacks.get(cell.stack, {}).get("packages", {}) | cell.packages
        loaded |= {"torch": cell.torch, "cuda": cell.cuda, "python": minor(cell.python)}
        known = {name: release(str(v)) for name, v in loaded.items() if numbers(str(v))}
        return {"torch": ""} | known

    alike = [cell for cell in others if (cell.label, cell.gpu) == (result.label, result.gpu)]
    same_error = (cell.torch for cell in alike if cell.signature == result.signature != "")
    return Table(
        versions(result),
        [versions(cell) for cell in alike if cell.status == "pass"],
        [versions(cell) for cell in alike if cell.status in FAILING],
        [release(torch) for torch in same_error if numbers(torch)],
    )


def _recorded_facts(result: Result, stack: Stack) -> ReportedFacts:
    kind = backend_kind(result.backend)
    recorded = {
        "cuda": stack.get("cuda") or result.cuda,
        "python": result.python,
        "gpu_arch": result.arch,
        "driver": stack.get("driver"),
        "arch_list": " ".join(stack.get("arch_list") or ()),
        "shm_size": stack.get("shm_size"),
        "container": "yes" if kind.is_container else "",
        "wants_cpu": "yes" if result.gpu == "cpu" else "",
        "matrix": "own_shm" if kind.sets_limits else "host_shm",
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
