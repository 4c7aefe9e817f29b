"""How a run treats `torch.compile`, and what the tracer tells of the code that it compiles."""

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from torch_matrix.search.trace.messages import Place, TensorOutline


@dataclass(frozen=True)
class Compiling:
    """As `agent/tracing/compiled.py` describes it."""

    is_eager: bool = False
    surveys: bool = False
    captures: tuple[str, ...] = ()
    first_step: int = 1
    backend: str = ""
    kept_eager: tuple[str, ...] = ()
    same_draws: bool = False
    measures: bool = False


class Part(BaseModel, frozen=True):
    """A compiled function, or a class of modules that run in compiled code."""

    #: With the Python module that defines it.
    name: str
    #: How many modules the first of the class consists of; 0 for a function.
    size: int
    #: Its first call.
    place: Place


class CapturedInput(TensorOutline):
    name: str
    #: The least and the largest of whole numbers; empty for others.
    span: list[int]


class CapturedCall(BaseModel):
    """One call of a part, as source."""

    name: str
    imports: list[str]
    #: The script's own classes, functions and constants that it needs.
    definitions: list[str]
    #: The source of the function or the module, of its arguments, and of `torch.compile`'s.
    made: str
    arguments: str
    options: str
    is_module: bool
    inputs: list[CapturedInput]
    #: By name, the inputs and the module's state; None if they are too many.
    values: dict[str, Any] | None
    grad: bool
    autocast: list[str]
