"""Runs the cells of a search. Every search runs them here."""

from collections.abc import Sequence
from dataclasses import replace

from torch_matrix.analysis.differences import Side
from torch_matrix.backends.process import merged
from torch_matrix.executors.hosts import Host
from torch_matrix.model.cell import Cell
from torch_matrix.model.environment import Environment
from torch_matrix.model.result import Result
from torch_matrix.runs.steps import stored_result
from torch_matrix.runs.updates import update_environments
from torch_matrix.search.sampler import Sampler
from torch_matrix.trials.options import Options
from torch_matrix.workspace import Workspace

CellSampler = Sampler[Cell, Result]
_ONCE = Options(jobs=1, repeat=1, reuses_nothing=True)


class Trials:
    """Runs cells, stores them under `folder` within the results, and counts them."""

    def __init__(
        self,
        workspace: Workspace,
        folder: str,
        options: Options = _ONCE,
        hosts: Sequence[Host] = (),
    ) -> None:
        """`options` are those of a cell's first run. Without `hosts`, any of the workspace's do."""
        self.workspace, self._folder, self.options = workspace, folder, options
        self._hosts = hosts
        #: A first run may be taken from the table of `matrix run`, which is never changed.
        self.reuses_table = False
        #: How many first runs were made and reused, and how many further runs were made.
        self.ran = self.reused = self.repeats = 0

    def sampler(self) -> CellSampler:
        """Return a sampler with a budget of its own."""
        return Sampler(self.again, self.first)

    def first(self, cells: Sequence[Cell]) -> list[Result]:
        """Run cells as `matrix run` does. A forked cell also tells which libraries it loaded."""
        known = {cell: result for cell in cells if (result := self._in_table(cell))}
        others = [cell for cell in cells if cell not in known]
        tally = self.workspace.run_cells(others, self.options, self._folder, self._hosts)
        self.ran += tally.ran
        self.reused += tally.reused + len(known)
        return [known.get(cell) or tally.results[cell] for cell in cells]

    def again(self, cells: Sequence[Cell], fresh: bool = True) -> list[Result]:
        """Run cells one at a time, and reuse nothing.

        With `fresh`, each is a new process, since forks share a hash seed and an address layout.
        """
        copies = [replace(cell) for cell in cells]  # One cell may be listed many times.
        options = replace(_ONCE, fresh=self.options.fresh, fresh_cells=fresh)
        tally = self.workspace.run_cells(copies, options, self._folder, self._hosts)
        self.repeats += tally.ran
        return [tally.results[cell] for cell in copies]

    def _in_table(self, cell: Cell) -> Result | None:
        if not self.reuses_table or cell.env.missing:
            return None
        workspace = self.workspace
        update_environments([cell.env], workspace.hosts, workspace.progress, self.options.rerun)
        return stored_result(cell, workspace.hosts, workspace.recorder("", self.options))

    def side(self, env: Environment, result: Result) -> Side:
        """Return an environment as it really was in one of its runs."""
        stack = self.workspace.store(self._folder).stack(result.stack)
        variables = merged(stack.get("variables", {}) | self._inherited(env), env.variables)
        return Side(env, stack, variables)

    def _inherited(self, env: Environment) -> dict[str, str]:
        """Ask the backend for all variables, since a stack records only those that affect torch."""
        for host in self.workspace.hosts:
            if host.can_reach(env.backend) and host.has_built(env):
                return host.backends[env.backend].inherited(env)
        return {}
