"""Rewrites the hypotheses for a reporter who wants no NVIDIA GPU, or whose Mac can have none."""

from dataclasses import replace

from runner.diagnose.facts import Facts
from runner.diagnose.hypotheses import Hypothesis, Level
from runner.diagnose.symptoms import Symptoms

_ABOUT_A_MISSING_GPU = ("cpu_only_build", "no_gpu_access", "driver_too_old")
_LOAD_ON_CPU = 'Load the file with torch.load(path, map_location="cpu").'
_RUN_ON_CPU = (
    'Use the device "cpu" wherever the program says .cuda() or "cuda", and pass '
    'map_location="cpu" to torch.load.'
)
_ON_A_MAC = (
    'There is no CUDA build for a Mac. Use the device "mps" (Apple silicon, torch 1.12 or later) '
    'or "cpu" wherever the program says .cuda() or "cuda", and as map_location in torch.load.'
)


def without_gpu(hypotheses: list[Hypothesis], facts: Facts, symptoms: Symptoms) -> list[Hypothesis]:
    if facts.get("wants_cpu"):
        return _for_the_cpu(hypotheses, facts, symptoms)
    if facts.get("mac"):
        return [
            replace(f, remedy=_ON_A_MAC) if f.cause in _ABOUT_A_MISSING_GPU else f
            for f in hypotheses
        ]
    return hypotheses


def _for_the_cpu(
    hypotheses: list[Hypothesis], facts: Facts, symptoms: Symptoms
) -> list[Hypothesis]:
    """Drop the hypotheses about an absent GPU, and blame a program that demands one."""
    missed = [hit for hit in symptoms.hits if hit.signature.symptom == "no_gpu"]
    lines = {hit.line for hit in missed}
    kept = [
        hypothesis
        for hypothesis in hypotheses
        if hypothesis.cause not in _ABOUT_A_MISSING_GPU
        and not (hypothesis.cause == "unknown" and lines.issuperset(hypothesis.evidence))
        and not (hypothesis.cause == "arch_unsupported" and not symptoms.lines_showing("kernel"))
    ]
    for hit in missed:
        loading = "deserialize" in hit.line.lower
        if loading or hit.line in symptoms.exceptions or not hit.signature.warning:
            summary = "The program asks for a CUDA device, and the reporter means to use the CPU."
            evidence = (hit.line, *facts.lines("wants_cpu"))
            remedy = _LOAD_ON_CPU if loading else _RUN_ON_CPU
            return [*kept, Hypothesis("not_environment", Level.LIKELY, summary, evidence, remedy)]
    return kept
