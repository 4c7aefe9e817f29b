"""A case: what is run in each environment."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch_matrix.model.result import case_label
from torch_matrix.util.files import digest

if TYPE_CHECKING:  # The packages that read these from disk also define them.
    from torch_matrix.project.project import Project
    from torch_matrix.spec.case_file import CaseFile
    from torch_matrix.spec.outline import Outline


@dataclass(frozen=True, eq=False)
class Case:
    """A command, a script or a file of tests, with its settings. Paths are absolute."""

    name: str
    file: CaseFile
    #: Its folder; without a case.yaml, its script or the matrix file that holds it.
    path: Path
    #: What is run. With parameters, `{name}` stands for a value.
    command: tuple[str, ...]
    #: The script, if the command is `python SCRIPT ...`, and what its syntax says of its tests.
    script: Path | None
    outline: Outline
    #: The packages that run it, which matrix adds to the environments that it builds.
    tools: tuple[str, ...]
    #: Where it starts.
    folder: Path
    #: The folders that it sees; the one that holds it comes last.
    projects: tuple[Project, ...]
    #: What is put on PYTHONPATH for it.
    python_path: tuple[Path, ...]
    #: Changes with the script and with the meaning of case.yaml.
    digest: str
    timeout: float
    uses_helper: bool
    #: For each parameter, what to show in place of a value that holds a secret.
    hidden: dict[str, dict[str, str]] = field(repr=False)
    #: The values to hide in whatever is stored or shown of it.
    secrets: frozenset[str] = field(repr=False)

    @property
    def size(self) -> int:
        return math.prod(map(len, self.file.params.values()))

    @property
    def most_gpus(self) -> int:
        """How many GPUs a cell of it gets, where there are so many."""
        return max(self.file.needs.gpus, self.file.max_gpus)

    def with_options(self, steps: int | None = None, cuda_on_cpu: bool = False) -> Case:
        """Return the case under `--steps` and `--cuda-on-cpu`, which outrank its own keys."""
        changes = {"steps": steps, "cuda_on_cpu": cuda_on_cpu}
        changes = {key: v for key, v in changes.items() if v and v != getattr(self.file, key)}
        if not changes:
            return self
        file = self.file.model_copy(update=changes)
        return replace(self, file=file, digest=digest(self.digest, changes))

    def combinations(self) -> list[dict[str, Any]]:
        params = self.file.params
        return [dict(zip(params, row, strict=True)) for row in itertools.product(*params.values())]

    def public(self, params: dict[str, Any]) -> dict[str, Any]:
        """Return the parameters as they may be stored and shown."""
        if not self.hidden:
            return params
        return {n: self.hidden.get(n, {}).get(repr(value), value) for n, value in params.items()}

    def label(self, params: dict[str, Any]) -> str:
        return case_label(self.name, self.public(params))
