"""Formats a diagnosis as plain text and as JSON data."""

import textwrap
from typing import Any

from runner.diagnose.diagnosis import Diagnosis
from runner.diagnose.facts import Fact
from runner.diagnose.findings import Finding
from runner.diagnose.setup import implied_facts
from runner.diagnose.text import Line

#: Always present in the JSON's `environment`; null unless the report states them.
ENVIRONMENT = ("torch", "cuda", "cudnn", "python", "gpu_arch", "driver")
_LABELS = {
    "torch": "torch", "cuda": "CUDA of torch", "cudnn": "cuDNN of torch", "python": "Python",
    "gpu_arch": "GPU", "driver": "driver", "driver_cuda": "CUDA of the driver",
    "nvcc_cuda": "CUDA of nvcc", "image_cuda": "CUDA of the image", "system_cuda": "other CUDA",
    "system_cudnn": "other cuDNN", "rocm": "ROCm", "arch_list": "code for",
    "torchvision": "torchvision", "torchaudio": "torchaudio", "numpy": "NumPy", "image": "image",
    "ngc_release": "NGC release", "shm_size": "/dev/shm", "cuda_available": "CUDA available",
}  # fmt: skip


def as_data(diagnosis: Diagnosis) -> dict[str, Any]:
    return {
        "environment": {name: diagnosis.facts.value(name) or None for name in ENVIRONMENT},
        "cause": diagnosis.cause,
        "stated": {
            name: {"value": fact.value, **_line_data(fact.line)}
            for name, fact in _stated(diagnosis).items()
        },
        "implied": implied_facts(diagnosis.facts, diagnosis.setup),
        "causes": [
            {
                "cause": finding.cause,
                "confidence": finding.confidence,
                "summary": finding.summary,
                "evidence": [_line_data(line) for line in finding.evidence],
                "remedy": finding.advice,
                "install": finding.install or None,
                "source": finding.source or None,
                "case": finding.case or None,
            }
            for finding in diagnosis.findings
        ],
        "questions": diagnosis.questions,
    }


def as_text(diagnosis: Diagnosis) -> str:
    verdict = diagnosis.verdict
    out = [f"Cause: {diagnosis.cause}" + (f" ({verdict.confidence})" if verdict else "")]
    if verdict:
        out += _finding_text(verdict)
    elif not diagnosis.findings:
        out.append("  Nothing in the report points at the environment.")
    for finding in diagnosis.findings:
        if finding.cause == "unknown" and not verdict:
            out[1:1] = _finding_text(finding)
        elif finding.cause != "unknown" and finding is not verdict:
            out += ["", f"Also {finding.confidence}: {finding.cause}", *_finding_text(finding)]
    if stated := _stated(diagnosis):
        out += ["", "Stated in the report"]
        for name, fact in stated.items():
            where = f"line {fact.line.number}: {_quote(fact.line, 56)}"
            out.append(f"  {_LABELS[name]:<19}{fact.value:<13} {where}")
    if implied := implied_facts(diagnosis.facts, diagnosis.setup):
        out += ["", "Implied by the catalogue"]
        out += [f"  {_LABELS.get(n, n.replace('_', ' ')):<19}{v}" for n, v in implied.items()]
    if diagnosis.questions:
        out += ["", "Ask the reporter", *(_wrap(f"- {q}", "    ") for q in diagnosis.questions)]
    return "\n".join(out)


def _stated(diagnosis: Diagnosis) -> dict[str, Fact]:
    stated = {name: fact for name in _LABELS if (fact := diagnosis.facts.get(name))}
    # A number that a tool has attributed is not shown again as one of unknown owner.
    for name in ("system_cuda", "system_cudnn"):
        if name in stated and sum(f.value == stated[name].value for f in stated.values()) > 1:
            del stated[name]
    return stated


def _finding_text(finding: Finding) -> list[str]:
    out = [_wrap(finding.summary)]
    out += [f"    line {line.number}: {_quote(line, 110)}" for line in finding.evidence]
    out.append(_wrap(f"Remedy: {finding.advice}"))
    if finding.install:
        out.append(f"  Nearest build that fits: {finding.install}")
    if finding.source:
        out.append(f"  Source: {finding.source}")
    return out


def _wrap(text: str, indent: str = "  ") -> str:
    return textwrap.fill(
        text, 100, initial_indent="  ", subsequent_indent=indent, break_on_hyphens=False
    )


def _line_data(line: Line) -> dict[str, Any]:
    return {"line": line.number, "text": _quote(line, 300)}


def _quote(line: Line, width: int) -> str:
    text = "".join(char for char in line.text if char.isprintable())
    return text if len(text) <= width else f"{text[: width - 3]}..."
