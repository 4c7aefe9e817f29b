"""Finds what an error comes from, and a way past it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from torch_matrix.search.trace.messages import Place, RecordedCall
from torch_matrix.search.upgrade import rules
from torch_matrix.search.upgrade.bench import Bench, StandIn, Trial
from torch_matrix.search.upgrade.breaks import Breaks, Found
from torch_matrix.search.upgrade.dependencies import Dependencies
from torch_matrix.search.upgrade.errors import Error
from torch_matrix.util.text import one_line
from torch_matrix.util.versions import package_name

_STAND_IN_ERROR = "RemovedError: "


class Failures:
    """Tries an edit, then another release of a package, then the old side's result."""

    def __init__(self, bench: Bench, breaks: Breaks, dependencies: Dependencies) -> None:
        self._bench, self._breaks = bench, breaks
        self._sources, self._judge = bench.sources, bench.judge
        self._dependencies = dependencies
        #: The removed functions whose calls a run has been asked to collect.
        self._probed: set[StandIn] = set()
        #: Errors of the last run that were not seen without our watching and help.
        self.doubtful: list[Error] = []

    def get_past(self, error: Error, trial: Trial) -> bool:
        """Find a way past an error. Return whether there is one."""
        raised = _call_that_raised(error, trial)
        if raised and self._sources.own(raised[0].file) != error.file:
            raised = None
        for way in (self._as_removed_name, self._as_known_error, self._as_fault_of_package):
            found = way(error, trial, raised)
            if found is True or (found and found.has_way_past and self._breaks.add(found)):
                return True
        if raised and self._judge.fails_only_in_new(raised[1]):
            found = self._from_error(error, raised[0].name, raised[0].library)
            if self._breaks.add(replace(found, rescued=[raised[0].site])):
                return True
        return self._refute_edit(error) or self._as_early_step(error, trial)

    def take_dead_ends(self, errors: list[Error], trial: Trial) -> None:
        """List the errors with no way past, unless our watching or our help may have made them."""
        errors = [e for e in errors if not any(one.is_about(e) for one in self._breaks.all)]
        sure = {e.key for e in errors if e.missing or rules.rules_for_error(e.text)}
        if len(sure) < len(errors) and not trial.plan.is_helped:
            sure |= {error.key for error in self._bench.errors_unwatched(trial.plan)}
        self._breaks.all += [self._from_error(e, e.text) for e in errors if e.key in sure]
        self.doubtful = [error for error in errors if error.key not in sure]

    def take_failed_build(self, error: Error) -> None:
        message, advice = one_line(error.text, 300), "matrix edits no compiled code and no build"
        found = Found(error.file, error.line, "build", "error", message, error.text, advice=advice)
        self._breaks.all.append(found)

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
        for one in reversed(self._breaks.all):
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
            self._breaks.probing.append(stand_in)
            return True
        if stand_in in self._breaks.probing:
            return True
        found = self._removed(name, error.file, error.line, ())
        return replace(found, error=error.text)

    def _removed(
        self, name: str, file: Path | None, line: int, calls: Sequence[RecordedCall]
    ) -> Found:
        known, since = rules.rules_for_name(name), rules.removed_in(name)
        edits = self._breaks.edits(known, file, line, calls)
        message = f"{name} was removed"
        return Found(file, line, name, "error", message, since=since, edits=edits).explain(known)

    def take_removed_calls(self, trial: Trial) -> bool:
        """Make a break of each line that has called a stand-in."""
        probing, self._breaks.probing = self._breaks.probing, []
        imported = {s for one in self._breaks.all if one.error for s in one.stand_ins}
        for calls in trial.rescued.values():
            place, _, raised = calls[0]
            name, file = raised.removeprefix(_STAND_IN_ERROR), self._sources.own(place.file)
            stand_in = next((one for one in trial.plan.stand_ins if str(one) == name), None)
            if stand_in is None or stand_in in imported or place.library:
                continue
            if not self._breaks.find(file, place.line, name):
                found = self._removed(name, file, place.line, [call for _, call, _ in calls])
                self._breaks.all.append(replace(found, stand_ins=[stand_in], is_replayed=True))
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
        if raised and (made_at := raised[0].made_at):
            places.append((self._sources.own(made_at[0]), made_at[1]))
        if error.file is None:  # It is a launcher's error, about a line that has run.
            places = [
                (path, line)
                for path, data in self._sources.files.items()
                for line, text in enumerate(data.splitlines(), 1)
                if any(rule.first and rule.first.encode() in text for rule in known)
                and line in trial.lines.get(path, {line})
            ]
        for file, line in places:
            if edits := self._breaks.edits(known, file, line, calls):
                rule = edits[0].rule
                name = raised[0].name if raised else rule.name
                found = Found(file, line, name, "error", rule.says, error.text, edits=edits)
                found.rescued, found.is_replayed = [raised[0].site] if raised else [], bool(raised)
                return found.explain([rule])
        return False

    def _as_fault_of_package(self, error: Error, trial: Trial, raised: object) -> Found | bool:
        is_edited = any(
            one.edit
            and one.file == error.file
            and error.line in one.edit.lines
            and error.library == ""
            for one in self._breaks.all
        )
        cure = not is_edited and self._dependencies.cure(
            self._bench, trial.plan, error.library, lambda other: other.is_past(error, trial), error
        )
        if not cure:
            return False
        return replace(self._from_error(error, package_name(cure.pin)), requirement=cure.pin)

    def _as_early_step(self, error: Error, trial: Trial) -> bool:
        """Before 1.5, autograd did not notice that an optimizer had moved a weight that it kept."""
        steps = {place.site for place, _ in trial.watched.calls if place.name.endswith(".step")}
        if "modified by an inplace operation" not in error.text or steps <= set(trial.plan.sites):
            return False
        other = self._bench.run(replace(trial.plan, sites=[*trial.plan.sites, *steps]))
        found = replace(self._from_error(error, "backward"), sites=sorted(steps), since="1.5")
        return other.is_past(error, trial) and self._breaks.add(found)


def _call_that_raised(error: Error, trial: Trial) -> tuple[Place, RecordedCall] | None:
    """Return the watched call that an error came from. The script may have caught others."""
    words = " ".join(error.text.split())
    for text, (place, call) in reversed(trial.watched.raised.items()):
        if place.line == error.line and " ".join(text.partition("\n")[0].split())[:80] in words:
            return place, call
    return None
