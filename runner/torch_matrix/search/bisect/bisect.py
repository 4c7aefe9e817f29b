"""A bisect from its flags to its answer: choose the candidates, search, and look closer."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from torch_matrix.backends.cleanup import TempFolder
from torch_matrix.errors import InputError
from torch_matrix.model.case import Case
from torch_matrix.search.bisect.answer import Bisection
from torch_matrix.search.bisect.blame import blame
from torch_matrix.search.bisect.candidates import Candidates
from torch_matrix.search.bisect.commits import Commits
from torch_matrix.search.bisect.days import Days
from torch_matrix.search.bisect.follow import Follow
from torch_matrix.search.bisect.one_value import with_pattern
from torch_matrix.search.bisect.package_releases import PackageReleases
from torch_matrix.search.bisect.prefetch import Prefetch
from torch_matrix.search.bisect.releases import Releases, Where, fixed_environment
from torch_matrix.search.bisect.repository import Repository
from torch_matrix.search.bisection import bisect
from torch_matrix.search.subjects import Subject, choose_cases, subjects_of
from torch_matrix.search.timer import check_can_time
from torch_matrix.search.trials import Trials
from torch_matrix.trials.options import Options
from torch_matrix.workspace import Workspace


@dataclass(frozen=True)
class BisectFlags:
    """The flags of `matrix bisect` that say what is searched, and what is followed."""

    case: str
    good: str
    bad: str
    where: Where
    gpu: str = "all"
    package: str = ""
    git: bool = False
    date: bool = False
    test: str = ""
    value: str = ""
    slower: float | None = None

    def __post_init__(self) -> None:
        if sum(map(bool, (self.package, self.git, self.date))) > 1:
            raise InputError("a bisect moves one thing", "Give one of --package, --git and --date.")
        if self.test and (self.value or self.slower is not None):
            raise InputError(
                "--test cannot go with --value or --slower",
                "Select the test in the command: `-- pytest tests/test_a.py::test_b`.",
            )
        if self.slower is not None and not 1.05 <= self.slower <= 1e6:
            raise InputError(f"--slower cannot be {self.slower:g}", "Give a factor from 1.05 up.")

    @property
    def moves_torch(self) -> bool:
        return self.package.lower() in ("", "torch") and not self.git and not self.date


def run_bisect(trials: Trials, flags: BisectFlags) -> Bisection:
    workspace = trials.workspace
    chosen = choose_cases(workspace, [flags.case] if flags.case else [])
    if len(names := dict.fromkeys(case.name for case, _ in chosen)) > 1:
        remedy = f"Name one: {', '.join(names)}."
        raise InputError(f"{flags.case!r} matches {len(names)} cases", remedy)
    case = with_pattern(chosen[0][0], flags.value)
    with _candidates(workspace, flags, case) as candidates:
        trials.reuses_table = flags.moves_torch
        cases = [(case, params) for _, params in chosen]
        subjects = subjects_of(workspace, cases, {candidates.backend}, flags.gpu)
        found = _search(trials, flags, candidates, subjects)
        while found.boundary and (finer := found.candidates.within(found.boundary)):
            same_test = replace(flags, test=found.test)
            try:
                inner = _search(trials, same_test, finer, [found.subject])
            except InputError:  # The branch by itself does not show the change.
                inner = None
            if not inner or not inner.boundary or inner.signature != found.signature:
                found.notes.append("It is a merge, and its branch alone does not show the change.")
                break
            outer = {name: seen for name, seen in found.tried.items() if name not in inner.tried}
            found = replace(inner, tried=outer | inner.tried, others=found.others)
        if found.boundary:
            found.notes += found.candidates.notes(found.boundary)
    return found


@contextmanager
def _candidates(workspace: Workspace, flags: BisectFlags, case: Case) -> Iterator[Candidates]:
    good, bad = flags.good, flags.bad
    if flags.moves_torch:
        yield Releases(workspace, good, bad, flags.where)
        return
    base = fixed_environment(workspace, flags.where)
    if flags.package:
        yield PackageReleases(workspace, flags.package, good, bad, base)
    elif flags.date:
        yield Days(workspace, good, bad, base)
    else:
        repository = Repository(workspace.spec.folder)
        repository.check_is_clean()
        # The nodes of a cluster see the results folder, and not this machine's /tmp.
        shared = workspace.store("bisect").folder if workspace.executor.queue else None
        checkouts = TempFolder(shared)
        try:
            yield Commits(repository, good, bad, base, case, checkouts.path)
        finally:
            checkouts.remove()


def _search(
    trials: Trials, flags: BisectFlags, candidates: Candidates, subjects: Sequence[Subject]
) -> Bisection:
    found = _follow(trials, flags, candidates, subjects)
    oracle, cell_of = found.oracle, partial(candidates.cell, found.subject)
    prefetch = Prefetch(trials.workspace, candidates)
    try:
        # A build would disturb the measurement of a time.
        prepare = None if found.is_timed else prefetch.prepare
        answer = bisect(candidates.names, cell_of, oracle, prepare, candidates.already_here())
    finally:
        prefetch.stop()
    found.boundary, found.confirmed = answer.boundary, answer.confirmed
    oldest_first = answer.tried[::-1] if candidates.is_backwards else answer.tried
    found.tried = {name: oracle.evidence(cell_of(name)) for name in oldest_first}
    if found.boundary and candidates.moves_packages:
        between = oracle.between(cell_of(found.boundary.good), cell_of(found.boundary.bad))
        found.blame = blame(trials.workspace, candidates, found.subject, found.boundary, between)
    return found


def _follow(
    trials: Trials, flags: BisectFlags, candidates: Candidates, subjects: Sequence[Subject]
) -> Bisection:
    sampler, value = trials.sampler(), flags.value.partition("=")[0]
    if trials.options.repeat == 1:
        sampler.seconds_left = 0
    if flags.slower:
        check_can_time(trials.workspace)
    follow = Follow(sampler, candidates, subjects)
    if flags.slower:
        return follow.time(trials, flags.slower, value)
    return follow.value(value) if value else follow.failure(flags.test)


def command_to_repeat(
    workspace: Workspace,
    flags: BisectFlags,
    options: Options,
    found: Bisection,
    file: Path | None,
) -> str:
    """Return the command that runs the two deciding candidates again."""
    subject, candidates, where = found.subject, found.candidates, flags.where
    names_backend = flags.moves_torch or where.torch
    values = {
        "--package": "" if flags.moves_torch else candidates.package,
        "--git": flags.git,
        "--date": flags.date,
        "--good": found.boundary.good if found.boundary else candidates.names[0],
        "--bad": found.boundary.bad if found.boundary else candidates.names[-1],
        "--env": where.env,
        "--torch": where.torch,
        "--backend": candidates.backend if names_backend else "",
        "--gpu": subject.column.name if subject.column.is_gpu else "none",
        "--cuda": candidates.cuda if isinstance(candidates, Releases) else where.cuda,
        "--python": where.python,
        "--test": found.test,
        "--value": flags.value,
        "--slower": flags.slower and f"{min(flags.slower, _least_factor(found)):g}",
        "-f": file,
        "--repeat": options.repeat,
        "--isolation": "fresh" if options.fresh else None,
    }
    case = flags.case
    if case and not case.endswith("]"):
        case += subject.label.removeprefix(subject.case.name)
    words = [case] if case else []
    for flag, value in values.items():
        if value:
            words += [flag] if value is True else [flag, str(value)]
    given = list(workspace.spec.arguments)
    return shlex.join(["matrix", "bisect", *words, "--rerun", *given])


def _least_factor(found: Bisection) -> float:
    """Return a factor that the boundary's two sides are sure to reach."""
    return max(round(found.ratio.low, 2), 1.05) if found.ratio else float("inf")
