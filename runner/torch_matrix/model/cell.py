"""A cell: the unit that is run, stored and shown."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from torch_matrix.model.case import Case
from torch_matrix.model.device import Column
from torch_matrix.model.environment import Environment
from torch_matrix.util.redact import Redactor


@dataclass(frozen=True)
class Tracing:
    """How one run of a cell is watched."""

    #: What the tracer in its processes is to do, in JSON.
    job: str
    #: Answers each message of the tracer. None ends the run.
    reply_to: Callable[[str], str | None]
    timeout: float
    variables: dict[str, str]


@dataclass(frozen=True, eq=False, slots=True)
class Cell:
    """One case, with one combination of parameters, in one environment, on one kind of device."""

    env: Environment
    column: Column
    case: Case
    params: dict[str, Any]
    #: The ids of the tests that this run of it leaves out.
    skip_tests: tuple[str, ...] = ()
    #: This run of it is one of those that measure its time.
    is_timed: bool = False
    tracing: Tracing | None = None

    @property
    def label(self) -> str:
        return self.case.label(self.params)

    @property
    def cuda_on_cpu(self) -> bool:
        """Whether its CUDA calls go to the CPU. A GPU's column is never affected."""
        return self.case.file.cuda_on_cpu and not self.column.is_gpu

    @property
    def redactor(self) -> Redactor:
        """Hides the secrets of its case and its environment. All that it outputs goes through."""
        return _redactor(self.env, self.case)


@lru_cache(maxsize=256)
def _redactor(env: Environment, case: Case) -> Redactor:
    return Redactor(env.set_variables, case.secrets)
