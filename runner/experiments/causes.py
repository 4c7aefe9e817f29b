"""Finds by experiment what makes one cell end differently on the two sides of a diff."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count

from runner.analysis.differences import Difference, Side, differences
from runner.analysis.endings import Ending, flipped
from runner.analysis.narrowing import Narrowing
from runner.errors import BuildError
from runner.experiments import moves
from runner.experiments.bench import Bench
from runner.experiments.moves import Change
from runner.experiments.setup import Subject
from runner.experiments.twin import installable, twin_of
from runner.plan.environment import Environment
from runner.report.text import counted, one_line
from runner.versions import minor

#: Runs in which a cause must flip the outcome again before it is believed.
CONFIRMATIONS = 3
_GIB = 1 << 30
#: Differences that cannot explain a cell on the CPU.
_GPU_ONLY = re.compile(r"cuda|cudnn|driver|tf32|lib(cu|nv|nccl).*|(nvidia|cuda)-.*")

Endings = Mapping[Subject, tuple[Ending, Ending]]


@dataclass
class Explanation:
    subjects: list[Subject]
    sides: tuple[Side, Side]
    #: The side that a remedy is for: the one that fails, if only one does.
    ailing: int
    #: Empty where nothing flipped the outcome.
    changes: list[Change] = field(default_factory=list)
    #: The side that the changes were made to.
    moved: int = 0
    #: A size of /dev/shm, less than the other side's, that was seen to be enough.
    enough_shm: int = 0
    #: Without a cause, the differences that no probe has ruled out.
    remaining: list[Difference] = field(default_factory=list)


@dataclass
class _Way:
    """One side, or a twin that stands in for it, to be moved toward the other."""

    index: int
    start: Side
    goal: Side
    own_packages: dict[str, str] = field(default_factory=dict)


class Search:
    def __init__(self, bench: Bench, endings: Endings) -> None:
        self._bench, self._endings = bench, endings
        self._numbers = count(1)
        self.notes: dict[str, None] = {}
        self._ruled_out: set[Difference] = set()

    def explain(self, subjects: Sequence[Subject], sides: tuple[Side, Side]) -> Explanation:
        """Explains the first subject, and with it those that the same changes flip."""
        subject, found = subjects[0], differences(*sides)
        a, b = self._endings[subject]
        answer = Explanation([subject], sides, int(a.passes and not b.passes))
        self._ruled_out = set()
        for way, narrowing, changes in self._stages(subject, sides, found, answer.ailing):
            causes = narrowing.causes(changes)
            if not causes:
                continue
            env = self._moved(way, causes)
            again = self._bench.run(env, subjects, CONFIRMATIONS)
            explained = [s for s in subjects if self._flips(way, s, again[s])]
            if subject in explained:
                answer = replace(answer, subjects=explained, changes=causes, moved=way.index)
                return replace(answer, enough_shm=self._enough_shm(way, answer, env))
            self._note(f"{_describe(causes)} flipped {subject.title} once, and not every time.")
        remaining = [d for d in found if d not in self._ruled_out]
        if not subject.column.is_gpu:
            remaining = [d for d in remaining if not _GPU_ONLY.fullmatch(d.name)]
        return replace(answer, remaining=remaining)

    def _stages(
        self, subject: Subject, sides: tuple[Side, Side], found: list[Difference], ailing: int
    ) -> Iterator[tuple[_Way, Narrowing[Change], list[Change]]]:
        """The cheapest first: each side's run-time settings, then another torch, then packages."""

        def narrowing(way: _Way) -> Narrowing[Change]:
            return Narrowing(partial(self._trial, way, subject, found))

        ways = [_Way(index, sides[index], sides[1 - index]) for index in (ailing, 1 - ailing)]
        searches = {way.index: narrowing(way) for way in ways}
        for way in ways:
            yield way, searches[way.index], moves.run_time_changes(found, way.start, way.goal)

        if not any(d.kind in ("build", "package") for d in found):
            return
        # What matrix built is the easiest to build again; an interpreter needs a twin first.
        for way in sorted(ways, key=lambda w: (w.start.env.is_given, not w.start.env.image)):
            try:
                search = searches[way.index]
                builds = moves.build_changes(found, way.start, way.goal)
                if not builds and not any(d.kind == "package" for d in found):
                    continue
                if way.start.env.interpreter and not way.start.env.image:
                    way = self._stand_in(way, subject)
                    search = narrowing(way)
                elif way.start.env.frozen:
                    way.own_packages = self._installable(way, way.start.packages)
                yield way, search, [change for change in builds if change.name != "python"]
                if not way.start.env.image and not way.own_packages:
                    way.own_packages = self._installable(way, way.start.packages)
                theirs, ours = way.goal.packages, way.start.packages
                wanted = {name: v for name, v in theirs.items() if ours.get(name) != v}
                available = self._installable(way, wanted)
                changes = builds + moves.package_changes(found, way.start, way.goal, available)
                if changes:
                    changes.sort(key=lambda change: found.index(change.difference))
                    yield way, search, changes + moves.run_time_changes(found, way.start, way.goal)
            except BuildError as error:
                name = sides[way.index].env.name
                self._note(f"The packages of {name} were not moved: {one_line(error.message, 200)}")

    def _installable(self, way: _Way, packages: Mapping[str, str]) -> dict[str, str]:
        env = replace(way.start.env, python=minor(way.start.stack["python"]))
        return installable(packages, env, self._bench.setup.settings)

    def _stand_in(self, way: _Way, subject: Subject) -> _Way:
        twin = twin_of(way.start, "local", self._bench.setup)
        twin = replace(twin, name=f"{way.start.env.name}-twin")
        ending = self._bench.run(twin, [subject])[subject]
        if self._flips(way, subject, ending) is not False:
            said = ending.results[0].message or ending.results[0].status
            raise BuildError(f"nothing is installed into it, and its twin ends otherwise: {said}")
        side = self._bench.side(twin, ending)
        own = dict(pin.split("==") for pin in twin.packages)
        return _Way(way.index, side, way.goal, own)

    def _moved(self, way: _Way, changes: Sequence[Change]) -> Environment:
        env = moves.moved(way.start, way.goal, changes, self._bench.setup.catalog, way.own_packages)
        return self._named(way, env, _describe(changes))

    def _named(self, way: _Way, env: Environment, what: str) -> Environment:
        name = f"probe-{next(self._numbers)}"
        self._bench.progress.note(f"{name}: {way.start.env.name}, with a change of {what}")
        return replace(env, name=name)

    def _flips(self, way: _Way, subject: Subject, ending: Ending) -> bool | None:
        pair = self._endings[subject]
        return flipped(ending, pair[way.index], pair[1 - way.index])

    def _trial(
        self, way: _Way, subject: Subject, found: list[Difference], changes: list[Change]
    ) -> bool | None:
        try:
            env = self._moved(way, changes)
        except BuildError as error:
            self._note(f"{_describe(changes)} could not be moved: {one_line(error.message, 200)}")
            return None
        ending = self._bench.run(env, [subject], fresh=False)[subject]
        answer = self._flips(way, subject, ending)
        if answer is False:  # What the probe really had in common with the goal is not the cause.
            self._ruled_out |= set(found) - set(
                differences(self._bench.side(env, ending), way.goal)
            )
        elif ending.trouble and len(changes) == 1:
            why = one_line(ending.trouble.message, 200)
            self._note(f"A change of {_describe(changes)} told nothing: {why}")
        return answer

    def _enough_shm(self, way: _Way, answer: Explanation, cured: Environment) -> int:
        if way.index != answer.ailing or "shm_size" not in [c.name for c in answer.changes]:
            return 0
        size = _GIB
        while size < way.goal.stack["shm_size"]:
            if size > way.start.stack["shm_size"]:
                env = self._named(way, replace(cured, shm_size=size), f"shm_size to {size >> 30}g")
                endings = self._bench.run(env, answer.subjects, fresh=False)
                if all(self._flips(way, *pair) for pair in endings.items()):
                    return size
            size *= 4
        return 0

    def _note(self, text: str) -> None:
        self.notes[text] = None


def _describe(changes: Sequence[Change]) -> str:
    """Names only: a value may be a secret. So may be the names in a user's shell."""
    names = list(dict.fromkeys(c.name for c in changes if c.kind != "inherited"))[:4]
    rest = len({change.name for change in changes}) - len(names)
    if not names:
        return counted(rest, "inherited variable")
    return ", ".join(names) + (f" and {rest} more" if rest else "")
