"""Runs the trials of a search through its workspace."""

from collections.abc import Sequence

from torch_matrix.analysis.cell_runs import CellRuns
from torch_matrix.analysis.differences import Side
from torch_matrix.backends.process import merged
from torch_matrix.model.environment import Environment
from torch_matrix.search.subjects import Subject
from torch_matrix.trials.options import Options
from torch_matrix.workspace import Workspace


class Trials:
    """Runs cells one at a time, and never reuses a result. They are stored under `folder`."""

    def __init__(self, workspace: Workspace, folder: str, never_fork: bool = False) -> None:
        self.workspace, self._folder, self._never_fork = workspace, folder, never_fork
        #: How many cells it has run.
        self.count = 0

    def run(
        self, env: Environment, subjects: Sequence[Subject], times: int = 1, fresh: bool = True
    ) -> dict[Subject, CellRuns]:
        """Run each subject so many times. With `fresh`, each run is a new process."""
        # Each repeat is a cell of its own, so that its signature and its values are kept.
        cells = {subject: [subject.cell(env) for _ in range(times)] for subject in subjects}
        options = Options(jobs=1, repeat=1, rerun=True, fresh=self._never_fork, fresh_cells=fresh)
        every = [cell for repeats in cells.values() for cell in repeats]
        tally = self.workspace.run_cells(every, options, self._folder)
        self.count += tally.ran
        runs = {}
        for subject, repeats in cells.items():
            results = tuple(tally.results[cell] for cell in repeats)
            # The repeats of a cell share one log file, which the next run overwrites.
            runs[subject] = CellRuns(results, (results[-1].read_log(),))
        return runs

    def side(self, env: Environment, runs: CellRuns) -> Side:
        """Return an environment as it really was in these runs."""
        stack = self.workspace.store(self._folder).stack(runs.results[0].stack)
        variables = merged(stack.get("variables", {}) | self._inherited(env), env.variables)
        return Side(env, stack, variables)

    def _inherited(self, env: Environment) -> dict[str, str]:
        """Ask the backend for all variables, since a stack records only those that affect torch."""
        for host in self.workspace.hosts:
            if host.can_reach(env.backend) and host.has_built(env):
                return host.backends[env.backend].inherited(env)
        return {}
