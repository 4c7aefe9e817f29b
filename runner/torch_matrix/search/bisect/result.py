"""The answer of a bisect, as data and as text."""

import json
from dataclasses import asdict, dataclass, field

from torch_matrix.analysis.endings import is_close
from torch_matrix.analysis.ratios import Ratio, what_is_timed
from torch_matrix.analysis.wording import listed
from torch_matrix.search.bisect.answer import Bisection
from torch_matrix.search.bisect.blame import Blame
from torch_matrix.search.bisection import Boundary
from torch_matrix.search.oracle import JudgedRuns
from torch_matrix.search.trials import Trials
from torch_matrix.util.text import counted, one_line
from torch_matrix.util.versions import minor

_WORDS = {True: "good", False: "bad", None: "unknown"}
_TRACE = "With the two as environments A and B, `matrix trace A B --case CASE"


@dataclass(frozen=True)
class TriedRelease:
    """A candidate that was tried: a release, a commit or a day."""

    torch: str
    python: str
    #: `good`, `bad`, or `unknown` if it could not be built or failed with another error.
    counts_as: str
    status: str
    runs: int
    failed: int
    message: str
    name: str = ""


@dataclass(frozen=True)
class BisectResult:
    """What `matrix bisect` found. The fields are those of its `--json`."""

    #: The candidates on either side of the change. None if the case is too flaky to tell.
    good: str | None
    bad: str | None
    #: Whether repeats ruled out chance.
    confirmed: bool
    #: `break` or `fix`.
    change: str
    #: Candidates between `good` and `bad` that could not be judged.
    unknown: list[str]
    case: str
    #: The test that was followed, if not the whole case.
    test: str | None
    gpu: str
    #: The error that was followed.
    signature: str
    verdict: str
    command: str
    releases: list[TriedRelease]
    notes: list[str]
    ran: int
    reused: int
    repeats: int
    #: The package whose releases were searched; None for commits and days.
    package: str | None = None
    #: The packages to blame.
    causes: list[str] = field(default_factory=list)
    #: What works: requirements, with spaces between them, or a commit. None without a boundary.
    pin: str | None = None
    #: The number that was followed, and what it is on `good` and on `bad`.
    value: str | None = None
    values: list[float] = field(default_factory=list)
    #: With `--slower`, the time on `bad` over that on `good`.
    ratio: Ratio | None = None

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2)

    def __str__(self) -> str:
        names = [r.name if self.package else r.name[:10] for r in self.releases]
        width = max(map(len, names))
        lines = [
            f"{name:<{width}}  Python {r.python:<4}  {r.counts_as:<7}  {_outcome(r)}"
            for name, r in zip(names, self.releases, strict=True)
        ]
        lines += ["", f"{self.ran} run, {self.reused} reused, {counted(self.repeats, 'repeat')}."]
        lines += [one_line(line, 1000) for line in (*self.notes, self.verdict)]
        lines.append(f"To repeat it: {one_line(self.command, 4000)}")
        if self.pin:
            lines.append(f"The pin that works: {one_line(self.pin, 4000)}")
        return "\n".join(lines)


def of(found: Bisection, trials: Trials, command: str) -> BisectResult:
    boundary, candidates = found.boundary, found.candidates
    return BisectResult(
        good=boundary.good if boundary else None,
        bad=boundary.bad if boundary else None,
        confirmed=found.confirmed,
        change="fix" if candidates.is_backwards else "break",
        unknown=list(boundary.unknown) if boundary else [],
        case=found.subject.label,
        test=found.test or None,
        gpu=found.subject.column.name,
        signature=found.signature,
        verdict=_verdict(found),
        command=command,
        releases=[_tried(found, name, seen) for name, seen in found.tried.items()],
        notes=_notes(found),
        ran=trials.ran,
        reused=trials.reused,
        repeats=trials.repeats,
        package=candidates.package or None,
        causes=_causes(found),
        pin=_pin(found) or None,
        value=found.value or None,
        values=_values(found, boundary) if boundary and found.value else [],
        ratio=found.ratio,
    )


