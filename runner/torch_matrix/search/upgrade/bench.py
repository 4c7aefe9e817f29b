"""The two sides of an upgrade, and runs of the new one with edits and with the old one's help."""

import math
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from torch_matrix.agent.tracing import LINES_VARIABLE
from torch_matrix.errors import MatrixError
from torch_matrix.executors.leased_runners import cell_runners
from torch_matrix.executors.sessions import Sessions
from torch_matrix.model.case import Case
from torch_matrix.model.cell import Cell
from torch_matrix.model.environment import Environment, Layer
from torch_matrix.model.result import failed_tests
from torch_matrix.project.project import Checkout
from torch_matrix.search.diff.package_probes import installed_in
from torch_matrix.search.trace import compare
from torch_matrix.search.trace.inputs import InputStore
from torch_matrix.search.trace.messages import Place, RecordedCall, TracerMessage
from torch_matrix.search.trace.same_inputs import FLOAT32, SameInputs
from torch_matrix.search.trace.side import STOP, Replayed, TracedSide
from torch_matrix.search.trace.substitution import Substitution
from torch_matrix.search.trace.symptoms import Reference, ReplayTrial
from torch_matrix.search.trace.watched import Watched
from torch_matrix.search.upgrade.calls import CallJudge
from torch_matrix.search.upgrade.errors import Error, errors_of
from torch_matrix.search.upgrade.sources import Edited, Sources
from torch_matrix.trials.attempt import Outcome
from torch_matrix.trials.requests import runs_tests
from torch_matrix.util.text import one_line
from torch_matrix.workspace import Workspace

#: Without `--steps`, a training is ended once it has had both so many steps and so many seconds.
USUAL_STEPS, USUAL_SECONDS = 50, 5.0
#: A slow one is ended after this share of the timeout, but not before so many steps.
_TIMEOUT_SHARE, _LEAST_STEPS = 1 / 5, 3
_MOST_CALLS_KEPT = 4


@dataclass(frozen=True)
class StandIn:
    """A function that the new side lacks, and that the old side computes for it."""

    owner: str
    name: str
    is_module_gone: bool = False

    def __str__(self) -> str:
        return f"{self.owner}.{self.name}"


@dataclass(frozen=True)
class Plan:
    """All that takes one run of the new side past the known breaks."""

    edited: Edited
    #: As `agent/tracing/upgrading.py` describes them, with the lines of the original files.
    sites: Sequence[str] = ()
    rescued: Sequence[str] = ()
    stand_ins: Sequence[StandIn] = ()
    #: Releases to take in place of the new side's own.
    requirements: Sequence[str] = ()
    #: Every call of these steps is recorded, and no other.
    every_call: Sequence[int] = ()
    #: The run is ended after this step, if the old side's went further.
    last_step: int = 0

    @property
    def is_helped(self) -> bool:
        return bool(self.sites or self.rescued or self.stand_ins)


@dataclass
class Trial:
    """One run of the new side. All its lines are those of the original files."""

    plan: Plan
    env: Environment
    watched: Watched
    errors: list[Error]
    #: By site: calls that raised and that the old side computed, each with its error.
    rescued: dict[str, list[tuple[Place, RecordedCall, str]]]
    lines: Mapping[Path, set[int]] = field(default_factory=dict)

    def is_past(self, error: Error, earlier: "Trial") -> bool:
        """Whether it is rid of an error of an earlier run, and did not just fail sooner."""
        own = [one for one in self.errors if one.test == error.test]
        if any(one.key == error.key for one in own):
            return False
        ran, ran_before = (sum(map(len, run.lines.values())) for run in (self, earlier))
        is_further = ran > ran_before or self.watched.steps > earlier.watched.steps
        return not own or (is_further and not any(e.library == error.library != "" for e in own))


class _Side(TracedSide):
    """A side whose lines may have moved, so that a random draw is known by its file alone."""

    def _run(self, mode: str, job: dict[str, Any]) -> Any:
        return super()._run(mode, job | {"lines_move": True})


class _CpuForGpu(Reference):
    """An old side on the CPU, whose results go to the new side's GPU."""

    def replay(self, call: RecordedCall, trial: ReplayTrial) -> Replayed:
        return super().replay(call, trial | {"cpu": True})


