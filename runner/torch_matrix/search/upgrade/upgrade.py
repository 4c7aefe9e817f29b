"""Runs the new side until nothing more breaks, going on past each break that it meets.

A break is an error that ended the command or a test, or a call that gives another result. An error
that the script catches is none. The way past one is an edit, another release of a package, or the
old side's result for that call.
"""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from torch_matrix.errors import BuildError, MatrixError
from torch_matrix.search.trace.compare import Gap
from torch_matrix.search.trace.messages import Place, RecordedCall
from torch_matrix.search.trace.result import LossComparison
from torch_matrix.search.trace.same_inputs import loss_gaps, rounding_of
from torch_matrix.search.trace.watched import gaps
from torch_matrix.search.upgrade import rules
from torch_matrix.search.upgrade.bench import Bench, Plan, StandIn, Trial
from torch_matrix.search.upgrade.calls import Calls, Change, gap_in_words, is_of_integers
from torch_matrix.search.upgrade.dependencies import Dependencies
from torch_matrix.search.upgrade.errors import Error
from torch_matrix.search.upgrade.rules import Rule
from torch_matrix.util.text import counted, one_line
from torch_matrix.uv import is_out_of_reach

if TYPE_CHECKING:
    from torch_matrix.search.upgrade.edits import Edit

MOST_RUNS = 100
#: So many calls that differ are tried as the cause of an error, or of other losses.
_MOST_SUSPECTS = 12
#: While the losses are within the first gap, a value that is beyond the second is another one.
_UNMOVED, _OTHER = 1e-5, 1e-2
_STAND_IN_ERROR = "RemovedError: "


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


