"""The answer of a diff in a sentence, and what to do about it."""

import shlex

from torch_matrix.analysis.curves import NO_PROOF, show_number
from torch_matrix.analysis.differences import ABSENT, Difference, Side, is_public
from torch_matrix.analysis.ratios import Ratio, what_is_timed
from torch_matrix.analysis.traceable import is_traceable
from torch_matrix.analysis.wording import listed, some
from torch_matrix.search.diff.causes import Explanation
from torch_matrix.search.diff.cell_runs import CellRuns, differ, is_compared
from torch_matrix.search.diff.diff import Diff
from torch_matrix.search.diff.moves import THREAD_VARIABLES, Change, entries
from torch_matrix.search.subjects import Subject
from torch_matrix.util.redact import without_credentials
from torch_matrix.util.text import counted, one_line

#: Of each kind of difference, so many cells get a sentence.
_MOST_SAID = 3
_NAMES = {"cuda": "CUDA", "python": "Python", "shm_size": "/dev/shm", "network": "the network"}


def visible(differences: list[Difference]) -> list[Difference]:
    return [difference for difference in differences if difference.kind != "inherited"]


def causes(diff: Diff) -> list[Change]:
    return list(dict.fromkeys(change for found in diff.explanations for change in found.changes))


def is_the_container(diff: Diff) -> bool | None:
    """Whether the container is the cause; None if there is none, or the diff cannot tell."""
    if diff.sides[0].in_container == diff.sides[1].in_container:
        return None
    if any(change.kind in ("setting", "limit") for change in causes(diff)):
        return True
    if diff.explanations:
        return False if all(found.changes for found in diff.explanations) else None
    return False if _all_alike(diff) else None


def _all_alike(diff: Diff) -> bool:
    """Return whether every cell was compared, and none differs in any way."""
    other_output = any(output.differs for output in diff.printed.values())
    left_out = diff.not_compared or diff.one_sided_tests or diff.times.left_out
    return not (diff.explanations or diff.flaky or left_out or other_output or diff.other_memory)


def verdict(diff: Diff) -> str:
    """Say what differs, then what is still open."""
    sentences = [*_other_numbers(diff), *_other_times(diff), *_steady_differences(diff)]
    sentences += [*_flaky_on_one_side(diff), *_other_output(diff)]
    flaky = [subject for subject in diff.flaky if subject not in diff.flaky_on_one_side]
    if flaky:
        sentences.append(_flaky(diff, flaky, alone=not sentences))
    if not sentences:
        sentences.append(_no_difference(diff))
    sentences += _differing_tests(diff) + _other_memory(diff)
    if diff.times.left_out:
        titles = _titles(diff.times.left_out)
        sentences.append(f"The time or memory of {titles} may differ: --time measures it.")
    if diff.unconfirmed:
        runs = counted(min(len(diff.pairs[s][0].results) for s in diff.unconfirmed), "run")
        sentences.append(f"With {runs} a side, chance is not ruled out: raise --repeat.")
    if diff.not_compared:
        sentences.append(f"{_titles(diff.not_compared)} could not be compared.")
    return " ".join(sentences)


def _no_difference(diff: Diff) -> str:
    numbers = any(output.compared for output in diff.printed.values())
    values = any(a.names and is_compared(a, b) for a, b in diff.pairs.values())
    same = f"the same outcomes in {_runs(diff)} a side"
    if diff.not_compared:
        only = "" if numbers or values else " (only statuses were compared)"
        return f"The cells that ran on both sides agree{only}: {same}."
    if diff.times.left_out or diff.other_memory:
        return f"The two sides have {same}."
    if diff.one_sided_tests:
        return f"The tests that ran on both sides agree: {same}."
    across = diff.sides[0].in_container != diff.sides[1].in_container
    what = "container" if across else "environment"
    number = counted(len(visible(diff.differences)), "difference")
    sentence = f"The {what} does not matter: {number}, {same}."
    if diff.times.is_asked and any(not turns.failed for turns in diff.times.turns.values()):
        sentence += " No difference in time was shown."
    if numbers:
        return f"{sentence} The printed numbers that repeat from run to run are the same too."
    if values:
        return f"{sentence} Only statuses and recorded values were compared."
    return f"{sentence} Only statuses were compared, and no numbers."


def _flaky(diff: Diff, subjects: list[Subject], alone: bool) -> str:
    """Say that cells are flaky, without naming a side."""
    titles = some([_title(diff, subject) for subject in subjects])
    flaky = f"{titles} {'are' if subjects[1:] else 'is'} flaky"
    if not all(side_runs.flaky for subject in subjects for side_runs in diff.pairs[subject]):
        return f"{flaky}, in too few runs to tell a side from chance: raise --repeat."
    if alone:
        return f"Nothing is to blame: {flaky} on both sides, and no steady case differs."
    return f"{flaky} on both sides."


