"""Finds by experiment what makes one cell end differently on the two sides of a diff."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count

from torch_matrix.analysis.differences import Difference, Side, differences
from torch_matrix.analysis.ratios import Ratio
from torch_matrix.errors import BuildError
from torch_matrix.install.graph import is_part_of_torch
from torch_matrix.model.cell import Cell
from torch_matrix.model.environment import Environment, Interpreter
from torch_matrix.model.result import MEASURED, Result
from torch_matrix.search.diff import moves
from torch_matrix.search.diff.cell_runs import CellRuns
from torch_matrix.search.diff.moves import Change
from torch_matrix.search.diff.outcome_oracle import OutcomeOracle
from torch_matrix.search.diff.package_probes import PackageProbes
from torch_matrix.search.narrowing import Narrowing
from torch_matrix.search.oracle import NoVerdictError, Oracle, TimeOracle, Verdict, halfway
from torch_matrix.search.subjects import Subject
from torch_matrix.search.timer import Timer
from torch_matrix.search.trials import Trials
from torch_matrix.search.twin import installable, twin_of
from torch_matrix.util.text import counted, one_line
from torch_matrix.util.versions import minor

_GIB = 1 << 30
#: Differences that cannot explain a cell on the CPU.
_GPU_ONLY = re.compile(r"cuda|cudnn|driver|tf32|lib(cu|nv|nccl).*|(nvidia|cuda)-.*")

RunsBySubject = Mapping[Subject, tuple[CellRuns, CellRuns]]


@dataclass
class Explanation:
    """The changes that give some cells the other side's outcome."""

    subjects: list[Subject]
    sides: tuple[Side, Side]
    #: The side that a remedy is for: the one that fails, if only one does.
    failing: int
    #: Empty where no change had an effect.
    changes: list[Change] = field(default_factory=list)
    #: Packages that must move with those changes, and that do nothing by themselves.
    along: list[Change] = field(default_factory=list)
    #: Those of the changes that could not be tried apart.
    changes_tied: tuple[Change, ...] = ()
    #: The sides end alike, and the time is what differs.
    is_of_time: bool = False
    #: The side that the changes were made to.
    moved: int = 0
    #: A size of /dev/shm, less than the other side's, that was seen to be enough.
    enough_shm: int = 0
    #: Without a cause, the differences that no probe has ruled out.
    remaining: list[Difference] = field(default_factory=list)


@dataclass
class Direction:
    """One side, or a twin that stands in for it, to be moved toward the other."""

    index: int
    start: Side
    goal: Side
    own_packages: dict[str, str] = field(default_factory=dict)
    #: Set where packages are laid over the side, which takes a second, and not built into it.
    layers: PackageProbes | None = None