def _tried(found: Bisection, name: str, seen: JudgedRuns) -> TriedRelease:
    return TriedRelease(
        torch=name if found.candidates.package == "torch" else seen.result.torch,
        python=minor(seen.result.python),
        counts_as=_WORDS[seen.verdict],
        status="flaky" if seen.is_flaky else seen.result.status,
        runs=len(seen.verdicts),
        failed=0 if found.is_timed else seen.verdicts.count(False),
        message=seen.result.message,
        name=name,
    )


def _causes(found: Bisection) -> list[str]:
    if found.blame:
        return found.blame.causes
    return [found.candidates.package] if found.boundary and found.candidates.package else []


def _pin(found: Bisection) -> str:
    if found.blame:
        return " ".join(found.blame.pins)
    return found.candidates.pin(found.boundary.good) if found.boundary else ""


def _values(found: Bisection, boundary: Boundary) -> list[float]:
    return [found.tried[name].result.values[found.value] for name in (boundary.good, boundary.bad)]


def _title(found: Bisection) -> str:
    return f"{found.test} in {found.subject.title}" if found.test else found.subject.title


def _failed(found: Bisection, name: str) -> str:
    verdicts = found.tried[name].verdicts
    runs = counted(len(verdicts), "run")
    return f"{verdicts.count(False)} of {runs} on {found.candidates.short(name)}"


def _doubt(found: Bisection) -> str:
    """Say why no candidate is named."""
    noun = found.candidates.noun
    if found.is_timed:
        return (
            f"No {noun} is named: {_title(found)} is slower at the bad end, but no difference was "
            f"shown between the two {noun}s at which the search ended."
        )
    from_good_end = list(found.tried)[:: -1 if found.candidates.is_backwards else 1]
    first = next(name for name in from_good_end if found.tried[name].verdict is False)
    what = f"its {found.value} moved in" if found.value else "it failed"
    start = f"{_title(found)} is flaky, and no {noun} is named: {what} {_failed(found, first)}"
    if first == from_good_end[0]:
        return f"{start}, which was given as good."
    return f"{start}, and the {noun}s that pass ran too few times to rule out chance."


def _verdict(found: Bisection) -> str:
    if not found.boundary:
        return _doubt(found)
    sentences, noun = [_change(found, found.boundary)], found.candidates.noun
    if found.blame:
        sentences.append(_blamed(found, found.blame))
    if not found.confirmed and all(len(seen.verdicts) == 1 for seen in found.tried.values()):
        sentences.append(f"Each {noun} ran once, so chance is not ruled out.")
    elif not found.confirmed:
        sentences.append(f"The {noun}s ran too few times to rule out chance.")
    return " ".join(filter(None, sentences))


def _change(found: Bisection, boundary: Boundary) -> str:
    """Say where the change is, and what is seen on its two sides."""
    candidates, is_fix = found.candidates, found.candidates.is_backwards
    good, bad, *unknown = map(candidates.short, (boundary.good, boundary.bad, *boundary.unknown))
    suspects = [*reversed(unknown), good] if is_fix else [*unknown, bad]
    named = listed(suspects, "or") if len(suspects) < 7 else f"{suspects[0]} to {suspects[-1]}"
    where = f"{'in' if candidates.noun != 'day' else 'with'} {candidates.title(named)}"
    if found.ratio:
        took = f"it takes {found.ratio} as long on {bad} as on {good}"
        return f"{_title(found)} became {'faster' if is_fix else 'slower'} {where}: {took}."
    if found.value:
        ours, theirs = _values(found, boundary)
        values = f"it is {ours:.7g} on {good} and {theirs:.7g} on {bad}"
        return f"The {found.value} of {_title(found)} changed {where}: {values}."
    if is_fix:
        return f"{_title(found)} was fixed {where}: it fails on {bad} and passes on {good}."
    return f"{_title(found)} broke {where}: it passes on {good} and fails on {bad}."