def _other_numbers(diff: Diff) -> list[str]:
    sentences = []
    for subject, (name, *_) in list(diff.drifting.items())[:_MOST_SAID]:
        a, b = (
            f"{show_number(next(iter(runs.values(name)), None))} in {side.env.name}"
            for runs, side in zip(diff.pairs[subject], diff.sides, strict=True)
        )
        sentences.append(f"The {name} of {subject.title} differs: the last is {a}, and {b}.")
    return sentences


def _other_times(diff: Diff) -> list[str]:
    return [
        f"{subject.title} takes {ratio} as long in {more} as in {less}."
        for subject, ratio, more, less in _larger_first(diff, "seconds")[:_MOST_SAID]
    ]


def _other_memory(diff: Diff) -> list[str]:
    return [
        f"{subject.title} takes {ratio} as much {words} in {more} as in {less}."
        for measure, words in (("peak_memory", "memory"), ("peak_gpu_memory", "GPU memory"))
        for subject, ratio, more, less in _larger_first(diff, measure)[:_MOST_SAID]
    ]


def _larger_first(diff: Diff, measure: str) -> list[tuple[Subject, Ratio, str, str]]:
    """Return each ratio as one above 1, with the side that takes more and the other."""
    a, b = (side.env.name for side in diff.sides)
    return [
        (subject, ratio, b, a) if ratio.value > 1 else (subject, ratio.inverse, a, b)
        for subject, ratio in diff.times.differences(measure).items()
    ]


def trace_notes(diff: Diff) -> list[str]:
    """Point to `matrix trace` for a cell whose numbers differ, one that fails and a slower one."""

    def command(subject: Subject, *flags: str) -> str:
        words = list(diff.trace_words)
        names = words[: words.index("--")] if "--" in words else [*words, "--case", subject.label]
        if any(other.column.is_gpu for other in diff.pairs):
            names += ["--gpu", subject.column.name if subject.column.is_gpu else "none"]
        rest = words[words.index("--") :] if "--" in words else []
        return shlex.join(["matrix", "trace", *names, *flags, *rest])

    notes = [f"{NO_PROOF} {command(subject)}" for subject in list(diff.drifting)[:1]]
    failing = [
        subject
        for subject, (a, b) in diff.pairs.items()
        if differ(a, b) and any(map(is_traceable, (a.results[0], b.results[0])))
    ]
    if failing and diff.trace_words and not is_the_container(diff):
        notes.append(f"To find the call that goes wrong: {command(failing[0])}")
    for subject in list(diff.times.differences())[:1]:
        turns = diff.times.turns[subject]
        notes.append(what_is_timed(turns.results[0][0].forked, turns.is_per_step))
        notes.append(f"To find the call that takes longer: {command(subject, '--time')}")
    return notes


def _other_output(diff: Diff) -> list[str]:
    sentences = []
    numbers = {
        subject: output.numbers for subject, output in diff.printed.items() if output.numbers
    }
    if numbers:
        lines = next(iter(numbers.values()))
        a, b = (
            f'"{one_line(line, 100)}" in {side.env.name}'
            for line, side in zip(lines, diff.sides, strict=True)
        )
        sentences.append(
            f"Both sides pass {_titles(list(numbers))}, but the printed numbers differ: "
            f"{a}, against {b}."
        )
    if text := [s for s, output in diff.printed.items() if output.differs and s not in numbers]:
        sentences.append(f"Both sides pass {_titles(text)}, but the printed text differs.")
    return sentences


def _title(diff: Diff, subject: Subject) -> str:
    """Name a flaky cell, or the test that makes it so."""
    followed = diff.pairs[subject][0].followed
    return f"{followed[0]} in {subject.title}" if followed else subject.title


def _differing_tests(diff: Diff) -> list[str]:
    """Name the tests that end differently, or that only one side runs."""
    sentences = []
    names = [name for a, b in diff.pairs.values() if differ(a, b) for name in a.followed]
    if names := list(dict.fromkeys(names)):
        verb = "differ" if names[1:] else "differs"
        shown = some([one_line(name, 200) for name in names])
        sentences.append(f"{counted(len(names), 'test')} {verb}: {shown}.")
    if count := sum(map(len, diff.one_sided_tests.values())):
        sentences.append(f"{counted(count, 'test')} ran on one side only.")
    return sentences


def _titles(subjects: list[Subject]) -> str:
    return some([subject.title for subject in subjects])