class Upgrade:
    """Finds the `breaks`. `last` is the run that got furthest, and `losses` compares it."""

    def __init__(self, bench: Bench, dependencies: Dependencies) -> None:
        self._bench, self._dependencies = bench, dependencies
        self._sources, self._judge = bench.sources, bench.judge
        self.breaks: list[Found] = []
        self.losses: LossComparison | None = None
        #: The sites at which the script reads another value than before, whatever its losses.
        self.other_values: list[str] = []
        self.is_out_of_runs = False
        self.notes: list[str] = []
        #: Removed functions whose calls the next run collects, and all for which one has done so.
        self._probing: list[StandIn] = []
        self._probed: set[StandIn] = set()
        #: Errors of the last run that were not seen without our watching and help.
        self.doubtful: list[Error] = []

    def run(self) -> None:
        progress = self._bench.workspace.progress
        while True:
            known = f", past {counted(len(self.breaks), 'break')}" if self.breaks else ""
            progress.note(f"Running it in {self._bench.new.name}{known}.")
            self.last = self._bench.run(self.plan())
            self.losses = self._compare(self.last)
            self.other_values = self._other_values(self.last)
            self.is_out_of_runs = self._bench.runs >= MOST_RUNS
            if self.is_out_of_runs or not self._learn(self.last):
                return

    def plan(self) -> Plan:
        edits = [(one.file, one.edit) for one in self.breaks if one.file and one.edit]
        helped = [one for one in self.breaks if not one.edit]
        pins = {one.name: one.requirement for one in self.breaks if one.requirement}
        return Plan(
            self._sources.edited(edits),
            sites=[site for one in helped for site in one.sites],
            rescued=[site for one in helped for site in one.rescued],
            stand_ins=[*dict.fromkeys([*self._probing, *(s for o in helped for s in o.stand_ins)])],
            requirements=list(pins.values()),
        )

    def _learn(self, trial: Trial) -> bool:
        """Take in what a run shows. Return whether another would show more."""
        # An error may only follow from a result that has changed, so those come first.
        steps = self._drop_misfits, self._take_removed_calls, self._take_changed_results
        if any([step(trial) for step in steps]):  # noqa: C419
            return True
        errors = {e.key: e for e in trial.errors}
        # A line may have several errors, and one run tells of only one edit there.
        by_line = {(error.file, error.line): error for error in errors.values()}
        stuck = [error for error in by_line.values() if not self._take_error(error, trial)]
        for one in self.breaks:
            one.tests |= {e.test for e in trial.errors if e.test and self._is_about(one, e)}
        if len(stuck) < len(by_line):
            return True
        has_parted = bool(self.losses and (self.losses.parts_at or self.other_values))
        if (stuck or has_parted) and self._blame_suspects(trial, stuck):
            return True
        self._take_dead_ends(list(errors.values()), trial)
        return False

    def _take_dead_ends(self, errors: list[Error], trial: Trial) -> None:
        """List the errors with no way past, unless our watching or our help may have made them."""
        errors = [e for e in errors if not any(self._is_about(one, e) for one in self.breaks)]
        sure = {e.key for e in errors if e.missing or rules.rules_for_error(e.text)}
        if len(sure) < len(errors) and not trial.plan.is_helped:
            sure |= {error.key for error in self._bench.errors_unwatched(trial.plan)}
        self.breaks += [self._from_error(e, e.text) for e in errors if e.key in sure]
        self.doubtful = [error for error in errors if error.key not in sure]

    def _compare(self, trial: Trial) -> LossComparison | None:
        """Return how the losses, or else the values that were read, compare with the old ones."""
        old_run, watched = self._bench.old_run, trial.watched
        if watched.outcome.tests or not watched.points.keys() & old_run.theirs.points.keys():
            return None
        old_run.allow_for(rounding_of(call for _, call in watched.calls))
        return None if trial.errors else old_run.compare(watched)

    def _other_values(self, trial: Trial) -> list[str]:
        """Once rounding has moved the losses, it may move an accuracy by any amount."""
        ours, theirs = trial.watched, self._bench.old_run.theirs
        if trial.errors or ours.outcome.tests or "loss" not in " ".join(n[:4] for n in ours.points):
            return []
        moved = (step for step, gap in loss_gaps(ours, theirs).items() if gap > _UNMOVED)
        until = next(moved, math.inf)
        return [
            name
            for name, points in ours.points.items()
            if any(g > _OTHER and s < until for s, g in gaps({name: points}, theirs.points).items())
        ]

    def _find(self, file: Path | None, line: int, name: str) -> Found | None:
        return next(
            (b for b in self.breaks if (b.file, b.line, b.name) == (file, line, name)), None
        )

    def _add(self, found: Found) -> bool:
        """Add a break. If it is known, its edit has not cured it. Return whether to run again."""
        known = self._find(found.file, found.line, found.name)
        if known is None:
            self.breaks.append(found)
            return found.has_way_past
        if known.edits and not (found.error and known.error and found.error != known.error):
            known.edits.pop(0)
            return True
        return False

    @staticmethod
    def _is_about(found: Found, error: Error) -> bool:
        return (found.file, found.line, found.error[:60]) == (
            error.file,
            error.line,
            error.text[:60],
        )

    def _edits(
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

    # Results that change

    def _drop_misfits(self, trial: Trial) -> bool:
        """Take back each edit for integers whose call has since been given something else."""
        misfits = {
            (self._sources.own(place.file), place.line)
            for place, call in trial.watched.calls
            if re.search(r"rounding_mode| // ", call.body[-1]) and not is_of_integers(call)
        }
        edited = [one for one in self.breaks if one.edit and one.edit.rule.only_integers]
        wrong = [one for one in edited if (one.file, one.line) in misfits]
        for one in wrong:
            one.edits.pop(0)
        return bool(wrong)

    def _take_changed_results(self, trial: Trial) -> bool:
        changed = {
            p.site: (p, call, gap) for p, call, gap in self._judge.changed(trial.watched.calls)
        }
        return self._add_changes(changed.values(), trial.watched.calls)

    def _add_changes(self, changes: Iterable[Change], calls: Calls) -> bool:
        is_news = [self._add(self._from_change(*change, calls)) for change in changes]
        return any(is_news)

    def _from_change(self, place: Place, call: RecordedCall, gap: Gap, calls: Calls) -> Found:
        file, known = self._sources.own(place.file), rules.rules_for_change(place.name)
        edits = [] if place.library else self._edits(known, file, place.line, [call])
        if len({edit.nodes for edit in edits}) == 1:  # Then the line's other calls are its too.
            others = [other for at, other in calls if at.site == place.site]
            edits = [edit for edit in edits if not self._judge.refutes(edit.rule, others)]
        known = [edit.rule for edit in edits] or [
            r for r in known if not self._judge.refutes(r, [call])
        ]
        within = f" in {place.library}" if place.library else ""
        what = known[0].says if known else f"{place.name} has changed"
        message = f"{what}{within}: {gap_in_words(gap)}, with no error"
        found = Found(file, place.line, place.name, "changed_result", message, edits=edits)
        return replace(found, sites=[place.site], is_replayed=True).explain(known)

    def _blame_suspects(self, trial: Trial, errors: Sequence[Error]) -> bool:
        """Find the fewest calls whose old results cure an error, or make the losses match."""
        calls = list(trial.watched.calls)
        if self.losses and (step := self.losses.parts_at):
            calls += self._bench.run(replace(trial.plan, every_call=[step - 1, step])).watched.calls
        suspects = {p.site: (p, call, gap) for p, call, gap in self._judge.suspects(calls)}
        sites = [site for site in suspects if site not in trial.plan.sites][:_MOST_SUSPECTS]

        def cured(chosen: list[str]) -> set[object]:
            other = self._bench.run(replace(trial.plan, sites=[*trial.plan.sites, *chosen]))
            if errors:
                return {e.key for e in errors if self._is_past(e, other, trial)}
            losses = self._compare(other)
            return (
                {"losses"}
                if losses and not (losses.parts_at or self._other_values(other))
                else set()
            )

        if not sites or not (goal := cured(sites)):
            return False
        for site in sites[:]:
            if len(sites) > 1 and cured([other for other in sites if other != site]) >= goal:
                sites.remove(site)
        return self._add_changes((suspects[site] for site in sites), calls)

    @staticmethod
    def _is_past(error: Error, other: Trial, trial: Trial) -> bool:
        """Whether another run is rid of an error, and did not just fail sooner."""
        own = [e for e in other.errors if e.test == error.test]
        if any(e.key == error.key for e in own):
            return False
        ran, ran_before = (sum(map(len, one.lines.values())) for one in (other, trial))
        is_further = ran > ran_before or other.watched.steps > trial.watched.steps
        return not own or (is_further and not any(e.library == error.library != "" for e in own))

    # Errors

    def _take_error(self, error: Error, trial: Trial) -> bool:
        """Find a way past an error. Return whether there is one."""
        raised = _call_that_raised(error, trial)
        if raised and self._sources.own(raised[0].file) != error.file:
            raised = None
        for way in (self._as_removed_name, self._as_known_error, self._as_fault_of_package):
            found = way(error, trial, raised)
            if found is True or (found and found.has_way_past and self._add(found)):
                return True
        if raised and self._judge.fails_only_in_new(raised[1]):
            found = self._from_error(error, raised[0].name, raised[0].library)
            if self._add(replace(found, rescued=[raised[0].site])):
                return True
        return self._refute_edit(error) or self._as_early_step(error, trial)

    def _from_error(self, error: Error, name: str, library: str = "") -> Found:
        known = [rule for rule in rules.rules_for_error(error.text) if not rule.find]
        library = library or error.library
        message = known[0].says if known else one_line(error.text.partition("\n")[0], 300)
        message = f"in {library}: {message}" if library else message
        since = rules.removed_in(error.missing) if error.missing else ""
        found = Found(error.file, error.line, name, "error", message, error.text, since)
        return found.explain(known or rules.rules_for_name(error.missing))

    def _refute_edit(self, error: Error) -> bool:
        """An error on an edited line that nothing else explains may be the edit's own."""
        for one in reversed(self.breaks):
            if one.edit and one.file == error.file and error.line in one.edit.lines:
                one.refuted = one_line(error.text, 200)
                one.edits.pop(0)
                return True
        return False

    def _as_removed_name(self, error: Error, trial: Trial, raised: object) -> Found | bool:
        code = self._sources.code(error.file) if not error.library else None
        if code is None or error.file is None:
            return False
        if error.missing and (asked := code.imports_at(error.line)):
            return self._as_removed_import(error, error.file, asked)
        said = {rule.find for rule in rules.rules_for_error(error.text) if rule.is_removal}
        used = code.names_at(error.line) if said or error.missing else []
        gone = [n for n in used if n in said or f"{n}.".startswith(f"{error.missing}.")]
        name = next((n for n in gone if rules.rules_for_name(n)), "".join(gone[-1:]))
        is_method = error.missing.startswith("torch.Tensor.")
        if not (name := error.missing if is_method else name):
            return False
        owner, _, last = name.rpartition(".")
        known, stand_in = rules.rules_for_name(name), StandIn(owner, last)
        is_called = is_method or name in code.calls_at(error.line)
        is_new = stand_in not in self._probed and not any(rule.moved for rule in known)
        if is_called and is_new and self._judge.is_function_in_old(name):
            self._probed.add(stand_in)
            self._probing.append(stand_in)
            return True
        if stand_in in self._probing:
            return True
        found = self._removed(name, error.file, error.line, ())
        return replace(found, error=error.text)

    def _removed(
        self, name: str, file: Path | None, line: int, calls: Sequence[RecordedCall]
    ) -> Found:
        known, since = rules.rules_for_name(name), rules.removed_in(name)
        edits = self._edits(known, file, line, calls)
        message = f"{name} was removed"
        return Found(file, line, name, "error", message, since=since, edits=edits).explain(known)

    def _take_removed_calls(self, trial: Trial) -> bool:
        """Make a break of each line that has called a stand-in."""
        probing, self._probing = self._probing, []
        imported = {s for one in self.breaks if one.error for s in one.stand_ins}
        for calls in trial.rescued.values():
            place, _, raised = calls[0]
            name, file = raised.removeprefix(_STAND_IN_ERROR), self._sources.own(place.file)
            stand_in = next((one for one in trial.plan.stand_ins if str(one) == name), None)
            if stand_in is None or stand_in in imported or place.library:
                continue
            if not self._find(file, place.line, name):
                found = self._removed(name, file, place.line, [call for _, call, _ in calls])
                self.breaks.append(replace(found, stand_ins=[stand_in], is_replayed=True))
                probing.append(stand_in)
        return bool(probing)

    def _as_removed_import(self, error: Error, file: Path, asked: list[str]) -> Found | bool:
        code = self._sources.code(file)
        gone = [name for name in asked if f"{name}.".startswith(f"{error.missing}.")]
        if not gone or code is None:
            return False
        is_module_gone = "No module named" in error.text
        # Python names only the first that a module lacks, so those known to have moved go with it.
        gone += [name for name in asked if name not in gone and rules.rules_for_name(name)]
        moved = {name: next(iter(rules.rules_for_name(name)), None) for name in gone}
        edits = code.import_edit(
            error.line, moved, lambda name: not self._sources.mentions_elsewhere(file, name)
        )
        stand_ins = []
        if all("." in name and self._judge.is_function_in_old(name) for name in gone):
            parts = (name.rpartition(".") for name in gone)
            stand_ins = [StandIn(owner, name, is_module_gone) for owner, _, name in parts]
        name = error.missing if is_module_gone else gone[0]
        found = self._removed(name, file, error.line, ())
        return replace(found, edits=edits, stand_ins=stand_ins, error=error.text)

    def _as_known_error(
        self, error: Error, trial: Trial, raised: tuple[Place, RecordedCall] | None
    ) -> Found | bool:
        known = [rule for rule in rules.rules_for_error(error.text) if not rule.is_removal]
        if raised and raised[0].library:
            return False
        calls = [raised[1]] if raised else []
        places: list[tuple[Path | None, int]] = [(error.file, error.line)]
        if error.file is None:  # It is a launcher's error, about a line that has run.
            places = [
                (path, line)
                for path, data in self._sources.files.items()
                for line, text in enumerate(data.splitlines(), 1)
                if any(rule.first and rule.first.encode() in text for rule in known)
                and line in trial.lines.get(path, {line})
            ]
        for file, line in places:
            if edits := self._edits(known, file, line, calls):
                rule = edits[0].rule
                name = raised[0].name if raised else rule.name
                found = Found(file, line, name, "error", rule.says, error.text, edits=edits)
                found.rescued, found.is_replayed = [raised[0].site] if raised else [], bool(raised)
                return found.explain([rule])
        return False

    def _as_fault_of_package(self, error: Error, trial: Trial, raised: object) -> Found | bool:
        def cures(pin: str) -> bool:
            self._bench.workspace.progress.note(f"Trying {pin}.")
            name = pin.partition("==")[0]
            pins = [other for other in trial.plan.requirements if not other.startswith(f"{name}==")]
            try:
                other = self._bench.run(replace(trial.plan, requirements=[*pins, pin]))
            except BuildError as failure:
                if is_out_of_reach(failure):
                    raise
                return False
            return self._is_past(error, other, trial)

        is_edited = any(
            one.edit
            and one.file == error.file
            and error.line in one.edit.lines
            and error.library == ""
            for one in self.breaks
        )
        try:
            pin = "" if is_edited else self._dependencies.cure(error, cures)
        except MatrixError as failure:  # As with no network. The other breaks are still wanted.
            self.notes.append(f"Other releases could not be tried: {one_line(failure.message)}")
            return False
        if not pin:
            return False
        return replace(self._from_error(error, pin.partition("==")[0]), requirement=pin)

    def _as_early_step(self, error: Error, trial: Trial) -> bool:
        """Before 1.5, autograd did not notice that an optimizer had moved a weight that it kept."""
        steps = {place.site for place, _ in trial.watched.calls if place.name.endswith(".step")}
        if "modified by an inplace operation" not in error.text or steps <= set(trial.plan.sites):
            return False
        other = self._bench.run(replace(trial.plan, sites=[*trial.plan.sites, *steps]))
        found = replace(self._from_error(error, "backward"), sites=sorted(steps), since="1.5")
        return self._is_past(error, other, trial) and self._add(found)


def _call_that_raised(error: Error, trial: Trial) -> tuple[Place, RecordedCall] | None:
    """Return the watched call that an error came from. The script may have caught others."""
    words = " ".join(error.text.split())
    for text, (place, call) in reversed(trial.watched.raised.items()):
        if place.line == error.line and " ".join(text.partition("\n")[0].split())[:80] in words:
            return place, call
    return None
