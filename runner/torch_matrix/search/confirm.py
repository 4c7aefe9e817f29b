"""Repeats the cells that decide a finding, so that chance is not named as a cause."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from torch_matrix.analysis.chance import Repeat, repeats_needed
from torch_matrix.analysis.repeats import MAX_RUNS
from torch_matrix.model.cell import Cell
from torch_matrix.model.result import FAILING, Result, Run
from torch_matrix.report.merge import merge
from torch_matrix.report.summary import Summary
from torch_matrix.runs.tally import Tally
from torch_matrix.search.partial_runs import PartialRuns, partial_runs
from torch_matrix.search.sampler import BUDGET, Sampler
from torch_matrix.trials.attempt import Outcome
from torch_matrix.trials.options import Options
from torch_matrix.workspace import Workspace

#: Repeats of one cell that a steady finding takes, and what a new process costs beyond a fork.
_RUNS_NEEDED = 4
_START_SECONDS = 0.2
#: Ends a run of a suite's failing tests, since what they take by themselves is not known before.
_MOST_PARTIAL_SECONDS = BUDGET / 2 / _RUNS_NEEDED
#: Of a case, so many tests that take longer are left out before its tests get no more runs.
_MOST_SLOW_TESTS = 2


#: Given the table, returns the cells that should each run once more.
Wanted = Callable[[Run], list[Repeat]]


def _for_findings(run: Run) -> list[Repeat]:
    return repeats_needed(run, lambda run: Summary(run).found)


def confirm_findings(
    workspace: Workspace, options: Options, tally: Tally, wanted: Wanted = _for_findings
) -> None:
    """Run deciding cells again until chance is ruled out or shown, and update their results.

    Findings that there is no time for say that their cells ran once.
    """
    if options.repeat is not None or workspace.executor.queue:
        return
    if any(result.status in FAILING or result.series for result in tally.results.values()):
        repeats = _Repeats(workspace, options, tally, wanted)
        repeats.sampler.repeat(repeats.choose)


class _Repeats:
    """Chooses the repeats that there is time for, and adds their outcomes to the table."""

    def __init__(
        self, workspace: Workspace, options: Options, tally: Tally, wanted: Wanted
    ) -> None:
        self._wanted = wanted
        self._workspace, self._options, self._results = workspace, options, tally.results
        self._recorder = workspace.recorder("", options)
        self._cells = {result.place: cell for cell, result in tally.results.items()}
        self.sampler = Sampler(self._run, seconds=BUDGET)
        #: The cells that were given their repeats, and whether those are of some tests only.
        self._admitted: set[tuple[Cell, bool]] = set()
        #: By case, the tests in which the time of a partial run ran out.
        self._slow_tests: defaultdict[str, set[str]] = defaultdict(set)
        self._partial: dict[Cell, PartialRuns] = {}
        #: The cells whose tests were seen to need the rest of their suite.
        self._only_whole: set[Cell] = set()
        #: For each cell that runs some tests only, the cell that it is a part of.
        self._whole_of: dict[Cell, Cell] = {}

    def choose(self) -> dict[Cell, int]:
        run, room, chosen = self._recorder.store.run(), self.sampler.seconds_left, []
        for result, tests in self._wanted(run):
            if not (cell := self._cells.get(result.place)):
                continue
            part = self._partial_runs(cell, tests - self._slow_tests[cell.case.name], run.cells)
            # Only the first run of some tests shows what they cost.
            is_first_try = part is not None and not part.runs
            cost = part.seconds if part and is_first_try else _cost((part or result).seconds)
            # Half of the room, since the other side of the finding needs as much.
            if (cell, bool(part)) not in self._admitted and cost > room / 2:
                continue
            room -= cost
            if not is_first_try:
                self._admitted.add((cell, bool(part)))
            if part:
                chosen.append(part.cell(cell, result, _MOST_PARTIAL_SECONDS))
                self._whole_of[chosen[-1]] = cell
            else:
                chosen.append(cell)
        return dict.fromkeys(chosen, 1)

    def _partial_runs(
        self, cell: Cell, tests: frozenset[str], table: Sequence[Result]
    ) -> PartialRuns | None:
        if cell in self._only_whole:
            return None
        part = partial_runs(self._results[cell], tests, table)
        if part and (cell not in self._partial or self._partial[cell].tests != part.tests):
            self._partial[cell] = part
        return self._partial[cell] if part else None

    def _run(self, cells: list[Cell]) -> list[Outcome]:
        if not any(self.sampler.runs.values()):
            progress = self._workspace.progress
            progress.table(merge([self._recorder.store.run()]))
            progress.note("Repeating the cells that decide each finding, to rule out chance.")
        known = frozenset(
            ((cell.env.name, cell.column.name, cell.label), result.signature)
            for cell, result in self._results.items()
            if cell in cells and result.status in FAILING and not result.tests
        )
        jobs = self._options.jobs or self._jobs_for(cells)
        options = replace(
            self._options, jobs=jobs, repeat=1, fresh_cells=True, known_failures=known
        )
        return self._workspace.attempt(cells, options, self._record)

    def _jobs_for(self, cells: list[Cell]) -> int | None:
        """Let the two sides of a finding run together, if both are light scripts on the CPU."""
        if any(cell.column.is_gpu for cell in cells):
            return None
        results = [self._results[self._whole_of.get(cell, cell)] for cell in cells]
        if any(result.tests or result.status == "timeout" for result in results):
            return 1  # Side by side, each failure would have to run again alone.
        if all(result.status == "pass" for result in results):
            return 1  # Only numbers are compared, and no neighbour may turn these passes flaky.
        stacks = self._recorder.store.run().stacks
        for result in results:
            machine = stacks.get(result.stack, {})
            if machine.get("cpus", 1) < 2 or result.peak_memory > machine.get("memory", 0) / 8:
                return 1
        return 2

    def _record(self, cell: Cell, outcome: Outcome) -> None:
        if cell in self._whole_of:
            self._record_part(self._whole_of.pop(cell), outcome)
            return
        earlier = self._results[cell]
        self._results[cell] = self._recorder.add_run(cell, earlier, outcome)
        if self._results[cell] is earlier:  # It could not be run again.
            del self._cells[earlier.place]

    def _record_part(self, cell: Cell, outcome: Outcome) -> None:
        part, earlier = self._partial[cell], self._results[cell]
        slow = {test["id"] for test in outcome.tests if test["status"] == "timeout"} & part.tests
        known_slow = self._slow_tests[cell.case.name]
        if slow and len(known_slow | slow) <= _MOST_SLOW_TESTS:
            known_slow.update(slow)  # The others are tried without it.
            return
        is_usable = part.runs < MAX_RUNS and part.is_complete(outcome)
        if is_usable and not part.runs and not part.ends_as(outcome, earlier):
            # The tests may depend on the others, which only whole runs can tell from chance.
            # With no time for those, this run counts, so that no cause is named against it.
            has_time = _cost(earlier.seconds) <= self.sampler.seconds_left / 2
            is_usable = not has_time and part.has_no_new_error(outcome)
        if not is_usable:
            self._only_whole.add(cell)
            return
        part.runs, part.seconds = part.runs + 1, outcome.seconds
        if earlier.status in (outcome.status, "flaky") or part.leaves_out_a_failure(earlier):
            tests = part.added(outcome, earlier)
            self._results[cell] = self._recorder.add_tests(cell, replace(earlier, tests=tests))
        else:  # The whole cell is flaky.
            self._results[cell] = self._recorder.add_run(cell, earlier, outcome)


def _cost(seconds: float) -> float:
    """Return the time that confirming takes in a cell whose one run takes `seconds`."""
    return (seconds + _START_SECONDS) * _RUNS_NEEDED
