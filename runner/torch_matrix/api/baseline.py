"""The earlier run that `run --against` compares with."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from torch_matrix.analysis.chance import Repeat
from torch_matrix.analysis.groups import grouped
from torch_matrix.analysis.repeats import MAX_RUNS
from torch_matrix.analysis.suites import Suite
from torch_matrix.api.results import Results
from torch_matrix.errors import InputError, MatrixError
from torch_matrix.model.result import MEASURED, EnvironmentInfo, Run
from torch_matrix.plan.cells import Plan
from torch_matrix.report.changes import compare
from torch_matrix.report.counterparts import counterparts
from torch_matrix.report.sources import merge_beside, read_sources
from torch_matrix.report.verdict import first_measured, unrelated_baseline
from torch_matrix.runs.tally import Tally
from torch_matrix.util.text import one_line


class Baseline:
    """Read before a run starts, so that a wrong one costs no time."""

    def __init__(self, names: Sequence[str], out: Path) -> None:
        paths = [Path(name) for name in names]
        for path in paths:
            if path.resolve() == out.resolve():
                # A second try would find its own failures there, and pass.
                raise InputError(
                    f"the baseline {path} is the folder that this run writes to",
                    f"Keep it first, with `matrix report {path} --output baseline.json`, "
                    "or give another --out.",
                )
        self._sources = read_sources(paths)

    def beside(self, run: Run) -> Run:
        """Return the baseline, with any text that its report had hidden as `run` has it."""
        return merge_beside(self._sources, [run])

    def check_no_gpu_ran(self) -> None:
        """Refuse to pass on the CPU alone, on a machine that may have lost its GPUs."""
        for cell in self.beside(Run()).cells:
            if cell.gpu != "cpu" and cell.status in MEASURED:
                raise MatrixError(
                    f"the baseline ran on {one_line(cell.gpu)}, and no GPU was found here",
                    "Give --gpu none to compare only the CPU column.",
                )

    def check(self, plan: Plan) -> None:
        """Refuse a plan that has no cell of the baseline. A shard goes by its whole matrix."""
        earlier = self.beside(Run())
        names = counterparts(_environments(plan), earlier.environments)
        planned = [(cell.env.name, cell.case.name, cell.column.name) for cell in plan.cells]
        if plan.shard:
            gpus = {gpu for *_, gpu in planned}
            planned += [
                (env, case.name, gpu) for env in names for case in plan.cases for gpu in gpus
            ]
        measured = {(c.env, c.case, c.gpu) for c in earlier.cells if c.status in MEASURED}
        if planned and not any((names.get(env), *rest) in measured for env, *rest in planned):
            env, case, gpu = planned[0]
            raise unrelated_baseline(f"{case} in {env} on {gpu}", first_measured(earlier))

    def repeats_needed(self, run: Run) -> list[Repeat]:
        """Ask for more runs of what was flaky in the baseline, and has not passed yet."""
        comparison = compare(run, self.beside(run))
        repeats = [
            Repeat(change.after, frozenset())
            for change in comparison.of_kind("newly_broken")
            if change.is_outside_tests and change.was == "flaky"
            if len(change.after.attempts) < MAX_RUNS
        ]
        tests = (c for c in comparison.tests if c.kind == "newly_failing" and c.was == "flaky")
        for own in grouped(tests, lambda change: change.cell.place).values():
            failures = Suite(own[0].cell).failures
            if names := frozenset(c.id for c in own if failures[c.id].runs < MAX_RUNS):
                repeats.append(Repeat(own[0].cell, names))
        return repeats

    def judge(self, table: Run, plan: Plan, tally: Tally, page: Path) -> Results:
        """Compare the cells that the run selected, and write its page again with the verdict."""
        from torch_matrix.report.html import write_html

        places = {result.place for result in tally.results.values()}
        selected = replace(
            table,
            cells=[cell for cell in table.cells if cell.place in places],
            environments=_environments(plan) | table.environments,
            shards=[f"{plan.shard.number}/{plan.shard.count}"] if plan.shard else [],
        )
        earlier = self.beside(selected)
        results = Results(selected, tally, page, earlier)
        write_html(selected, page, earlier)
        return results


def _environments(plan: Plan) -> dict[str, EnvironmentInfo]:
    return {
        env.name: EnvironmentInfo(env.name, env.backend, "", env.settings(), identity=env.identity)
        for env in plan.environments
    }
