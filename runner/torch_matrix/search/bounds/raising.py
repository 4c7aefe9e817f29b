"""Raises the bounds that are to blame, on one Python, until all the lowest releases pass."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from packaging.version import Version

from torch_matrix.analysis.wording import listed
from torch_matrix.errors import MatrixError
from torch_matrix.model.cell import Cell
from torch_matrix.search.bisection import bisect
from torch_matrix.search.bounds.environments import Choice, Environments, is_fixed_by_torch, is_pin
from torch_matrix.search.bounds.suite import FLAKY, Failure, SuiteRuns, passing, short_name
from torch_matrix.search.narrowing import Narrowing
from torch_matrix.search.oracle import Verdict
from torch_matrix.util.text import counted, one_line
from torch_matrix.util.versions import has_lower_bound, package_name
from torch_matrix.uv import lacks_wheels, names_python


@dataclass
class Evidence:
    """What was seen of one bound."""

    #: Why it is false: the reason for which it was last raised.
    false_because: str = ""
    #: What kept some of its releases from being judged.
    doubts: list[str] = field(default_factory=list)
    #: The pins that it works only with.
    needs: list[str] = field(default_factory=list)


class WrongPythonError(Exception):
    """No releases work on this Python."""

    def __init__(self, reason: str, is_proven: bool) -> None:
        super().__init__(reason)
        self.reason, self.is_proven = reason, is_proven


class Raising:
    """Holds the lowest release of each package that is not yet ruled out."""

    def __init__(self, envs: Environments, suite: SuiteRuns) -> None:
        self.envs, self._suite = envs, suite
        self.lowest: dict[str, Version] = {}
        self.pins: frozenset[str] = frozenset()
        #: By package; `python` has the doubts that no package accounts for.
        self.evidence: defaultdict[str, Evidence] = defaultdict(Evidence)

    def search(self) -> None:
        """Return once every one of `choices` has been seen to pass."""
        self._start()
        while not all(map(self._passes, self.choices())):
            pass

    def choices(self) -> list[Choice]:
        """Return all the lowest releases together; in several groups, if they rule each other out.

        Where matrix pins a package for torch, its users get a newer one. That is tried too.
        """
        self._raise_past_conflicts()
        groups = [Choice(pins=self.pins).holding(self.lowest)]
        if self.envs.conflict(groups[0]):
            groups = self._groups()
        pinned = set(map(package_name, self.envs.pins_for(groups[0])))
        return list(dict.fromkeys([*groups, groups[0].changed(pinned)]))

    def _start(self) -> None:
        envs = self.envs
        if reason := envs.conflict(Choice(), with_any_torch=True):
            raise WrongPythonError(_facts_of(reason), is_proven=not lacks_wheels(reason))
        if not envs.installable("torch") or envs.conflict(Choice()):
            torch = f"torch {envs.fixed.torch}" if envs.fixed.torch else "the allowed torch"
            raise WrongPythonError(f"{torch} cannot be installed with the project", False)
        for name, asked in envs.declared.items():
            if not has_lower_bound(str(asked.specifier)):
                continue
            doubts = self.evidence[name].doubts
            if name == "torch" and envs.fixed.torch:
                if envs.published(name)[:1] != envs.installable(name):
                    doubts.append("--torch keeps earlier releases from being tried")
            elif name != "torch" and is_fixed_by_torch(name):
                doubts.append("each torch brings its own")
            elif not (releases := envs.installable(name)):
                doubts.append(f"no index has a wheel of it for Python {envs.python}")
            else:
                self.lowest[name] = releases[0]
                if before := [release for release in envs.published(name) if release < releases[0]]:
                    doubts.append(f"{_span(before)}: no wheel for Python {envs.python}")

    def _raise_past_conflicts(self) -> None:
        """Raise each package that the other requirements keep from its lowest release."""
        before: dict[str, Version] = {}
        while self.lowest != before and self.envs.conflict(Choice().holding(self.lowest)):
            before = dict(self.lowest)
            for name in list(self.lowest):
                self._raise_until_it_resolves(name)

    def _raise_until_it_resolves(self, name: str) -> None:
        envs = self.envs

        def conflict(release: Version, with_any_torch: bool = False) -> str:
            return envs.conflict(Choice().holding({name: release}), with_any_torch)

        if not (reason := conflict(self.lowest[name])):
            return
        releases = self._releases(name, up_to=envs.newest(name, Choice()))
        first = bisect_left(releases, True, key=lambda release: not conflict(release))
        # This Python, or the torch of --torch, may be all that stands in the way.
        proof = conflict(releases[0], with_any_torch=True)
        if proof and not lacks_wheels(proof) and not names_python(proof) and releases[first:]:
            self._refute(name, releases[first], _facts_of(proof))
        else:
            self.evidence[name].doubts.append(f"{_span(releases[:first])}: {_facts_of(reason)}")
            self._move(name, releases[first:])

    def _refute(self, name: str, lowest: Version, reason: str) -> None:
        evidence = self.evidence[name]
        evidence.false_because, evidence.doubts = reason, []  # They were about earlier releases.
        self.lowest[name] = lowest
        self.envs.require(name, lowest)

    def _groups(self) -> list[Choice]:
        groups: list[Choice] = []
        for name, release in self.lowest.items():
            for index, group in enumerate(groups):
                if not self.envs.conflict(group.holding({name: release})):
                    groups[index] = group.holding({name: release})
                    break
            else:
                groups.append(Choice(pins=self.pins).holding({name: release}))
        return groups

    def _passes(self, choice: Choice) -> bool:
        """Run a choice. If it does not pass, take one step towards one that does."""
        env = self.envs.environment(choice)
        if self._suite.run(env).status == "unavailable":
            self._step_round(choice)
            return False
        failure = self._suite.failure(env)
        if failure and not self._mend(choice, failure):
            self._suite.ignored[failure.test] = FLAKY
        return failure is None

    def _step_round(self, choice: Choice) -> None:
        """Go on with a later release of the package that could not be installed."""
        envs = self.envs
        env, causes = envs.environment(choice), []
        if envs.trouble(choice):
            causes = _causes(choice, [], lambda changed: not envs.trouble(changed))
        elif self._suite.run_again(env).status != "unavailable":
            return  # The trouble has passed.
        if not causes:
            message = self._suite.run(env).message
            raise WrongPythonError(one_line(message, 300), is_proven=False)
        name = causes[-1]
        releases, doubts = self._releases(name), self.evidence[name].doubts
        step = 2 ** len(doubts)  # Releases that cannot be installed come in runs.
        reason = one_line(envs.trouble(choice.changed(causes[:-1])), 200)
        doubts.append(f"{releases[0]} could not be installed: {reason}")
        self._move(name, releases[step:] or releases[1:][-1:])

    def _mend(self, choice: Choice, failure: Failure) -> bool:
        """Raise a bound or add a pin. Return False if repeats show the failure to be chance."""
        envs, oracle = self.envs, failure.oracle
        pins = [pin for pin in envs.pins_for(choice) if pin not in choice.pins]
        causes = _causes(choice, pins, lambda changed: self._judge(failure, changed))
        if not causes:
            return self._blame_python(choice.changed([*pins, *choice.releases]), failure)
        # Of several, one may be there only because it keeps another old. Its turn comes later.
        own = [c for c in causes if not is_pin(c) and not self._holds_back(c, causes, choice)]
        cause = (own or causes)[-1]
        bad = choice.changed([other for other in causes if other != cause])
        if not is_pin(cause):
            return self._raise(cause, bad, failure)
        cells = (self._cell(failure, one) for one in (bad.changed([cause]), bad))
        if not oracle.tells_apart(*cells) or not oracle.is_steady:
            return False
        self.pins |= {cause}
        needing = _causes(bad, [], lambda changed: self._judge(failure, changed))
        self.evidence[needing[-1] if needing else "torch"].needs.append(cause)
        return True

    def _holds_back(self, name: str, causes: list[str], choice: Choice) -> bool:
        """Return whether a package's release keeps any of the other causes from its newest."""
        others, newest = [cause for cause in causes if cause != name], self.envs.newest
        held, freed = choice.changed(others), choice.changed(causes)
        return any(newest(other, held) != newest(other, freed) for other in others)

    def _raise(self, name: str, bad: Choice, failure: Failure) -> bool:
        """Find the first release of a package on which a test no longer fails."""
        envs = self.envs
        newest = Version(Version(envs.installed(bad.changed([name]))[name]).public)
        later = [release for release in self._releases(name, up_to=newest) if release != newest]
        names = [str(release) for release in reversed([*later, newest])]

        def at(release: str) -> Choice:
            return bad.holding({name: Version(release)})

        found = bisect(names, lambda release: self._cell(failure, at(release)), failure.oracle)
        if not failure.oracle.is_steady:
            return False
        if not (found.boundary and found.confirmed):
            raise MatrixError(
                f"{failure.describe(envs.environment(bad))} comes with the lowest {name}, and "
                "no release of it could be shown to end that"
            )
        last = at(found.boundary.bad)
        reason = failure.describe(envs.environment(last)) + self._only_beside(name, last, failure)
        self._refute(name, Version(found.boundary.good), reason)
        if unknown := sorted(map(Version, found.boundary.unknown)):
            self.evidence[name].doubts.append(f"{_span(unknown)} could not be tried")
        return True

    def _only_beside(self, name: str, bad: Choice, failure: Failure) -> str:
        """Name the old packages without which a release does not fail, if there are any."""
        others = [other for other in bad.releases if other not in (name, "torch")]
        narrowing = Narrowing[str](lambda freed: self._judge(failure, bad.changed(freed)))
        partners = [f"{other} {bad.releases[other]}" for other in narrowing.causes(others)]
        return f"; only beside {listed(partners, 'or')}" if partners else ""

    def _blame_python(self, newest: Choice, failure: Failure) -> bool:
        """The newest releases fail on this Python, and not on a later one."""
        good, bad = failure.cell(self._suite.newest), self._cell(failure, newest)
        oracle = failure.oracle
        if oracle.judge(bad) is None:
            raise MatrixError(
                f"{short_name(failure.test) or 'the command'} fails on the lowest releases, and "
                f"{bad.env.name} could not be tried: {oracle.evidence(bad).result.message}"
            )
        if oracle.judge(bad) or not oracle.tells_apart(good, bad) or not oracle.is_steady:
            return False
        raise WrongPythonError(failure.describe(bad.env), is_proven=True)

    def doubt_all(self, reason: str) -> None:
        for name in ["python", *self.envs.declared]:
            self.evidence[name].doubts.append(reason)

    def doubt_tests_not_run(self) -> bool:
        """Find the packages whose lowest release keeps tests from running. Say if any does."""
        missing = {c: self._suite.tests_not_run(self.envs.environment(c)) for c in self.choices()}
        for choice, tests in missing.items():
            self._explain_not_run(choice, tests)
        return any(missing.values())

    def _explain_not_run(self, choice: Choice, missing: dict[str, str]) -> None:
        envs, suite = self.envs, self._suite
        done = passing(suite.whole(envs.environment(choice)))

        def passing_on(changed: Choice) -> set[str]:
            return passing(suite.run(envs.environment(changed), without=done))

        # A test's id may hold an address or a random number, and then is new in every run.
        lasting = passing(suite.run(suite.newest, without=done)) if missing else set()
        left = [test for test in missing if test in lasting]
        while left:
            causes = _causes(choice, [], lambda changed: left[0] in passing_on(changed))
            found = passing_on(choice.changed(causes or choice.releases))
            tests = [test for test in left if (test in found) == bool(causes)]
            reason = one_line(f"{short_name(tests[0])}: {missing[tests[0]]}", 160)
            for name in causes or ["python"]:
                doubt = f"{counted(len(tests), 'test')} ran only on later releases; {reason}"
                self.evidence[name].doubts.append(doubt)
            left[:] = [test for test in left if test not in tests]

    def _cell(self, failure: Failure, choice: Choice) -> Cell:
        return failure.cell(self.envs.environment(choice))

    def _judge(self, failure: Failure, choice: Choice) -> Verdict:
        return failure.oracle.judge(self._cell(failure, choice))

    def _releases(self, name: str, up_to: Version | None = None) -> list[Version]:
        """Return a package's releases from the lowest that is not ruled out."""
        later = [release for release in self.envs.installable(name) if release > self.lowest[name]]
        return [self.lowest[name], *(r for r in later if up_to is None or r <= up_to)]

    def _move(self, name: str, releases: Sequence[Version]) -> None:
        """Go on with the first of these releases; with none, leave the package to the resolver."""
        if releases:
            self.lowest[name] = releases[0]
        else:
            del self.lowest[name]


def _causes(choice: Choice, pins: list[str], is_cured: Callable[[Choice], Verdict]) -> list[str]:
    """Return the fewest pins to add and packages to free that cure a choice.

    torch comes last, and is freed only if the others do not suffice, since that costs a download.
    """
    narrowing = Narrowing[str](lambda changes: is_cured(choice.changed(changes)))
    cheap = [*pins, *(name for name in choice.releases if name != "torch")]
    found = narrowing.causes(cheap)
    if not found and "torch" in choice.releases:
        found = narrowing.causes([*cheap, "torch"])
    return found


def _span(releases: Sequence[Version]) -> str:
    return " to ".join(dict.fromkeys(map(str, (releases[0], releases[-1]))))


def _facts_of(conflict: str) -> str:
    """Shorten the resolver's proof to the facts that it starts from."""
    facts = conflict.removeprefix("Because ").partition(", we can conclude")[0]
    return one_line(facts, 200)
