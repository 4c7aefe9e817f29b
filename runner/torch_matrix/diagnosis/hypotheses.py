"""Defines the causes, their levels and remedies, and a hypothesis with its evidence."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Literal

from torch_matrix.diagnosis.text import Line
from torch_matrix.model.build import Build

Cause = Literal[
    "arch_unsupported", "driver_too_old", "cpu_only_build", "library_mismatch", "out_of_memory",
    "shm_too_small", "no_gpu_access", "package_mismatch", "missing_tool", "known_bug",
    "not_environment", "unknown",
]  # fmt: skip
#: Releases by package, with torch among them, spelled as on a package axis.
Versions = dict[str, str]
#: A text, or steps of which some hold only `if` or `unless` a fact or a platform is stated.
Advice = str | Sequence[str | Mapping[str, str]]
_OF_THE_BUILD = ("arch_unsupported", "driver_too_old", "cpu_only_build")
PROGRAM_ERRORS = re.compile(
    r"\b(?:value|key|index|type|name|filenotfound|zerodivision|unboundlocal|assertion|syntax"
    r"|unicodedecode|permission|notadirectory|isadirectory)error"
)


class Support(IntEnum):
    """Ranks how well a report supports a cause."""

    NONE = 0  # the message settles nothing
    POSSIBLE = 1  # listed, and never the verdict
    PLAUSIBLE = 2  # the verdict only for want of a better one
    LIKELY = 3  # the usual cause of what is reported
    STRONG = 4  # the error, or the facts, point at this cause
    CERTAIN = 5  # as STRONG, and it accounts for other errors beside it


@dataclass(frozen=True)
class Experiment:
    """Says how to show a fault, and what should make it go away."""

    #: Python that fails where the fault is.
    script: str = ""
    #: Releases that have the fault. They stand in for those that the report does not state.
    fault: Versions = field(default_factory=dict)
    #: Changes of release, each of which should cure it; the smallest first.
    cures: Sequence[Versions] = ()
    #: Keys of matrix.yaml that should cure it in a container.
    container: Mapping[str, Any] = field(default_factory=dict)
    #: Keys of matrix.yaml that give matrix's own image the fault.
    broken: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Hypothesis:
    """Proposes a cause, with the lines that support it and how well they do."""

    cause: Cause
    level: Support
    summary: str
    evidence: tuple[Line, ...] = ()
    remedy: str = ""
    source: str = ""
    #: The shipped case that tests it.
    case: str = ""
    #: The command that installs the nearest build without this fault.
    install: str = ""
    experiment: Experiment = field(default_factory=Experiment)
    #: Changes of release that should cure it, besides those that the experiment can try.
    releases: Sequence[Versions] = ()
    #: The build to install, where a rule knows it.
    build: Build | None = None
    #: The first release of torch with this fault, and the first without it.
    affected_torch: Sequence[str | None] = ()
    #: What is at fault, besides the packages whose releases cure it: `python`, `cuda`.
    blames: Sequence[str] = ()

    @property
    def cures(self) -> list[Versions]:
        return [*self.experiment.cures, *self.releases]

    @property
    def blamed(self) -> frozenset[str]:
        """Return the packages and settings at fault; none where the cause does not tell."""
        names = {*self.blames, *self.experiment.fault, *(n for cure in self.cures for n in cure)}
        if self.affected_torch:
            names.add("torch")
        if self.cause in _OF_THE_BUILD and not self.remedy:
            names |= {"torch", "cuda"}
        if self.cause == "shm_too_small":
            names |= {"backend", "shm_size"}
        return frozenset(names)

    @property
    def confidence(self) -> str:
        """Return the level in the three words that the output uses."""
        if self.level >= Support.STRONG:
            return "strong"
        return "likely" if self.level > Support.POSSIBLE else "possible"