class CauseSearch:
    """Makes one side more like the other until a cell's outcome changes, or its time."""

    def __init__(self, trials: Trials, pairs: RunsBySubject) -> None:
        self._trials, self._pairs, self._sampler = trials, pairs, trials.sampler()
        self._numbers = count(1)
        self.notes: dict[str, None] = {}
        self._ruled_out: set[Difference] = set()
        self._ratio: Ratio | None = None

    def explain(
        self, subjects: Sequence[Subject], sides: tuple[Side, Side], ratio: Ratio | None = None
    ) -> Explanation:
        """Explain the first subject, and with it those that the same changes explain.

        With `ratio`, the second side's time over the first's, that is what is explained.
        """
        subject, found = subjects[0], differences(*sides)
        a, b = self._pairs[subject]
        failing = int(ratio.value > 1 if ratio else a.passes and not b.passes)
        answer = Explanation([subject], sides, failing, is_of_time=ratio is not None)
        self._ruled_out, self._ratio = set(), ratio
        for direction, narrowing, changes in self._stages(subject, sides, found, answer.failing):
            causes = narrowing.causes(changes)
            if not causes:
                continue
            made = narrowing.complete(causes)
            env = self._moved(direction, made)
            explained = [s for s in subjects if self._judge(direction, s, s.cell(env), True)]
            if subject in explained:
                answer = replace(answer, subjects=explained, changes=causes, moved=direction.index)
                answer.changes_tied = tuple(narrowing.tied(causes))
                answer.along = [change for change in made if change not in causes]
                return replace(answer, enough_shm=self._enough_shm(direction, answer, env))
            self._note(f"{_describe(causes)} changed the outcome of {subject.title} only once.")
        remaining = [d for d in found if d not in self._ruled_out]
        if not subject.column.is_gpu:
            remaining = [d for d in remaining if not _GPU_ONLY.fullmatch(d.name)]
        return replace(answer, remaining=remaining)

    def _probe(
        self, direction: Direction, env: Environment, subject: Subject
    ) -> tuple[Verdict, Result]:
        """Run a probe. Return whether it is like the other side, and its first run."""
        cell = subject.cell(env)
        result = self._sampler.of(cell)[0]
        return self._judge(direction, subject, cell) if result.status in MEASURED else None, result

    def _judge(
        self, direction: Direction, subject: Subject, cell: Cell, confirm: bool = False
    ) -> Verdict:
        pair, index = self._pairs[subject], direction.index
        oracle: Oracle = OutcomeOracle(self._sampler, pair[index], pair[1 - index])
        if self._ratio:  # A probe is like the other side once it is halfway to that side's time.
            limit = halfway(self._ratio.inverse if index else self._ratio)
            start = subject.cell(direction.start.env)
            oracle = TimeOracle(Timer(self._trials), start, limit, slow_is_good=limit > 1)
        try:
            return oracle.confirm(cell) if confirm else oracle.judge(cell)
        except NoVerdictError as error:
            self._note(f"{cell.env.name} is no evidence: {one_line(error.message, 200)}")
            return None

    def _stages(
        self, subject: Subject, sides: tuple[Side, Side], found: list[Difference], failing: int
    ) -> Iterator[tuple[Direction, Narrowing[Change], list[Change]]]:
        """Yield sets of changes, the cheapest first: settings, a layer of packages, a new build."""

        def narrowing(
            direction: Direction, probes: PackageProbes | None = None, among: Sequence[Change] = ()
        ) -> Narrowing[Change]:
            trial = partial(self._trial, direction, subject, found)
            return Narrowing(trial, partial(_fitting, probes, among) if probes else list)

        directions = [
            Direction(index, sides[index], sides[1 - index]) for index in (failing, 1 - failing)
        ]
        searches = {direction.index: narrowing(direction) for direction in directions}
        for direction in directions:
            yield (
                direction,
                searches[direction.index],
                moves.run_time_changes(found, direction.start, direction.goal),
            )

        if not any(d.kind in ("build", "package") for d in found):
            return
        first, layered = directions[0], []
        try:
            first = replace(first, layers=self._probes(first))
            layered = self._layer_changes(first, found)
        except BuildError as error:
            self._note_unchanged(first, error)
        if layered:
            layered += moves.run_time_changes(found, first.start, first.goal)
            yield first, narrowing(first, first.layers, layered), layered

        # What matrix built is the easiest to build again; an interpreter needs a twin first.
        for direction in sorted(
            directions, key=lambda w: (w.start.env.is_users_own, not w.start.env.is_from_image)
        ):
            try:
                search = searches[direction.index]
                builds = moves.build_changes(found, direction.start, direction.goal)
                if not builds and not any(d.kind == "package" for d in found):
                    continue
                if isinstance(direction.start.env.base, Interpreter):
                    direction = self._stand_in(direction, subject)
                    search = narrowing(direction)
                elif direction.start.env.packages.frozen:
                    direction.own_packages = self._installable(direction, direction.start.packages)
                yield direction, search, [change for change in builds if change.name != "python"]
                if not direction.start.env.is_from_image and not direction.own_packages:
                    direction.own_packages = self._installable(direction, direction.start.packages)
                theirs, ours = direction.goal.packages, direction.start.packages
                wanted = {name: v for name, v in theirs.items() if ours.get(name) != v}
                available = self._installable(direction, wanted)
                changes = builds + moves.package_changes(
                    found, direction.start, direction.goal, available
                )
                if changes and not (direction.index == failing and set(changes) <= set(layered)):
                    changes.sort(key=lambda change: found.index(change.difference))
                    changes += moves.run_time_changes(found, direction.start, direction.goal)
                    yield direction, narrowing(direction, self._probes(direction), changes), changes
            except BuildError as error:
                self._note_unchanged(directions[direction.index != failing], error)

    def _probes(self, direction: Direction) -> PackageProbes:
        return PackageProbes(self._trials.workspace, direction.start.env, direction.goal.env)

    def _layer_changes(self, direction: Direction, found: list[Difference]) -> list[Change]:
        """Return the changes of packages that can be made while torch stays as it is."""
        assert direction.layers is not None
        theirs = direction.goal.packages
        differing = [d for d in found if d.kind == "package" and not is_part_of_torch(d.name)]
        wanted = {d.name: theirs[d.name] for d in differing if d.name in theirs}
        available = self._installable(direction, wanted)
        movable = {d.name for d in differing if d.name in available or d.name not in theirs}
        together = direction.layers.together
        return [Change(d) for d in differing if together([d.name]) <= movable]

    def _note_unchanged(self, direction: Direction, error: BuildError) -> None:
        why = one_line(error.message, 200)
        self._note(f"The packages of {direction.start.env.name} could not be changed: {why}")

    def _installable(self, direction: Direction, packages: Mapping[str, str]) -> dict[str, str]:
        env = direction.start.env.with_base(python=minor(direction.start.stack["python"]))
        return installable(packages, env, self._trials.workspace.settings)

    def _stand_in(self, direction: Direction, subject: Subject) -> Direction:
        twin = twin_of(direction.start, "local", self._trials.workspace)
        twin = replace(twin, name=f"{direction.start.env.name}-twin")
        flips, result = self._probe(direction, twin, subject)
        if flips is not False:
            said = result.message or result.status
            raise BuildError(
                f"nothing is installed into it, and its twin has another outcome: {said}"
            )
        side = self._trials.side(twin, result)
        own = dict(pin.split("==") for pin in twin.packages.requirements)
        return Direction(direction.index, side, direction.goal, own)

    def _moved(self, direction: Direction, changes: Sequence[Change]) -> Environment:
        layered = [c.name for c in changes if c.kind == "package"] if direction.layers else []
        env = moves.moved(
            direction.start,
            direction.goal,
            [change for change in changes if not (layered and change.kind == "package")],
            self._trials.workspace.catalog,
            direction.own_packages,
        )
        if layered and direction.layers:
            env = env.with_layer(env.name, direction.layers.layer(layered))
        return self._named(direction, env, _describe(changes))

    def _named(self, direction: Direction, env: Environment, what: str) -> Environment:
        name = f"probe-{next(self._numbers)}"
        self._trials.workspace.progress.note(
            f"{name}: {direction.start.env.name}, with a change of {what}"
        )
        return replace(env, name=name)

    def _trial(
        self,
        direction: Direction,
        subject: Subject,
        found: list[Difference],
        changes: list[Change],
    ) -> bool | None:
        try:
            env = self._moved(direction, changes)
        except BuildError as error:
            self._note(f"{_describe(changes)} could not be changed: {one_line(error.message, 200)}")
            return None
        answer, result = self._probe(direction, env, subject)
        if answer is False:  # What the probe really had in common with the goal is not the cause.
            self._ruled_out |= set(found) - set(
                differences(self._trials.side(env, result), direction.goal)
            )
        elif result.status not in MEASURED and len(changes) == 1:
            why = one_line(result.message, 200)
            self._note(f"A change of {_describe(changes)} could not be tried: {why}")
        return answer

    def _enough_shm(self, direction: Direction, answer: Explanation, cured: Environment) -> int:
        if direction.index != answer.failing or "shm_size" not in [c.name for c in answer.changes]:
            return 0
        size = _GIB
        while size < direction.goal.stack["shm_size"]:
            if size > direction.start.stack["shm_size"]:
                env = self._named(
                    direction, replace(cured, shm_size=size), f"shm_size to {size >> 30}g"
                )
                if all(self._probe(direction, env, subject)[0] for subject in answer.subjects):
                    return size
            size *= 4
        return 0

    def _note(self, text: str) -> None:
        self.notes[text] = None


def _fitting(probes: PackageProbes, among: Sequence[Change], changes: list[Change]) -> list[Change]:
    """Add to some changes those of the packages that must move with them."""
    kinds = "package", "build"
    together = probes.together([change.name for change in changes if change.kind in kinds])
    return [c for c in among if c in changes or (c.kind in kinds and c.name in together)]


def _describe(changes: Sequence[Change]) -> str:
    """List changes by name. Values may be secrets, and so may the names in a user's shell."""
    names = list(dict.fromkeys(c.name for c in changes if c.kind != "inherited"))[:4]
    rest = len({change.name for change in changes}) - len(names)
    if not names:
        return counted(rest, "inherited variable")
    return ", ".join(names) + (f" and {rest} more" if rest else "")