def _blamed(found: Bisection, blame: Blame) -> str:
    """Name the packages that matter, unless that is just the one that was bisected."""

    def moves(names: list[str]) -> str:
        step = -1 if found.candidates.is_backwards else 1
        versions = {n: " to ".join(v or "none" for v in blame.versions[n][::step]) for n in names}
        return listed([f"{name} ({versions[name]})" for name in names[:12]], "and")

    if not blame.versions:
        return "The two have the same versions of all packages, so a newer file of one may matter."
    if not blame.causes:
        return f"No smaller set was confirmed among {moves(list(blame.versions))}."
    along = f" It takes {moves(blame.along)} along." if blame.along else ""
    if blame.causes == [found.candidates.package]:
        return along.strip()
    if blame.are_tied:
        return f"To blame is at least one of {moves(blame.causes)}, which move together.{along}"
    if blame.causes[1:]:
        return f"To blame are {moves(blame.causes)}, of which none can be left out.{along}"
    return f"To blame is {moves(blame.causes)}.{along}"


def _notes(found: Bisection) -> list[str]:
    notes = list(found.notes)
    if found.boundary:
        good, bad = found.boundary.good, found.boundary.bad
        if found.is_timed:
            notes[:0] = _about_time(found, found.boundary)
        if found.tried[bad].is_flaky:
            counts = f"{_failed(found, bad)}, and {_failed(found, good)}"
            notes.append(f"It {'moves' if found.value else 'fails'} only at times: in {counts}.")
        old, new = (minor(found.tried[name].result.python) for name in (good, bad))
        if old != new:
            notes.append(f"Python changes too, from {old} to {new}; --python holds it still.")
        if found.is_timed:
            notes.append(f"{_TRACE} --time` finds the call that takes longer.")
        elif found.value:
            notes += _other_steps(found, found.boundary)
            notes.append(
                "Another number proves no bug, since the shuffling or the random numbers may have "
                f"changed. {_TRACE}` finds the call at which they part."
            )
    if not found.confirmed and not found.is_timed:
        notes.append(
            f"--repeat N runs each {found.candidates.noun} N times, however long that takes."
        )
    if found.others:
        titles = ", ".join(subject.title for subject in found.others[:5])
        notes.append(f"Other cells change between the ends and were not followed: {titles}.")
    return notes + found.subject.limit_notes


def _about_time(found: Bisection, boundary: Boundary) -> list[str]:
    last = found.turns(boundary.good, boundary.bad)
    whole = found.turns(found.candidates.names[0], found.candidates.names[-1]).ratio
    notes = [] if last.clock else [what_is_timed(last.results[0][0].forked, last.is_per_step)]
    if last.ratio.high < whole.low:
        notes.append(f"Between the ends it is {whole}, so other changes add to it.")
    for measure, words in (("peak_memory", "memory"), ("peak_gpu_memory", "memory on the GPU")):
        if more := last.difference(measure):
            notes.append(f"Its peak {words} changes too, to {more} as much.")
    return notes


def _other_steps(found: Bisection, boundary: Boundary) -> list[str]:
    """Say if the number has also changed elsewhere, so that the pin does not bring it back."""
    first = found.candidates.names[0]
    start, last = (found.tried[name].result.values[found.value] for name in (first, boundary.good))
    if is_close(start, last):
        return []
    return [
        f"The {found.value} is {start:.7g} at the good end and {last:.7g} on "
        f"{found.candidates.short(boundary.good)}: it has also changed before that, or by chance."
    ]


def _outcome(release: TriedRelease) -> str:
    outcome = release.status
    if outcome == "flaky":
        outcome += f" ({release.failed} of {release.runs} runs failed)"
    elif release.runs > 1:
        outcome += f" ({release.runs} runs)"
    first_line = release.message.partition("\n")[0]
    return one_line(f"{outcome}: {first_line}", 120) if first_line else outcome
