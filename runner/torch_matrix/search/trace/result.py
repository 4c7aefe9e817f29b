"""The answer of a trace, as data and as text."""

import json
from dataclasses import asdict, dataclass, field
from typing import Any

from torch_matrix.agent.series import Point
from torch_matrix.util.text import one_line, plain


@dataclass(frozen=True)
class TracedCall:
    """A call into torch, and where the script makes it."""

    name: str
    #: The user's file, from the folder in which the case starts, and the line and its text.
    file: str
    line: int
    #: `forward`, `backward` or `optimizer`.
    phase: str
    code: str
    step: int
    #: The running module's path in the model; "" outside any.
    module: str
    #: The file and line within a library that made the call; "" if the user's own did.
    library: str
    #: Such as `rank 1`; "" for the only or the main process.
    process: str
    #: Each has `shape`, `dtype`, `stride`, `device` and `grad`.
    inputs: list[dict[str, Any]]

    @property
    def heading(self) -> str:
        where = f", {self.process}" if self.process else ""
        about = f"({self.name}, {self.phase}, first in step {self.step:,}{where})"
        return "  ".join(filter(None, [f"{self.file}:{self.line}", self.code, about]))

    @property
    def details(self) -> list[str]:
        within = [f"module {self.module}" if self.module else "", self.library]
        lines = [f"In {', at '.join(filter(None, within))}."] if any(within) else []
        shown = [
            f"{t['dtype'].removeprefix('torch.')} {t['shape']} strides {t['stride']}"
            + (" on the GPU" if t["device"] == "cuda" else "")
            for t in self.inputs[:4]
        ]
        more = "; ..." if self.inputs[4:] else ""
        return lines + ([f"Inputs: {'; '.join(shown)}{more}"] if shown else [])


@dataclass(frozen=True)
class Cost:
    """The seconds that something takes without a workaround and with it."""

    seconds_without: float
    seconds_with: float
    #: The ratio's confidence interval includes 1.
    is_noise: bool

    def __str__(self) -> str:
        without, with_it = (
            f"{s * 1000:,.2f} ms" for s in (self.seconds_without, self.seconds_with)
        )
        noise = ", which is within noise" if self.is_noise else ""
        return f"{with_it} with it and {without} without{noise}"


@dataclass(frozen=True)
class Workaround:
    """A change with which the script was seen to work, or to get past its error."""

    description: str
    #: `call` or `line` at `where`; `module` for the class `where`; `script` if `lines` go on top.
    scope: str
    where: str
    #: The lines that go before the call and after it. With no `after`, they replace the call.
    lines: list[str]
    after: list[str]
    #: None where a step, or the call, does not get through both with it and without.
    step_cost: Cost | None
    call_cost: Cost | None
    #: The error at another line that the script meets once it has got past this one, or "".
    next_error: str = ""

    @property
    def sentence(self) -> str:
        if self.scope == "script":
            return f"{self.description}. Add after `import torch`:"
        if self.scope == "module":
            return f"{self.description}:"
        if self.scope == "line":
            return f"{self.description}. In place of {self.where}:"
        if self.after:
            return f"{self.description} around the call at {self.where}:"
        names = ", where x0, x1, ... are its tensors" if "x0" in self.lines[-1] else ""
        return f"{self.description} at {self.where}{names}:"

    @property
    def code(self) -> list[str]:
        return [*self.lines, "...", *self.after] if self.after else self.lines

    @property
    def effect(self) -> str:
        if self.next_error:
            return f"The script then gets further, to {self.next_error}"
        return f"The script works with it. {self.cost}"

    @property
    def cost(self) -> str:
        costs = [
            ("The call alone", self.call_cost),
            ("In one watched run of each, a step", self.step_cost),
        ]
        sentences = [f"{what} takes {cost}." for what, cost in costs if cost]
        return " ".join(sentences) or "Its cost was not measured."


@dataclass(frozen=True)
class TimedCall:
    """The calls of one line that take another time in the second environment."""

    call: TracedCall
    calls: int
    #: The median of their total in a run, on each side.
    seconds: list[float]
    #: The second over the first, and its confidence interval.
    ratio: float
    interval: list[float]


@dataclass(frozen=True)
class LossComparison:
    """How far two sides' losses are apart, given the same first weights, batches and draws."""

    steps: int
    #: The largest gap, as a fraction of the loss.
    gap: float
    #: The same for the first side against itself, with its weights moved by rounding. None if no
    #: such control was needed, or there is no optimizer whose weights could be moved.
    control_gap: float | None
    #: The first step whose gap is more than rounding explains; None if none is.
    parts_at: int | None
    #: The fewest of `weights`, `order`, `draws` and `batches` whose sharing closes the gap.
    reasons: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class CompilerFault:
    """Where `torch.compile` makes a script go wrong."""

    #: `Dynamo`, `AOTAutograd` or `Inductor`; "" if that could not be told.
    stage: str
    #: What PyTorch's own bisector blames within the stage, or "".
    compiler_pass: str
    #: The classes of modules, and the compiled functions, that must stay eager.
    keep_eager: list[str]


@dataclass
class TraceResult:
    """What `matrix trace` found."""

    case: str
    gpu: str
    environments: list[str]
    #: With a call: `differs`, `fault` or `time`. Else `nothing`, `unexplained` or `disturbed`.
    verdict: str = "nothing"
    call: TracedCall | None = None
    #: What is wrong with the call, or what was found instead of one.
    sentences: list[str] = field(default_factory=list)
    #: What came of putting the other side's results in: `cures`, `postpones`, `matches`, `changes`.
    substitution: str | None = None
    #: The script's inputs or its use of torch explain the fault, so no issue is written.
    is_scripts_own: bool = False
    reproducer: str | None = None
    reproducer_lines: int = 0
    holds_user_values: bool = False
    #: Where a size decides: `tensor`, `dimension`, and the sizes that `passes` and `fails`.
    boundary: dict[str, Any] | None = None
    workaround: Workaround | None = None
    #: How many steps the answer covers, and whether the script was followed to its own end.
    steps: int = 0
    is_whole_run: bool = True
    same_inputs: LossComparison | None = None
    #: Set if compiling causes the fault or the difference.
    compiled: CompilerFault | None = None
    times: list[TimedCall] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    #: By environment, the losses from which its backward passes began.
    losses: dict[str, list[Point]] = field(default_factory=dict)
    #: The paths of the Markdown issue and of the page.
    issue: str | None = None
    page: str | None = None
    #: UTC, ISO 8601.
    finished: str = ""

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2)

    def __str__(self) -> str:
        lines = list(self.sentences)
        if self.call:
            lines = [self.call.heading, *(f"  {line}" for line in [*self.call.details, *lines])]
        if self.reproducer:
            values = "; it holds values from your data" if self.holds_user_values else ""
            lines.append(f"Reproducer: {self.reproducer} ({self.reproducer_lines} lines{values})")
        if self.issue:
            lines.append(f"Issue: {self.issue}")
        if self.workaround:
            lines.append(f"Workaround: {self.workaround.sentence}")
            lines += [f"    {line}" for line in self.workaround.code]
            lines.append(f"  {self.workaround.effect}")
        lines += [one_line(note, 1000) for note in self.notes]
        if self.page:
            lines.append(f"Page: {self.page}")
        return "\n".join(map(plain, lines))