def _steady_differences(diff: Diff) -> list[str]:
    sentences = []
    facts = dict.fromkeys(_fact(c, found) for found in diff.explanations for c in found.changes)
    if facts:
        lead = {True: "The container matters", False: "It is not the container"}
        container = is_the_container(diff)
        opening = "The environment matters" if container is None else lead[container]
        sentences.append(f"{opening}: {listed(list(facts), 'and')}.")
    for tied in dict.fromkeys(found.changes_tied for found in diff.explanations):
        if tied:
            joined = listed([change.name for change in tied], "and")
            sentences.append(f"{joined} can only move together, so one alone may be to blame.")
    if unexplained := [found for found in diff.explanations if not found.changes]:
        titles = _titles([subject for found in unexplained for subject in found.subjects])
        names = list(dict.fromkeys(d.name for f in unexplained for d in visible(f.remaining)))
        left = (
            f"Not ruled out: {some(names, 8)}."
            if names
            else "Every recorded difference was ruled out."
        )
        what = "times" if all(found.is_of_time for found in unexplained) else "outcomes"
        sentences.append(f"The {what} of {titles} differ, and no change tried explains why.")
        sentences.append(left)
    return sentences


def _runs(diff: Diff) -> str:
    """Say how often each cell that was compared ran."""
    pairs = (pair for pair in diff.pairs.values() if is_compared(*pair))
    counts = {len(side_runs.results) for pair in pairs for side_runs in pair}
    fewest = counted(min(counts), "run")
    return f"at least {fewest}" if len(counts) > 1 else fewest


def _flaky_on_one_side(diff: Diff) -> list[str]:
    sentences = []
    for subject in diff.flaky_on_one_side:
        pair = diff.pairs[subject]
        here, there = (0, 1) if pair[0].flaky else (1, 0)
        sentences.append(
            f"{_title(diff, subject)} is flaky in {diff.sides[here].env.name} only: it failed "
            f"{_failed(pair[here])} runs there, and {_failed(pair[there])} in "
            f"{diff.sides[there].env.name}."
        )
    if rest := len(sentences[_MOST_SAID:]):
        verb = "is" if rest == 1 else "are"
        sentences[_MOST_SAID:] = [f"{counted(rest, 'more cell')} {verb} flaky on one side only."]
    if sentences and not diff.explanations:
        sentences.append("No steady case differs, so no cause was looked for.")
    return sentences


def _failed(runs: CellRuns) -> str:
    return f"{runs.failures} of {len(runs.results)}"


def _fact(change: Change, found: Explanation) -> str:
    side, other = found.sides[found.failing], found.sides[1 - found.failing]
    name, here, there = _NAMES.get(change.name, change.name), side.env.name, other.env.name
    ours, theirs = (change.difference.shown[n] for n in (found.failing, 1 - found.failing))
    if change.entry:
        has = "holds" if change.entry in entries(change.name, side) else "lacks"
        return f"{name} {has} {without_credentials(change.entry)} in {here}"
    if (change.name, change.kind) == ("cuda", "build") and not found.subjects[0].column.is_gpu:
        builds = ["the CPU" if cuda == "cpu" else f"CUDA {cuda}" for cuda in (ours, theirs)]
        return f"{here} has another build of torch (for {builds[0]}, against {builds[1]})"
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
        side, other = found.sides[found.failing], found.sides[1 - found.failing]
        pins = _pins(found)
        steps = [f"install {' '.join(pins.values())}"] if pins else []
        changes = [change for change in found.changes + found.along if change not in pins]
        steps += [_step(change, found, side, other) for change in changes]
        a, b = diff.pairs[found.subjects[0]]
        what = "speed" if found.is_of_time else "outcome"
        aim = "In" if a.passes != b.passes else f"For the {what} of {other.env.name} in"
        sentences[f"{aim} {side.env.name}, {listed(steps, 'and')}."] = None
    return " ".join(sentences)


def pin(diff: Diff) -> str:
    """Return the requirements that the remedy asks for, with spaces between them."""
    return " ".join(dict.fromkeys(p for found in diff.explanations for p in _pins(found).values()))


def _pins(found: Explanation) -> dict[Change, str]:
    wanted = {
        change: change.difference.shown[1 - found.failing]
        for change in found.changes + found.along
        if change.kind == "package"
    }
    return {change: f"{change.name}=={v}" for change, v in wanted.items() if v != ABSENT}


def _step(change: Change, found: Explanation, side: Side, other: Side) -> str:
    name, wanted = change.name, change.difference.shown[1 - found.failing]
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
        return flag if side.env.kind.sets_limits else f"set the {name} limit to {wanted}"
    if change.kind == "package":
        return f"uninstall {name}"
    if change.kind == "build":
        build = "the CPU build" if wanted == "cpu" else f"the build of torch for CUDA {wanted}"
        return f"use {build}" if name == "cuda" else f"use {_NAMES.get(name, name)} {wanted}"
    if name == "threads":
        return f"set {' and '.join(THREAD_VARIABLES)} to {wanted}"
    if name in ("shm_size", "memory") and side.env.kind.sets_limits:
        size = (name == "shm_size" and found.enough_shm) or other.stack[name]
        amount = f"{size >> 30}g" if size % (1 << 30) == 0 else f"{-(-size >> 20)}m"
        return f"run with --{name.replace('_', '-')}={amount}"
    if name == "network":
        return f"turn the network {wanted}"
    return f"set {_NAMES.get(name, name)} to {wanted}"
