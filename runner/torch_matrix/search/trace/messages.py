"""What the tracer in `agent/tracing` tells the runner."""

from pathlib import PurePath
from typing import Any, Literal

from pydantic import BaseModel

Phase = Literal["forward", "backward", "optimizer"]


class TensorOutline(BaseModel):
    """All that describes a tensor but its values."""

    dtype: str
    shape: list[int]
    stride: list[int]
    device: str
    grad: bool


class Packed(TensorOutline):
    """A tensor of a call, which only the tracer unpacks."""

    #: `x0` for an input, `g0` for the gradient of a result, `m.weight` for a module's state.
    name: str
    data: str
    #: The data is only a part of its values.
    sampled: bool = False


class RecordedCall(BaseModel):
    """A call as source and raw bytes, which any release of torch can run."""

    #: The source that makes `m`; "" where no module is called.
    module: str
    body: list[str]
    tensors: list[Packed]
    grad: bool
    #: The device and the dtype that autocast is on for; empty if it is off.
    autocast: list[str]
    #: The global switches that the script has changed, each with the source of its value.
    switches: dict[str, str]
    #: Keyword arguments that would flip a flag which the call leaves at its default.
    options: list[str]
    #: The other calls that `body` makes, where one call does not go wrong without them.
    neighbours: list[str] = []

    @property
    def has_gradients(self) -> bool:
        return any(tensor.name.startswith("g") for tensor in self.tensors)

    def add_gradient(self, gradient: Packed) -> None:
        """Keep the first gradient that reaches each result."""
        if all(tensor.name != gradient.name for tensor in self.tensors):
            self.tensors.append(gradient)


class Place(BaseModel):
    """Where a call is: in the code, in the model and in the run. `TracedCall` has the details."""

    name: str
    file: str
    line: int
    phase: Phase
    step: int
    module: str
    library: str
    process: str
    inputs: list[TensorOutline]
    #: Stands for the calls of one function from one line; "" if it was read from a traceback.
    site: str
    #: Which of the site's calls it is, from 1.
    number: int = 0
    #: As in `RecordedCall`.
    autocast: list[str] = []
    #: The classes of the running modules that are not torch's own, the outermost first.
    owners: list[str] = []
    #: For one of torch's modules in an upgrade: the file and line that constructed it.
    made_at: tuple[str, int] | None = None

    @property
    def is_in_half_precision(self) -> bool:
        return bool(self.autocast) or any("float16" in tensor.dtype for tensor in self.inputs)

    @property
    def is_bookkeeping(self) -> bool:
        return self.name == "zero_grad"

    def __str__(self) -> str:
        return f"{self.name} at {PurePath(self.file).name}:{self.line}"

    def is_same_call(self, other: "Place") -> bool:
        return (self.site, self.number, self.process) == (other.site, other.number, other.process)


class Neighbour(BaseModel):
    """One of the calls around another. Each tensor has a number, by which the calls are linked."""

    order: int
    place: Place
    call: RecordedCall
    is_in_place: bool
    #: By the name of each input, and by the source of each result.
    reads: dict[str, int]
    writes: dict[str, int] = {}
    #: The inputs that no differentiable call made.
    leaves: list[str]


class NanOrigin(BaseModel):
    """As `agent/tracing/faults.NanSource` describes it."""

    place: Place
    how: str
    turned: Place | None


class TracerMessage(BaseModel):
    """One message. It has the fields of one of these groups."""

    process: str = ""
    step: int = 0
    #: Each result's name, step and number. With `seconds`, the step has ended.
    points: list[tuple[str, int, float]] = []
    seconds: float | None = None
    #: What is not finite in the step, such as `the loss`.
    bad: str = ""
    topic: str = ""
    text: str = ""
    #: A call that is recorded, that the runner is to compute, or that raised; each with `place`.
    call: RecordedCall | None = None
    swap: RecordedCall | None = None
    raised: str = ""
    place: Place | None = None
    #: The call that was asked for, or None if it has no source; later, the gradients that it gets.
    captured: RecordedCall | None = None
    gradient: Packed | None = None
    neighbours: list[Neighbour] = []
    #: The call that is running; None once it has returned.
    entered: Place | None = None
    #: Where the NaN comes from that `reaches` a result in the step.
    origin: NanOrigin | None = None
    reaches: str = ""
    #: Names a weight, a batch or a draw: one that is `given`, or else one that is asked for.
    key: str = ""
    given: dict[str, Any] | None = None
    #: For each site: its place, its calls, the seconds of the first and those of the others.
    times: list[tuple[Place, int, float, float]] = []

    def has(self, field: str) -> bool:
        """Return whether a field was sent, if only as None."""
        return field in self.model_fields_set
