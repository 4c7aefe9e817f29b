"""The answer of a diff in a sentence, and what to do about it."""

import shlex

from runner.analysis.differences import ABSENT, Difference, Side, is_public
from runner.analysis.endings import Ending
from runner.analysis.wording import listed
from runner.experiments.causes import Explanation
from runner.experiments.diff import Diff
from runner.experiments.moves import THREAD_VARIABLES, Change, entries
from runner.redact import without_credentials
from runner.report.text import counted

_NAMES = {"cuda": "CUDA", "python": "Python", "shm_size": "/dev/shm", "network": "the network"}


def visible(differences: list[Difference]) -> list[Difference]:
    return [difference for difference in differences if difference.kind != "inherited"]


def causes(diff: Diff) -> list[Change]:
    return list(dict.fromkeys(change for found in diff.explanations for change in found.changes))


def is_the_container(diff: Diff) -> bool | None:
    """None where the diff is not of a container against a host, or could not tell."""
    if diff.sides[0].in_container == diff.sides[1].in_container:
        return None
    if any(change.kind in ("setting", "limit") for change in causes(diff)):
        return True
    if diff.explanations:
        return False if all(found.changes for found in diff.explanations) else None
    return None if _flaky(diff) else False


def _flaky(diff: Diff) -> list[str]:
    return [subject.title for subject, (a, b) in diff.endings.items() if a.flaky or b.flaky]


def verdict(diff: Diff) -> str:
    missed = [
        subject.title
        for subject, pair in diff.endings.items()
        if {ending.trouble and ending.trouble.status for ending in pair}
        not in ({None}, {"skipped"})
    ]
    return _finding(diff) + (f" {_some(missed)} could not be compared." if missed else "")


def _finding(diff: Diff) -> str:
    across = diff.sides[0].in_container != diff.sides[1].in_container
    lopsided = _flaky_on_one_side(diff)
    if not diff.explanations:
        if lopsided:
            return f"{lopsided} No steady case differs, so no cause was looked for."
        if flaky := _flaky(diff):
            verb = "are" if flaky[1:] else "is"
            return f"Nothing is to blame: {_some(flaky)} {verb} flaky, and no steady case differs."
        what = "container" if across else "environment"
        number = counted(len(visible(diff.differences)), "difference")
        return f"The {what} does not matter: {number}, the same outcomes in {_runs(diff)} a side."

    sentences = []
    facts = dict.fromkeys(_fact(c, found) for found in diff.explanations for c in found.changes)
    if facts:
        lead = {True: "The container matters", False: "It is not the container"}
        container = is_the_container(diff)
        opening = "The environment matters" if container is None else lead[container]
        sentences.append(f"{opening}: {listed(list(facts), 'and')}.")
    if unexplained := [found for found in diff.explanations if not found.changes]:
        titles = [subject.title for found in unexplained for subject in found.subjects]
        names = list(dict.fromkeys(d.name for f in unexplained for d in visible(f.remaining)))
        left = f"What remains: {_some(names, 8)}." if names else "No recorded difference remains."
        sentences.append(
            f"The outcomes of {_some(titles)} differ, and nothing that could be moved flips them. "
            + left
        )
    return " ".join(filter(None, [*sentences, lopsided]))


def _runs(diff: Diff) -> str:
    """How often each cell that was compared ran."""
    pairs = (pair for pair in diff.endings.values() if not any(e.trouble for e in pair))
    counts = {len(ending.results) for pair in pairs for ending in pair}
    return "at least " * (len(counts) > 1) + counted(min(counts), "run")


def _flaky_on_one_side(diff: Diff, most: int = 3) -> str:
    sentences = []
    for subject, pair in diff.endings.items():
        if pair[0].flaky != pair[1].flaky and not any(ending.trouble for ending in pair):
            here, there = (0, 1) if pair[0].flaky else (1, 0)
            sentences.append(
                f"{subject.title} is flaky in {diff.sides[here].env.name} only: it failed "
                f"{_failed(pair[here])} runs there, and {_failed(pair[there])} in "
                f"{diff.sides[there].env.name}."
            )
    if rest := len(sentences[most:]):
        verb = "is" if rest == 1 else "are"
        sentences[most:] = [f"{counted(rest, 'more cell')} {verb} flaky on one side only."]
    return " ".join(sentences)


