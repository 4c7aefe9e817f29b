"""Gives the cells of an environment in which the project does not build their outcome."""

import threading
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import partial

from torch_matrix.analysis.error_text import signature
from torch_matrix.install.backend import InstallingBackend
from torch_matrix.model.cell import Cell
from torch_matrix.trials.attempt import Attempt, Outcome, outcome_of
from torch_matrix.trials.options import Progress
from torch_matrix.util.cancel import Cancel


@dataclass
class CompileFailures:
    """One failed build answers for each cell once. A cell's repeat is a new build."""

    _answered: set[Hashable] = field(default_factory=set)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def outcome(
        self, cell: Cell, backend: InstallingBackend, progress: Progress, cancel: Cancel
    ) -> Outcome | None:
        """Return `fail` with the compiler's error, or None if the project is installed."""
        env = cell.env
        if env not in backend.installed or backend.installed[env].failure is None:
            return None
        with self._lock:
            place = env, cell.column, cell.label
            if (backend.installed[env].failure, place) in self._answered:
                backend.build(env, partial(progress.building, env.name), cancel)
                progress.built(env.name, backend.installed[env].seconds, "")
            found = backend.installed[env]
            if found.failure is None:
                return None
            self._answered.add((found.failure, place))
        message = found.failure.message
        log = found.failure.log
        return outcome_of([Attempt("fail", message, signature(message), found.seconds, log)])
