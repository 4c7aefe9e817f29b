"""The answer of `matrix diagnose`, as data and as text."""

import json
import textwrap
from dataclasses import asdict, dataclass
from pathlib import Path

from torch_matrix.diagnosis.diagnosis import Diagnosis, questions_for
from torch_matrix.diagnosis.hypotheses import Cause
from torch_matrix.diagnosis.known_packages import known_packages
from torch_matrix.diagnosis.setup import implied_facts
from torch_matrix.diagnosis.text import Line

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


@dataclass(frozen=True)
class Quote:
    """Quotes a line of the report. Lines count from 1."""

    line: int
    text: str


@dataclass(frozen=True)
class StatedFact:
    """Holds a value that the report states, and the line that states it."""

    value: str
    line: int
    text: str


@dataclass(frozen=True)
class RankedCause:
    """Holds a cause that the report supports, with its evidence and remedy."""

    cause: Cause
    #: `strong`, `likely`, or `possible`, which is never the verdict.
    confidence: str
    summary: str
    evidence: list[Quote]
    remedy: str
    #: The command that installs the nearest releases without this fault.
    install: str | None
    #: Where the fault is documented.
    source: str | None
    #: The shipped case that tests it.
    case: str | None

    def __str__(self) -> str:
        out = [_wrap(self.summary)]
        out += [f"    line {quote.line}: {_cut(quote.text, 110)}" for quote in self.evidence]
        out.append(_wrap(f"Remedy: {self.remedy}"))
        if self.install:
            out.append(f"  Command: {self.install}")
        if self.source:
            out.append(f"  Source: {self.source}")
        return "\n".join(out)


@dataclass(frozen=True)
class DiagnoseResult:
    """Holds what `matrix diagnose` found. All fields but the last are those of its `--json`."""

    environment: dict[str, str | None]
    #: The verdict; `unknown` if no cause is more than possible.
    cause: Cause
    stated: dict[str, StatedFact]
    #: What the catalogue adds where the report is silent.
    implied: dict[str, str]
    #: The best supported first.
    causes: list[RankedCause]
    #: What to ask the reporter.
    questions: list[str]
    #: The matrix file that `init` wrote.
    matrix_file: Path | None = None

    def to_json(self) -> str:
        """Return what `--json` prints."""
        data = asdict(self)
        del data["matrix_file"]
        return json.dumps(data, indent=2)

    def __str__(self) -> str:
        out = [f"Cause: {self.cause}"]
        if self.cause != "unknown":
            out[0] += f" ({self.causes[0].confidence})"
        out += [str(found) for found in self.causes if found.cause == self.cause]
        if not self.causes:
            out.append("  No known cause matches. That does not clear the environment.")
        for other in self.causes:
            if other.cause not in (self.cause, "unknown"):
                out += ["", f"Also {other.confidence}: {other.cause}", str(other)]
        if self.stated:
            out += ["", "Stated in the report"]
        for name, fact in self.stated.items():
            where = f"line {fact.line}: {_cut(fact.text, 56)}"
            out.append(f"  {_LABELS.get(name, name):<18} {fact.value:<13} {where}")
        if self.implied:
            out += ["", "Implied by the catalogue"]
        out += [f"  {_LABELS.get(n, n.replace('_', ' ')):<19}{v}" for n, v in self.implied.items()]
        if self.questions:
            out += ["", "Ask the reporter", *(_wrap(f"- {q}", "    ") for q in self.questions)]
        return "\n".join(out)


def result_of(diagnosis: Diagnosis, matrix_file: Path | None = None) -> DiagnoseResult:
    return DiagnoseResult(
        environment={name: diagnosis.facts.value(name) or None for name in ENVIRONMENT},
        cause=diagnosis.cause,
        stated=_stated(diagnosis),
        implied=implied_facts(diagnosis.evidence.setup),
        causes=[
            RankedCause(
                cause=hypothesis.cause,
                confidence=hypothesis.confidence,
                summary=hypothesis.summary,
                evidence=[Quote(line.number, _printable(line)) for line in hypothesis.evidence],
                remedy=hypothesis.remedy,
                install=hypothesis.install or None,
                source=hypothesis.source or None,
                case=hypothesis.case or None,
            )
            for hypothesis in diagnosis.hypotheses
        ],
        questions=questions_for(diagnosis),
        matrix_file=matrix_file,
    )


def _stated(diagnosis: Diagnosis) -> dict[str, StatedFact]:
    stated = {
        name: StatedFact(fact.value, fact.line.number, _printable(fact.line))
        for name in (*_LABELS, *known_packages())
        if (fact := diagnosis.facts.get(name))
    }
    # A number that a tool has attributed is not shown again as one of unknown owner.
    for name in ("system_cuda", "system_cudnn"):
        if name in stated and sum(f.value == stated[name].value for f in stated.values()) > 1:
            del stated[name]
    return stated


def _wrap(text: str, indent: str = "  ") -> str:
    return textwrap.fill(f"  {text}", 100, subsequent_indent=indent, break_on_hyphens=False)


def _printable(line: Line) -> str:
    return _cut("".join(char for char in line.text if char.isprintable()), 300)


def _cut(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 3]}..."
