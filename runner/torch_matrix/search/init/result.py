"""The answer of `matrix init`, as data and as text."""

import json
from dataclasses import asdict, dataclass, field
from typing import Literal

from torch_matrix.util.text import plain

#: `written` is for no command: the files were read, and nothing was run.
Outcome = Literal["works", "needs_data", "not_found", "written"]


@dataclass(frozen=True)
class MissingModule:
    """A module that the code imports, and that the environment lacks."""

    module: str
    #: The line that imports it, as `train.py:4`; "" if that is not known.
    location: str
    reason: str


@dataclass(frozen=True)
class InitResult:
    """What `init` found and wrote."""

    outcome: Outcome
    #: The files that were written.
    files: list[str]
    #: The answer, in a sentence or two.
    verdict: str = ""
    torch: str = ""
    python: str = ""
    backend: str = ""
    #: `cpu`, or the GPU that the command ran on.
    gpu: str = ""
    #: Every package, as pip takes it.
    pins: list[str] = field(default_factory=list)
    #: How many steps its optimizer took.
    steps: int = 0
    cuda_on_cpu: bool = False
    #: What the search changed on its way to this environment, and why.
    repairs: list[str] = field(default_factory=list)
    #: The error that ended the command, the user's line on the way to it, and its log.
    error: str = ""
    location: str = ""
    log: str = ""
    #: The data or the weights that it stopped for, if the error names them.
    missing_path: str = ""
    missing_modules: list[MissingModule] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    tries: int = 0
    seconds: float = 0.0

    @property
    def exit_status(self) -> int:
        return int(self.outcome == "not_found")

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2)

    def __str__(self) -> str:
        ending = [
            self.error,
            self.location and f"At {self.location}",
            self.log and f"Log: {self.log}",
        ]
        missing = [
            f"{one.module}{one.location and f' ({one.location})'}: {one.reason}."
            for one in self.missing_modules
        ]
        parts = [
            _block(self.verdict, ending if self.error else []),
            _block("Cannot be had:", missing) if missing else "",
            _block("Repairs:", self.repairs) if self.repairs else "",
            "\n".join([*self.notes, *(f"Wrote {name}" for name in self.files)]),
        ]
        return plain("\n\n".join(filter(None, parts)))


def _block(heading: str, items: list[str]) -> str:
    return "\n".join([heading, *(f"  {line}" for item in items for line in item.splitlines())])