def _failed(ending: Ending) -> str:
    return f"{sum(result.status != 'pass' for result in ending.results)} of {len(ending.results)}"


def _some(names: list[str], most: int = 3) -> str:
    return listed(names[:most] + [f"{len(names) - most} more"] * (len(names) > most), "and")


def _fact(change: Change, found: Explanation) -> str:
    side, other = found.sides[found.ailing], found.sides[1 - found.ailing]
    name, here, there = _NAMES.get(change.name, change.name), side.env.name, other.env.name
    ours, theirs = (change.difference.shown[n] for n in (found.ailing, 1 - found.ailing))
    if change.entry:
        has = "holds" if change.entry in entries(change.name, side) else "lacks"
        return f"{name} {has} {without_credentials(change.entry)} in {here}"
    if change.kind in ("build", "package"):
        if ABSENT in (ours, theirs):
            return f"only {there if ours == ABSENT else here} has {name}"
        return f"{here} has another {name} ({ours}, against {theirs})"
    if change.kind in ("variable", "inherited"):
        if "unset" in (ours, theirs):
            return f"{name} is set only in {there if ours == 'unset' else here}"
        if not is_public(name, side) or not is_public(name, other):
            return f"{name} has another value in {here}"
    name = f"the {name} limit" if change.kind == "limit" else name
    return f"{name} is {ours} in {here}, against {theirs}"


def remedy(diff: Diff) -> str:
    sentences: dict[str, None] = {}
    for found in diff.explanations:
        if not found.changes:
            continue
        side, other = found.sides[found.ailing], found.sides[1 - found.ailing]
        steps = listed([_step(change, found, side, other) for change in found.changes], "and")
        a, b = diff.endings[found.subjects[0]]
        aim = "In" if a.passes != b.passes else f"For the outcome of {other.env.name} in"
        sentences[f"{aim} {side.env.name}, {steps}."] = None
    return " ".join(sentences)


def _step(change: Change, found: Explanation, side: Side, other: Side) -> str:
    name, wanted = change.name, change.difference.shown[1 - found.ailing]
    if change.entry:
        entry = without_credentials(change.entry)
        has = change.entry in entries(name, side)
        return f"take {entry} out of {name}" if has else f"add {entry} to {name}"
    if change.kind in ("variable", "inherited"):
        if name not in other.variables:
            return f"unset {name}"
        public = is_public(name, other)
        return (
            f"set {name}={shlex.quote(wanted)}"
            if public
            else f"set {name} as {other.env.name} does"
        )
    if change.kind == "limit":
        limit = other.stack["limits"][name]
        flag = f"run with --ulimit {name}={limit}"
        return flag if side.in_container else f"set the {name} limit to {wanted}"
    if change.kind == "package":
        return f"uninstall {name}" if wanted == ABSENT else f"install {name}=={wanted}"
    if change.kind == "build":
        build = "the CPU build" if wanted == "cpu" else f"the build of torch for CUDA {wanted}"
        return f"use {build}" if name == "cuda" else f"use {_NAMES.get(name, name)} {wanted}"
    if name == "threads":
        return f"set {' and '.join(THREAD_VARIABLES)} to {wanted}"
    if name in ("shm_size", "memory") and side.in_container:
        size = (name == "shm_size" and found.enough_shm) or other.stack[name]
        amount = f"{size >> 30}g" if size % (1 << 30) == 0 else f"{-(-size >> 20)}m"
        return f"run with --{name.replace('_', '-')}={amount}"
    if name == "network":
        return f"turn the network {wanted}"
    return f"set {_NAMES.get(name, name)} to {wanted}"
