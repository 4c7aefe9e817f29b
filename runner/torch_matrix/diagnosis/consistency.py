"""Holds every verdict and remedy against the facts that were read, and against a run's table.

The rules for causes each look at one thing. This is the one place that looks at all of them
together, and drops or corrects what something else in the report contradicts.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from packaging.requirements import Requirement

from torch_matrix.catalog import sm_name
from torch_matrix.diagnosis.evidence import Evidence
from torch_matrix.diagnosis.hypotheses import Hypothesis, Support, Versions
from torch_matrix.diagnosis.memory import has_ample_shm
from torch_matrix.diagnosis.signatures import is_affected
from torch_matrix.diagnosis.text import Line
from torch_matrix.util.versions import axis_requirement, numbers, version_key

_ABOUT_A_MISSING_GPU = ("cpu_only_build", "no_gpu_access", "driver_too_old")
_OTHER_PYTHON = (
    "Install torch with the very Python that runs the program (`python -m pip`). An application, a "
    "notebook or a service often has an environment of its own; `torch.__file__` shows which."
)


@dataclass(frozen=True)
class Cure:
    """A change of releases that should make a fault go away."""

    versions: Versions
    #: The versions in the cell that passes with this change; empty if it was not run.
    seen_in: Versions


def consistent(found: list[Hypothesis], e: Evidence) -> list[Hypothesis]:
    """Return the hypotheses that the facts and the table allow, the best supported first."""
    checks = (
        _for_the_cpu,
        _with_a_working_gpu,
        _with_another_torch,
        _with_ample_shm,
        _within_the_table,
    )
    for check in checks:
        found = list(check(found, e))
    found = sorted(_innermost_first(found, e), key=lambda hypothesis: -hypothesis.level)
    return [hypothesis for hypothesis in found if not _is_bystander(hypothesis, found[0])]


def _for_the_cpu(found: list[Hypothesis], e: Evidence) -> Iterator[Hypothesis]:
    """Where no GPU is wanted, drop what explains its absence, and blame a demand for one."""
    if not e.facts.get("wants_cpu"):
        yield from found
        return
    missed = e.lines_showing("no_gpu")
    for hypothesis in found:
        idle_gpu = hypothesis.cause == "arch_unsupported" and not e.lines_showing("kernel")
        about_the_gpu = hypothesis.cause in _ABOUT_A_MISSING_GPU or hypothesis.evidence == missed
        if not about_the_gpu and not idle_gpu:
            yield hypothesis
    if missed and (e.exceptions or "deserialize" in missed[0].lower):
        yield Hypothesis(
            "not_environment",
            Support.LIKELY,
            "The program asks for a CUDA device, and the reporter means to use the CPU.",
            missed + e.facts.lines("wants_cpu"),
            'Use "cpu" wherever the program says .cuda() or "cuda", and as map_location in '
            "torch.load.",
        )


def _with_a_working_gpu(found: list[Hypothesis], e: Evidence) -> Iterator[Hypothesis]:
    """Where torch is shown to see the GPU, do not say that it cannot be reached."""
    for hypothesis in found:
        # A particular message has a remedy of its own, and tells how a GPU that worked was lost.
        if hypothesis.cause != "no_gpu_access" or hypothesis.remedy or not e.gpu_works:
            yield hypothesis
            continue
        lines = tuple(dict.fromkeys(hypothesis.evidence + e.gpu_works))
        if e.facts.lines("slurm", "ray", "container", "hidden_gpus", "smi_fails"):
            summary = "torch sees the GPU elsewhere in the report, but not where the program runs."
            yield replace(hypothesis, summary=summary, evidence=lines)
        else:
            yield Hypothesis(
                "not_environment",
                hypothesis.level,
                "torch sees the GPU on this machine, so this program hides it from itself.",
                lines,
                "Search the program and its launcher for CUDA_VISIBLE_DEVICES, and for an option "
                "that chooses a GPU. It probably names one that is not there: the first is 0.",
            )


def _with_another_torch(found: list[Hypothesis], e: Evidence) -> Iterator[Hypothesis]:
    """Do not blame the stated torch for a fault that it lacks: another one must have run."""
    setup, torch = e.setup, e.facts.value("torch")
    has_cuda = e.is_from_a_tool("cuda") and numbers(e.facts.value("cuda"))
    for hypothesis in found:
        if hypothesis.cause == "arch_unsupported" and (stated := setup.build_that_did_not_run):
            summary = (
                f"The torch that ran has no code for {sm_name(setup.arch)}: it lists "
                f"{e.facts.value('arch_list')}. torch {stated.label} has that code, so what ran is "
                f"{'' if e.facts.get('cuda') else 'a build for an older CUDA, or '}"
                "another installation."
            )
            yield replace(hypothesis, summary=summary, remedy=_OTHER_PYTHON, build=stated)
        elif hypothesis.cause == "cpu_only_build" and (has_cuda or e.gpu_works):
            named = f"the torch {torch}" if torch else "the one"
            summary = f"The torch that ran has no CUDA, so it is not {named} that the report shows."
            lines = hypothesis.evidence + e.facts.lines("cuda") + e.gpu_works
            yield replace(
                hypothesis,
                summary=summary,
                evidence=lines,
                remedy=_OTHER_PYTHON,
                build=setup.build if has_cuda else None,
            )
        else:
            yield hypothesis


def _with_ample_shm(found: list[Hypothesis], e: Evidence) -> Iterator[Hypothesis]:
    """Do not blame a /dev/shm that is shown to be large, as torch does for every bus error."""
    for hypothesis in found:
        if hypothesis.cause == "shm_too_small" and has_ample_shm(e.facts):
            yield Hypothesis(
                "unknown",
                Support.NONE,
                "/dev/shm is large, so either something fills it or it is not to blame.",
                hypothesis.evidence[:1] + e.facts.lines("shm_size"),
                "Watch `df -h /dev/shm` during the run. A bus error also comes from a mapped file, "
                "such as an LMDB, that is cut short or on a failing disk.",
            )
        else:
            yield hypothesis


def _within_the_table(found: list[Hypothesis], e: Evidence) -> Iterator[Hypothesis]:
    """Drop a bug of some releases where the run has the same error in a release without it."""
    for hypothesis in found:
        affected = hypothesis.affected_torch
        if not affected or all(is_affected(torch, affected) for torch in e.table.same_error):
            yield hypothesis


def _innermost_first(found: list[Hypothesis], e: Evidence) -> Iterator[Hypothesis]:
    """Rank what explains an error above what explains another that was raised for it."""
    explained = {h.evidence[0] for h in found if h.evidence and h.level >= Support.LIKELY}
    causes = [e.paste.lines[index] for index in e.paste.lines_with("was the direct cause of")]
    for hypothesis in found:
        inner = [x for x in e.exceptions if x in explained and x not in hypothesis.evidence]
        if inner and hypothesis.evidence and _wraps(hypothesis.evidence[0], inner[0], causes, e):
            hypothesis = replace(hypothesis, level=min(hypothesis.level, Support.POSSIBLE))
        yield hypothesis


def _wraps(outer: Line, inner: Line, links: list[Line], e: Evidence) -> bool:
    """Return whether Python's `raise ... from` leads from one exception to a later one."""
    steps = sum(inner.number <= line.number < outer.number for line in e.exceptions)
    return 0 < steps <= sum(inner.number < link.number < outer.number for link in links)