class OldRun(SameInputs):
    """The old side's run, which decides how far a training is followed."""

    def __init__(self, side: TracedSide, store: InputStore, epsilon: float) -> None:
        self._began, self._case = math.inf, side.cell.case
        self._has_budget = not side.last_step and not runs_tests(self._case)
        super().__init__(side, store, epsilon)
        self._has_budget = False

    def _keep(self, message: TracerMessage, watched: Watched) -> object:
        if message.seconds is not None and self._has_budget:
            self._began = min(self._began, time.monotonic())
            spent = time.monotonic() - self._began
            is_slow = spent >= self._case.timeout * _TIMEOUT_SHARE and watched.steps >= _LEAST_STEPS
            is_enough = spent >= USUAL_SECONDS and watched.steps >= USUAL_STEPS
            if is_slow or (is_enough and watched.steps % 10 == 0):
                return STOP
        return super()._keep(message, watched)

    def allow_for(self, epsilon: float) -> None:
        """Take a coarser arithmetic into account."""
        self._epsilon = max(self._epsilon, epsilon)


class _HelpedRun(Substitution):
    """A run in which calls are recorded, and the old side computes what a plan names."""

    def __init__(self, side: TracedSide, reference: Reference) -> None:
        super().__init__(side, reference, ())
        self.calls: dict[str, list[tuple[Place, RecordedCall, str]]] = defaultdict(list)

    def follow(self, plan: Plan) -> Watched:
        def present(sites: Sequence[str]) -> list[str]:
            return [name for site in sites for name in plan.edited.present_names(site)]

        job: dict[str, Any] = {"sites": present(plan.sites), "rescued": present(plan.rescued)}
        job |= {"stand_ins": list(map(vars, plan.stand_ins))}
        job |= {"every_call": list(plan.every_call)} if plan.every_call else {}
        try:
            return self._side.watch("upgrade", self._listen, {LINES_VARIABLE: "1"}, **job)
        finally:
            if any(site.endswith(".step") for site in plan.sites):
                self._reference.side.end_replays()  # It has kept the optimizer's averages.

    def _listen(self, message: TracerMessage, watched: Watched) -> object:
        if not message.swap:
            return None
        answer, place = self._compute(message.swap, message), message.place
        if answer and place and message.raised and len(self.calls[place.site]) < _MOST_CALLS_KEPT:
            self.calls[place.site].append((place, message.swap, message.raised))
        return answer


class Bench:
    """Holds the old side's run, and runs the new side with the same weights, batches and draws."""

    def __init__(
        self, workspace: Workspace, old: TracedSide, new: TracedSide, old_run: OldRun
    ) -> None:
        self.workspace, self.old, self.new, self.old_run = workspace, old, new, old_run
        case = new.cell.case
        self.sources = Sources(case.projects[-1], case.folder)
        is_split = new.cell.column.is_gpu and not old.cell.column.is_gpu
        self._reference = _CpuForGpu(old) if is_split else Reference(old)
        self.judge = CallJudge(old, new, on_cpu=is_split)
        outcome = old_run.theirs.outcome
        #: What fails on the old side too is no break.
        self.failed_before = {test["id"] for test in failed_tests(outcome.tests)}
        is_whole = not old_run.theirs.was_killed
        before = errors_of(outcome, self.sources, self.sources.edited(())) if is_whole else []
        self._errors_before = {error.key for error in before if not error.test}
        self.runs = 1

    def run(self, plan: Plan) -> Trial:
        self.runs += 1
        with self._side_for(plan) as side, self.old_run.given_to(side):
            side.last_step = min(filter(None, (plan.last_step, side.last_step)), default=None)
            run = _HelpedRun(side, self._reference)
            watched = run.follow(plan)
        edited = plan.edited
        errors = [] if watched.was_killed else errors_of(watched.outcome, self.sources, edited)
        errors = [
            error
            for error in errors
            if error.test not in self.failed_before and error.key not in self._errors_before
        ]
        rescued = {edited.original_name(site): calls for site, calls in run.calls.items()}
        places = [one[0] for calls in rescued.values() for one in calls]
        for place in [*places, *(one[0] for one in [*watched.calls, *watched.raised.values()])]:
            place.line = edited.original_line(self.sources.own(place.file), place.line)
            place.site = edited.original_name(place.site)
            if place.made_at:
                file, line = place.made_at
                place.made_at = file, edited.original_line(self.sources.own(file), line)
        watched.points = {edited.original_name(n): own for n, own in watched.points.items()}
        return Trial(plan, side.cell.env, watched, errors, rescued, self._lines(watched, edited))

    def run_old_again(self, last_step: int, variables: dict[str, str]) -> Watched:
        """Run the old side with its first run's inputs, and with more environment variables."""
        env = self.old.cell.env
        cell = replace(self.old.cell, env=replace(env, variables=env.variables | variables))
        with self._side_with(self.old, cell) as side, self.old_run.given_to(side):
            side.last_step = min(last_step, side.last_step or last_step)
            return side.watch("watch")

    def errors_unwatched(self, plan: Plan) -> list[Error]:
        """Return the errors of a run with the edits alone, and no wrapper around torch."""
        self.runs += 1
        theirs = self.old_run.theirs
        with self._side_for(plan) as side:
            outcome = side.unwatched(theirs.steps if theirs.was_stopped else side.last_step)
        return errors_of(outcome, self.sources, plan.edited)

    def _lines(self, watched: Watched, edited: Edited) -> dict[Path, set[int]]:
        by_name = defaultdict(set)
        for text in "".join(watched.topics["lines"]).splitlines():
            name, _, number = text.rpartition(":")
            if number.isdecimal():
                by_name[name].add(int(number))
        lines: dict[Path, set[int]] = defaultdict(set)
        for name, numbers in by_name.items():
            if path := self.sources.own(name):
                lines[path] |= {edited.original_line(path, number) for number in numbers}
        return dict(lines)

    @contextmanager
    def _side_for(self, plan: Plan) -> Iterator[TracedSide]:
        """Yield the new side, with the edited files laid over the project as a commit's are."""
        if not plan.edited.files and not plan.requirements:
            yield self.new
            return
        cell, workspace, root = self.new.cell, self.workspace, self.sources.root
        if plan.requirements:
            env = cell.env.with_layer(cell.env.name, Layer(tuple(plan.requirements)))
            installed_in(workspace, env)
            cell = replace(cell, env=env)
        with tempfile.TemporaryDirectory() as temp:
            files = {}
            for path, data in plan.edited.files.items():
                copy = files[str(path)] = Path(temp) / path.relative_to(root)
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(data)
                copy.chmod(path.stat().st_mode)
            checkout = Checkout(root, Path(temp), files, {}, ()) if files else None
            *others, own = cell.case.projects
            case = replace(cell.case, projects=(*others, replace(own, checkout=checkout)))
            with self._side_with(self.new, replace(cell, case=case)) as side:
                yield side

    @contextmanager
    def _side_with(self, side: TracedSide, cell: Cell) -> Iterator[TracedSide]:
        """Yield a copy of a side that runs another cell, in an agent of its own."""
        hosts, progress = self.workspace.hosts, self.workspace.progress
        with (
            closing(Sessions()) as sessions,
            cell_runners([cell], hosts, sessions, progress, holds_gpus=True) as (runner,),
        ):
            yield _Side(side.name, cell, side.plain, runner)


