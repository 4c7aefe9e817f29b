"""The answer of `matrix upgrade`, as data and as text."""

import json
from dataclasses import asdict, dataclass, field

from torch_matrix.agent.series import Point
from torch_matrix.search.trace.result import LossComparison
from torch_matrix.util.text import counted, one_line

_MOST_SHOWN = 10


@dataclass(frozen=True)
class Stack:
    """One side of an upgrade."""

    torch: str
    cuda: str
    python: str
    #: `cpu`, or the GPU that it ran on; "" if it did not run.
    device: str = ""

    def __str__(self) -> str:
        cuda = "CPU" if self.cuda == "cpu" else self.cuda and f"CUDA {self.cuda}"
        return f"{self.torch} ({', '.join(filter(None, [cuda, f'Python {self.python}']))})"


@dataclass(frozen=True)
class Remark:
    """Something about a line. `file` is relative to the folder in which the command starts."""

    file: str
    line: int
    message: str

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.file else "the command"


@dataclass(frozen=True)
class Break(Remark):
    #: `error` or `changed_result`.
    kind: str
    #: The release of torch that made the change, or another package's name and release.
    since: str
    #: The error's own words.
    error: str
    #: `patched`, `suggested` (an edit that is unsafe, or not confirmed), `release` or `none`.
    fix: str
    #: The line as it is once edited, or the requirement to install.
    change: str
    #: What was done about it, or is left to do, in words.
    remedy: str


@dataclass(frozen=True)
class Unreached:
    """The statements of one file that did not run."""

    file: str
    statements: int
    #: The first and the last line of each stretch.
    lines: list[tuple[int, int]]


@dataclass
class UpgradeResult:
    """What `matrix upgrade` found."""

    #: The release of torch that it moves to.
    target: str
    old: Stack
    new: Stack
    case: str = ""
    #: Why that is the target.
    reason: str = ""
    #: The packages that differ besides torch, each with its old and its new version.
    moved: dict[str, tuple[str, str]] = field(default_factory=dict)
    breaks: list[Break] = field(default_factory=list)
    #: The deprecations on the new side.
    warnings: list[Remark] = field(default_factory=list)
    #: With nothing but the patch, if there is one, and the pins, a run gave the old side's results.
    confirmed: bool = False
    #: The last run got as far as the old side's. If not, there may be more breaks.
    is_complete: bool = False
    verdict: str = ""
    comparison: LossComparison | None = None
    statements_run: int = 0
    not_reached: list[Unreached] = field(default_factory=list)
    #: Removed names in the lines that were not reached. No run has confirmed them.
    unconfirmed: list[Remark] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    losses: dict[str, list[Point]] = field(default_factory=dict)
    runs: int = 0
    #: The paths of its files.
    patch: str | None = None
    pins: str | None = None
    page: str | None = None
    finished: str = ""

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2, allow_nan=False)

    @property
    def heading(self) -> str:
        reason = f", {self.reason}" if self.reason else ""
        return f"From torch {self.old} to {self.new}{reason}."

    @property
    def coverage(self) -> str:
        missed = sum(file.statements for file in self.not_reached)
        if not missed:
            return ""
        most = sorted(self.not_reached, key=lambda file: -file.statements)
        files = ", ".join(file.file for file in most[:3]) + (", ..." if most[3:] else "")
        total = counted(missed + self.statements_run, "statement")
        return f"Not reached, and so not cleared: {missed:,} of {total}, in {files}"

    def __str__(self) -> str:
        if not self.runs:
            return self.verdict
        lines = [self.heading]
        moves = [f"{name} {old} -> {new or 'none'}" for name, (old, new) in self.moved.items()]
        if moves:
            more = f", and {len(moves) - _MOST_SHOWN} more" if moves[_MOST_SHOWN:] else ""
            lines.append(f"Packages that move: {', '.join(moves[:_MOST_SHOWN])}{more}.")
        if count := len(self.breaks):
            lines.append("1 thing breaks:" if count == 1 else f"{count} things break:")
        width = max((len(one.place) for one in self.breaks), default=0)
        for one in self.breaks:
            since = f" (since {one.since})" if one.since else ""
            lines += [f"  {one.place:<{width}}  {one.message}{since}"]
            lines += [f"  {'':<{width}}    {one.remedy}"]
        lines.append(self.verdict)
        if self.warnings:
            lines += [f"{counted(len(self.warnings), 'deprecation')}:", *_listed(self.warnings)]
        lines += filter(None, [self.coverage])
        if self.unconfirmed:
            lines += ["Removed names in those, not confirmed by a run:", *_listed(self.unconfirmed)]
        lines += self.notes
        files = {"Pins": self.pins, "Page": self.page}
        return "\n".join([*lines, *(f"{name}: {path}" for name, path in files.items() if path)])


def _listed(remarks: list[Remark]) -> list[str]:
    lines = [f"  {one.place}  {one_line(one.message, 140)}" for one in remarks[:_MOST_SHOWN]]
    return lines + [f"  and {len(remarks) - _MOST_SHOWN} more"] * bool(remarks[_MOST_SHOWN:])
