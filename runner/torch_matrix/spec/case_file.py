"""case.yaml."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from torch_matrix.spec import fields as f
from torch_matrix.spec.arguments import as_words
from torch_matrix.spec.fields import Many, Section

MOST_STEPS = 1_000_000_000


def _least(value: Any) -> Any:
    return f">={value}" if isinstance(value, str) and value[:1].isdigit() else value


def _distinct(values: list[Any]) -> list[Any]:
    if not values:
        raise ValueError("a parameter needs at least one value")
    return list({repr(value): value for value in values}.values())


def _inside(pattern: str) -> str:
    if not pattern or pattern.startswith("/") or ".." in pattern.split("/"):
        raise ValueError(
            f"{pattern!r} is not under the folder that the script starts in\n"
            "Write it like out/*.png."
        )
    return pattern


def _number_pattern(pattern: str) -> str:
    """Check a regular expression that finds a number in the output."""
    try:
        groups = re.compile(pattern).groups
    except re.error as error:
        raise ValueError(f"{pattern!r:.80} is not a regular expression: {error}") from None
    if not pattern or groups > 1:
        raise ValueError(
            f"{pattern!r:.80} must have one group, around the number\n"
            r"Write it like 'Acc@1 (\S+)', and other groups as (?:...)."
        )
    return pattern


NumberPattern = Annotated[f.Text, AfterValidator(_number_pattern)]


class Needs(Section):
    gpus: int = Field(default=0, ge=0)
    #: A plain version is the least one.
    torch: Annotated[f.VersionRange, BeforeValidator(_least)] = ""
    packages: Many[f.Name] = []


class Condition(Section):
    """Holds where every key that is given has a value that matches."""

    torch: Many[f.VersionRange] = []
    cuda: Many[f.VersionRange] = []
    cudnn: Many[f.VersionRange] = []
    python: Many[f.VersionRange] = []
    arch: Many[f.VersionRange] = []
    device: Many[Literal["cpu", "cuda"]] = []
    gpu: Many[f.GpuLabel] = []
    backend: Many[f.BackendName] = []
    params: dict[str, Many[Any]] = {}


class ExpectedFailure(Section):
    #: Part of the error's message. "" stands for any.
    signature: f.Text = ""
    #: Globs of the tests that fail. None stands for any.
    test: Many[f.Text] = []
    status: Literal["fail", "wrong", "crash", "timeout", "flaky"] | None = None
    when: Condition = Field(default_factory=Condition)
    reason: f.Text = ""


class CaseFile(Section):
    script: f.Text = ""
    #: A whole command, in place of `script`.
    run: Annotated[list[f.Text], BeforeValidator(as_words)] = []
    args: Annotated[list[f.Text], BeforeValidator(as_words)] = []
    description: f.Text = ""
    source: Many[f.Text] = []
    params: dict[f.Text, Annotated[Many[Any], AfterValidator(_distinct)]] = {}
    timeout: f.Seconds | None = None
    repeat: int = Field(default=1, ge=1, le=1000)
    #: End its training after so many steps of its optimizer.
    steps: int | None = Field(default=None, ge=1, le=MOST_STEPS)
    #: In the CPU column, send its CUDA calls to the CPU.
    cuda_on_cpu: bool = False
    exclusive: bool = False
    #: Whether a loss that is NaN or infinite makes the cell `wrong`.
    check_loss: bool = True
    #: Numbers to keep beside the printed losses: for each name, the pattern that finds it.
    values: dict[f.Text, NumberPattern] = Field(default={}, max_length=50)
    #: Globs, from where the script starts, of files to keep with the cell's result.
    artifacts: Many[Annotated[f.Text, AfterValidator(_inside)]] = []
    needs: Needs = Field(default_factory=Needs)
    max_gpus: int = Field(default=1, ge=1)
    expect: Many[ExpectedFailure] = []

    @property
    def fills_parameters(self) -> bool:
        """Whether `{name}` stands for a parameter. A command without any is left as typed."""
        return bool(self.params) or not self.run


class InlineCase(CaseFile):
    """A case that is written in the matrix file."""

    name: f.Name = ""


#: An item of `cases`: a path or glob, or a case itself.
CaseEntry = Annotated[str | InlineCase, f.mapping_or(InlineCase, f.Text)]