@contextmanager
def open_bench(
    workspace: Workspace, cells: Sequence[Cell], names: Sequence[str]
) -> Iterator[Bench]:
    """Run the old side, in the first way that works. Raise a MatrixError if none does."""
    troubles = []
    for case in _ways_to_run(*cells):
        own = [replace(cell, case=case) for cell in cells]
        with ExitStack() as stack:
            runners = stack.enter_context(workspace.cell_runners(own))
            old, new = (
                _Side(name, cell, Outcome("pass"), runner)
                for name, cell, runner in zip(names, own, runners, strict=True)
            )
            stack.callback(old.end_replays)
            stack.callback(new.end_replays)
            if runs_tests(case):
                old.last_step = new.last_step = None
            store = InputStore(stack.enter_context(tempfile.TemporaryFile()))
            workspace.progress.note(f"Running {case.name} in {old.name}.")
            try:
                old_run = OldRun(old, store, compare.TF32 if own[1].column.is_gpu else FLOAT32)
            except MatrixError as error:
                troubles.append(error.message.partition(": ")[2] or error.message)
                continue
            if not (trouble := _trouble_of(old_run.theirs)):
                yield Bench(workspace, old, new, old_run)
                return
            troubles.append(trouble)
    why = one_line(cells[0].redactor(troubles[-1]), 600)
    remedy = "Find an environment in which it runs: matrix init -- COMMAND."
    raise MatrixError(
        f"{cells[0].label} does not run in {names[0]}, so there is nothing to compare with: {why}",
        "" if "matrix init" in why else remedy,
    )


def _trouble_of(run: Watched) -> str:
    """Return why a run is no baseline. A suite is one if some of its tests pass."""
    outcome = run.outcome
    if not run.fails or any(test["status"] == "pass" for test in outcome.tests):
        return ""
    where = f" at {outcome.location}" if outcome.location else ""
    return f"{outcome.status}{where}: {outcome.message}"


def _ways_to_run(old: Cell, new: Cell) -> Iterator[Case]:
    """Yield the case as it is best run, and then with what may make it run at all."""
    case = old.case
    if new.column.is_gpu and not old.column.is_gpu:
        case = case.with_options(cuda_on_cpu=True)
    yield case
    sources = Sources(case.projects[-1], case.folder).files.values()
    if not (old.column.is_gpu or case.file.cuda_on_cpu) and any(b"cuda" in s for s in sources):
        yield case.with_options(cuda_on_cpu=True)
