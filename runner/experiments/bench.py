"""Runs the cells of an experiment, each anew and one at a time, and sees what they ran on."""

from collections.abc import Sequence
from dataclasses import replace

from runner.analysis.differences import Side
from runner.analysis.endings import Ending
from runner.backends.docker.backend import DockerBackend
from runner.backends.local import LocalBackend
from runner.backends.process import merged
from runner.execute.hosts import Host
from runner.execute.ledger import Ledger
from runner.execute.options import Options, Progress
from runner.execute.run import run_cells
from runner.experiments.setup import Setup, Subject
from runner.plan.environment import Environment
from runner.store.writer import Store

# Nothing is reused: a stored result does not know of every variable in the user's shell.
_OPTIONS = Options(jobs=1, repeat=1, rerun=True)


class Bench:
    def __init__(self, setup: Setup, hosts: list[Host], store: Store, progress: Progress) -> None:
        self.setup, self.progress = setup, progress
        self._hosts, self._store = hosts, store
        self.runs = 0

    def run(
        self, env: Environment, subjects: Sequence[Subject], times: int = 1, fresh: bool = True
    ) -> dict[Subject, Ending]:
        """Each repeat is a cell of its own, so that its signature and its values are kept."""
        cells = {subject: [subject.cell(env) for _ in range(times)] for subject in subjects}
        options = replace(_OPTIONS, fresh=fresh)
        ledger = Ledger(self._store, self.setup.settings, self.setup.catalog, options)
        every = [cell for repeats in cells.values() for cell in repeats]
        tally = run_cells(every, self._hosts, ledger, self.progress)
        self.runs += tally.ran
        endings = {}
        for subject, repeats in cells.items():
            results = tuple(tally.results[cell] for cell in repeats)
            # The repeats of a cell share one log file, which the next run overwrites.
            endings[subject] = Ending(results, (results[-1].read_log(),))
        return endings

    def side(self, env: Environment, ending: Ending) -> Side:
        stack = self._store.stack(ending.results[0].stack)
        variables = merged(stack.get("variables", {}) | self._inherited(env), env.variables)
        return Side(env, stack, variables)

    def _inherited(self, env: Environment) -> dict[str, str]:
        """A stack records only some variables. The rest are this machine's, or the image's."""
        for host in self._hosts:
            backend = None if env.backend in host.down else host.backends.get(env.backend)
            if isinstance(backend, LocalBackend):
                return backend.inherited(env)
            if isinstance(backend, DockerBackend) and backend.is_built(env):
                return backend.engine.variables_of(backend.images.tag(env))
        return {}