def _is_bystander(hypothesis: Hypothesis, best: Hypothesis) -> bool:
    """Return whether a hypothesis is a weaker reading of an error whose cause is known."""
    if best.level < Support.STRONG or hypothesis.level > Support.PLAUSIBLE:
        return False
    is_rival = hypothesis.cause != best.cause
    return is_rival and any(line in best.evidence for line in hypothesis.evidence[:1])


def cures_of(hypothesis: Hypothesis, e: Evidence) -> list[Cure]:
    """Return the changes of release to advise: first those seen to pass, then the untried."""
    seen: list[Cure] = []
    untried: list[Cure] = []
    for change in hypothesis.cures:
        if cure := _seen_to_pass(change, hypothesis, e):
            seen += [] if cure in seen else [cure]
        elif _may_help(change, hypothesis, e):
            untried.append(Cure(change, {}))
    return seen + untried


def _seen_to_pass(change: Versions, hypothesis: Hypothesis, e: Evidence) -> Cure | None:
    """Return the nearest passing cell that moves what `change` moves. Forward comes first."""
    own, first = e.table.own, next(iter(change))
    cures = []
    for cell in e.table.passing:
        names = (*change, *sorted(hypothesis.blamed))
        moved = {n: cell[n] for n in names if cell.get(n) not in (None, own.get(n))}
        # A package that came along with another torch was not seen to pass with this one.
        if moved.keys() & change.keys() and ("torch" in change or cell["torch"] == own["torch"]):
            cures.append(Cure(moved, cell))
    cures.sort(key=lambda cure: version_key(cure.seen_in.get(first, "")))
    have = version_key(own.get(first, ""))
    later = [cure for cure in cures if version_key(cure.seen_in.get(first, "")) >= have]
    earlier = [cure for cure in reversed(cures) if cure not in later]
    return min(later + earlier, key=lambda cure: len(cure.versions), default=None)


def _may_help(change: Versions, hypothesis: Hypothesis, e: Evidence) -> bool:
    """Return whether a change is new, can run on this machine, and was not seen to fail."""
    own = {name: e.table.own.get(name) or e.facts.value(name) for name in change}
    if all(_is_made(name, change[name], own[name], hypothesis) for name in change):
        return False
    for cell in e.table.failing:
        same_torch = "torch" in change or cell["torch"] == e.table.own["torch"]
        if same_torch and all(_is_met(name, change[name], cell.get(name, "")) for name in change):
            return False
    build = e.setup.closest_build(change["torch"]) if "torch" in change else None
    return not (build and (e.setup.lacks_code(build) or e.setup.driver_needed(build)))


def _is_made(name: str, wanted: str, have: str, hypothesis: Hypothesis) -> bool:
    """Return whether the reporter has the release that should cure, or one further that way."""
    faulty = numbers(hypothesis.experiment.fault.get(name, ""))
    if _is_met(name, wanted, have):
        return True
    if not faulty or not numbers(have) or not numbers(wanted):
        return False
    return faulty < numbers(wanted) < numbers(have) or numbers(have) < numbers(wanted) < faulty


def _is_met(name: str, wanted: str, have: str) -> bool:
    if wanted == "latest" or not numbers(have):
        return False
    specifier = Requirement(axis_requirement(name, wanted)).specifier
    return specifier.contains(re.split(r"[^\d.]", have)[0].rstrip("."), prereleases=True)
