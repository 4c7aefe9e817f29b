"""Explains a failed cell of a run with the knowledge that explains a pasted report."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from torch_matrix.catalog import Build, Catalog, load, sm_name
from torch_matrix.catalog.cures import cure_for
from torch_matrix.catalog.libraries import extensions_in, judge_libraries
from torch_matrix.diagnosis.diagnosis import diagnose_facts
from torch_matrix.diagnosis.evidence import Table
from torch_matrix.diagnosis.facts import ReportedFacts, Trust
from torch_matrix.diagnosis.hypotheses import Cause, Support, Versions
from torch_matrix.diagnosis.known_packages import known_packages
from torch_matrix.diagnosis.text import Line, Paste
from torch_matrix.model.backend import backend_kind
from torch_matrix.model.result import FAILING, Result, Stack
from torch_matrix.util.versions import minor, numbers, release

_LOG_TAIL = 20_000
_NO_KERNEL = re.compile(r"(?i)no ?(matching )?kernel ?image|invalid device function")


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
    if found := _extension_without_code(result, stacks.get(result.stack, {})):
        return found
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


def _extension_without_code(result: Result, stack: Stack) -> CellExplanation | None:
    """Explain a missing kernel by the libraries that the cell loaded, if torch has the code."""
    if result.prediction not in ("native", "partial") or not _NO_KERNEL.search(result.message):
        return None
    judged = judge_libraries(extensions_in(stack), result.arch, result.cuda)
    loaded = [one for one in judged if one.library.file in stack.get("loaded_extensions", ())]
    # One that is made for other GPUs fails all the same if it is called.
    lacking = [one for one in loaded if one.lacks_gpu]
    lacking = lacking or [one for one in loaded if one.verdict == "other_gpus"]
    if not lacking:
        return None
    torch = Build(release(result.torch), cuda=result.cuda)
    packages = {one.library.package: one.library for one in lacking}
    details = "; ".join(f"{one.library.file} {one.detail}" for one in lacking[:3])
    summary = (
        f"torch has code for {sm_name(result.arch)}. Of what the cell loaded, "
        f"{' and '.join(packages)} {'has' if len(packages) == 1 else 'have'} not: {details}."
    )
    remedy = "Do not use that library on this GPU, or install a release that does not."
    if lacking[0].lacks_gpu:
        remedy = "Command: " + cure_for(lacking[0].library, result.arch, torch)
    return CellExplanation("arch_unsupported", summary, remedy, blamed=frozenset(packages))


def release_explains(
    result: Result, passing: Iterable[Result], stacks: Mapping[str, Stack], catalog: Catalog
) -> bool:
    """Return whether an error is known of a cell's release, and a cure of each passing cell's.

    The other cells are no evidence for that knowledge here, since chance may have split them.
    """
    facts = _recorded_facts(result, stacks.get(result.stack, {}))
    verdict = diagnose_facts(
        Paste(result.message), facts, catalog, _table(result, (), stacks)
    ).verdict
    if not verdict or verdict.level < Support.STRONG:
        return False
    own = _versions(result, stacks)
    return all(
        any(_has_cure(own, _versions(cell, stacks), cure) for cure in verdict.cures if cure)
        for cell in passing
    )


def _has_cure(failing: Versions, passing: Versions, cure: Versions) -> bool:
    """Return whether each release of a cure lies on the way from the failing to the passing one."""
    for name, version in cure.items():
        goal = numbers(version)
        start, end = (numbers(side.get(name, ""))[: len(goal)] for side in (failing, passing))
        if not (start and end and (start < goal <= end or end <= goal < start)):
            return False
    return True


def _versions(cell: Result, stacks: Mapping[str, Stack]) -> Versions:
    loaded = stacks.get(cell.stack, {}).get("packages", {}) | cell.packages
    loaded |= {"torch": cell.torch, "cuda": cell.cuda, "python": minor(cell.python)}
    known = {name: release(str(v)) for name, v in loaded.items() if numbers(str(v))}
    return {"torch": ""} | known


def _table(result: Result, others: Iterable[Result], stacks: Mapping[str, Stack]) -> Table:
    alike = [cell for cell in others if (cell.label, cell.gpu) == (result.label, result.gpu)]
    same_error = (cell.torch for cell in alike if cell.signature == result.signature != "")
    return Table(
        _versions(result, stacks),
        [_versions(cell, stacks) for cell in alike if cell.status == "pass"],
        [_versions(cell, stacks) for cell in alike if cell.status in FAILING],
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
