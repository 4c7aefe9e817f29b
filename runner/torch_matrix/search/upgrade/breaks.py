"""The breaks that have been found, and the plan that takes a run past them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from torch_matrix.search.trace.messages import RecordedCall
from torch_matrix.search.upgrade.bench import Bench, Plan, StandIn
from torch_matrix.search.upgrade.errors import Error
from torch_matrix.search.upgrade.rules import Rule

if TYPE_CHECKING:
    from torch_matrix.search.upgrade.edits import Edit


@dataclass
class Found:
    """A break, and the ways past it. The first of its `edits` goes before the old side's help."""

    file: Path | None
    line: int
    #: The call, the name or the package that it is about.
    name: str
    kind: str
    message: str
    #: The error's own words.
    error: str = ""
    since: str = ""
    advice: str = ""
    edits: list["Edit"] = field(default_factory=list)
    requirement: str = ""
    sites: Sequence[str] = ()
    rescued: Sequence[str] = ()
    stand_ins: Sequence[StandIn] = ()
    #: An edit that a run has refuted, and why.
    refuted: str = ""
    #: Its edits have been tried on the calls that its line made.
    is_replayed: bool = False
    #: The tests that it has failed.
    tests: set[str] = field(default_factory=set)

    @property
    def edit(self) -> "Edit | None":
        return self.edits[0] if self.edits else None

    @property
    def has_way_past(self) -> bool:
        return any((self.edits, self.requirement, self.sites, self.rescued, self.stand_ins))

    def explain(self, known: Sequence[Rule]) -> "Found":
        """Take what the first rule knows of it."""
        for rule in known[:1]:
            self.since, self.advice = self.since or rule.since, rule.advice
        return self

    def is_about(self, error: Error) -> bool:
        return (self.file, self.line, self.error[:60]) == (error.file, error.line, error.text[:60])


class Breaks:
    def __init__(self, bench: Bench) -> None:
        self._sources, self._judge = bench.sources, bench.judge
        self.all: list[Found] = []
        #: Removed functions whose calls the next run collects.
        self.probing: list[StandIn] = []

    def plan(self) -> Plan:
        edits = [(one.file, one.edit) for one in self.all if one.file and one.edit]
        helped = [one for one in self.all if not one.edit]
        pins = {one.name: one.requirement for one in self.all if one.requirement}
        return Plan(
            self._sources.edited(edits),
            sites=[site for one in helped for site in one.sites],
            rescued=[site for one in helped for site in one.rescued],
            stand_ins=[*dict.fromkeys([*self.probing, *(s for o in helped for s in o.stand_ins)])],
            requirements=list(pins.values()),
        )

    def find(self, file: Path | None, line: int, name: str) -> Found | None:
        return next((b for b in self.all if (b.file, b.line, b.name) == (file, line, name)), None)

    def add(self, found: Found) -> bool:
        """Add a break. If it is known, its edit has not cured it. Return whether to run again."""
        known = self.find(found.file, found.line, found.name)
        if known is None:
            self.all.append(found)
            return found.has_way_past
        if known.edits and not (found.error and known.error and found.error != known.error):
            known.edits.pop(0)
            return True
        # One line may reach several calls in a package, and another release has other lines.
        more = [site for site in found.sites if site not in known.sites]
        known.sites = [*known.sites, *more]
        return bool(more) and not known.edits

    def edits(
        self,
        known: Sequence[Rule],
        file: Path | None,
        line: int,
        calls: Sequence[RecordedCall] = (),
    ) -> list["Edit"]:
        """Return the edits that fit a line, less those that fail on the calls that it has made."""
        code = self._sources.code(file) if known else None
        fitting = [(rule, code.edits(rule, line)) for rule in known] if code else []
        return [
            edit
            for rule, edits in fitting
            if edits and not self._judge.refutes(rule, calls)
            for edit in edits
        ]
