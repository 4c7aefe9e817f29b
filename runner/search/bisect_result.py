"""The answer of a bisect, as data and as text."""

import json
import shlex
from dataclasses import asdict, dataclass
from pathlib import Path

from runner.analysis.release_trials import judge
from runner.analysis.wording import listed
from runner.execute.options import Options
from runner.search.bisect import Bisection, Step
from runner.search.releases import Releases
from runner.util.redact import public_arguments
from runner.util.text import counted, one_line
from runner.util.versions import minor

_WORDS = {True: "good", False: "bad", None: "unknown"}


@dataclass(frozen=True)
class TriedRelease:
    torch: str
    python: str
    #: `good`, `bad`, or `unknown` if it could not be built or failed with another error.
    counts_as: str
    status: str
    runs: int
    failed: int
    message: str


@dataclass(frozen=True)
class BisectResult:
    """What `matrix bisect` found. The fields are those of its `--json`."""

    #: The releases on either side of the change. None if the case is too flaky to tell.
    good: str | None
    bad: str | None
    #: Whether repeats ruled out chance.
    confirmed: bool
    #: `break` or `fix`.
    change: str
    #: Releases between `good` and `bad` that could not be judged.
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

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2)

    def __str__(self) -> str:
        width = max(len(release.torch) for release in self.releases)
        lines = [
            f"{r.torch:<{width}}  Python {r.python:<4}  {r.counts_as:<7}  {_outcome(r)}"
            for r in self.releases
        ]
        lines += ["", f"{self.ran} run, {self.reused} reused, {counted(self.repeats, 'repeat')}."]
        lines += [one_line(line, 1000) for line in (*self.notes, self.verdict)]
        return "\n".join([*lines, f"To repeat it: {one_line(self.command, 4000)}"])


def of(found: Bisection, command: str) -> BisectResult:
    boundary = found.boundary
    return BisectResult(
        good=boundary.good if boundary else None,
        bad=boundary.bad if boundary else None,
        confirmed=found.confirmed,
        change="fix" if found.is_fix else "break",
        unknown=list(boundary.unknown) if boundary else [],
        case=found.subject.label,
        test=found.test or None,
        gpu=found.subject.column.name,
        signature=found.signature,
        verdict=_verdict(found),
        command=command,
        releases=[
            TriedRelease(
                torch=step.release,
                python=minor(step.result.python),
                counts_as=_WORDS[judge(step.runs)],
                status="flaky" if _is_flaky(step) else step.result.status,
                runs=len(step.runs),
                failed=step.runs.count(False),
                message=step.result.message,
            )
            for step in found.steps
        ],
        notes=_notes(found),
        ran=found.ran,
        reused=found.reused,
        repeats=found.repeats,
    )


def command_to_repeat(
    found: Bisection, case: str, releases: Releases, file: Path | None, options: Options
) -> str:
    """Return the command that runs the two deciding releases again."""
    subject = found.subject
    flags = {
        "--good": found.boundary.good if found.boundary else releases.names[0],
        "--bad": found.boundary.bad if found.boundary else releases.names[-1],
        "--env": releases.env,
        "--backend": releases.backend,
        "--gpu": subject.column.name if subject.column.is_gpu else "none",
        "--cuda": releases.cuda,
        "--python": releases.python,
        "--test": found.test,
        "-f": file,
        "--repeat": options.repeat,
        "--isolation": "fresh" if options.fresh else None,
    }
    if case and not case.endswith("]"):
        case += subject.label.removeprefix(subject.case.name)
    spec = releases.workspace.spec
    given = public_arguments(spec.arguments, spec.variables)
    words = [str(word) for flag, value in flags.items() if value for word in (flag, value)]
    return shlex.join(["matrix", "bisect", *filter(None, [case]), *words, "--rerun", *given])


def _title(found: Bisection) -> str:
    return f"{found.test} in {found.subject.title}" if found.test else found.subject.title


def _is_flaky(step: Step) -> bool:
    return True in step.runs and False in step.runs


def _failed(step: Step) -> str:
    return f"{step.runs.count(False)} of {counted(len(step.runs), 'run')} on {step.release}"


def _doubt(found: Bisection) -> str:
    """Say why no release is named."""
    from_good_end = found.steps[::-1] if found.is_fix else found.steps
    first = next(step for step in from_good_end if False in step.runs)
    start = f"{_title(found)} is flaky, and no release is named: it failed {_failed(first)}"
    if first is from_good_end[0]:
        return f"{start}, which was given as good."
    return f"{start}, and the releases that pass ran too few times to rule out chance."


def _verdict(found: Bisection) -> str:
    if not found.boundary:
        return _doubt(found)
    good, bad, unknown = found.boundary.good, found.boundary.bad, found.boundary.unknown
    suspects = listed([*reversed(unknown), good] if found.is_fix else [*unknown, bad], "or")
    if found.is_fix:
        change = f"was fixed in torch {suspects}: it fails on {bad} and passes on {good}"
    else:
        change = f"broke in torch {suspects}: it passes on {good} and fails on {bad}"
    verdict = f"{_title(found)} {change}."
    if found.confirmed:
        return verdict
    if all(len(step.runs) == 1 for step in found.steps):
        return f"{verdict} Each release ran once, as repeats take long: chance is not ruled out."
    return f"{verdict} The releases ran too few times to rule out chance."


def _notes(found: Bisection) -> list[str]:
    notes = []
    if found.boundary:
        steps = {step.release: step for step in found.steps}
        good, bad = steps[found.boundary.good], steps[found.boundary.bad]
        if _is_flaky(bad):
            notes.append(f"It fails only at times: in {_failed(bad)}, and {_failed(good)}.")
        old, new = minor(good.result.python), minor(bad.result.python)
        if old != new:
            notes.append(f"Python changes too, from {old} to {new}; --python holds it still.")
    if not found.confirmed:
        notes.append("--repeat N runs each release N times, however long that takes.")
    if found.others:
        titles = ", ".join(subject.title for subject in found.others[:5])
        notes.append(f"Other cells change between the ends and were not followed: {titles}.")
    return notes


def _outcome(release: TriedRelease) -> str:
    outcome = release.status
    if outcome == "flaky":
        outcome += f" ({release.failed} of {release.runs} runs failed)"
    elif release.runs > 1:
        outcome += f" ({release.runs} runs)"
    first_line = release.message.partition("\n")[0]
    return one_line(f"{outcome}: {first_line}", 120) if first_line else outcome
