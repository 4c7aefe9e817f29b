"""The answer of `matrix bounds`, as data and as text."""

import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Literal

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from torch_matrix.analysis.wording import listed, some
from torch_matrix.search.bounds.bounds import Found
from torch_matrix.search.bounds.raising import Evidence
from torch_matrix.search.bounds.suite import short_name
from torch_matrix.search.trials import Trials
from torch_matrix.spec.declared import Declared, Dependency
from torch_matrix.util.text import counted, one_line
from torch_matrix.util.versions import has_lower_bound, package_name

#: `none` is for a requirement without a lower bound.
BoundVerdict = Literal["true", "false", "unknown", "none"]


@dataclass(frozen=True)
class Bound:
    """One requirement of the project, and what its lower bound is worth."""

    #: `python` for the Python.
    package: str
    #: The specifier, such as `>=2.0`.
    declared: str
    #: None unless the verdict is `true` or `false`.
    lowest_working: str | None
    verdict: BoundVerdict
    #: The lowest release with which the command was seen to pass.
    passes_on: str | None
    #: Why it is false.
    reason: str
    #: What kept some releases from being judged.
    unknown: list[str]
    #: Pins that it works only with, and that the project does not declare.
    needs: list[str]
    file: str
    line: int


@dataclass(frozen=True)
class BoundsResult:
    """What `matrix bounds` found. The fields are those of its `--json`."""

    bounds: list[Bound]
    #: What to write in place of the project's lines. Empty if there is nothing to change.
    lines: list[str]
    #: The tests that do not count, each with the reason. "" is a failure outside any test.
    ignored: dict[str, str]
    #: The environments in which the lowest working releases passed together.
    confirmed_in: list[str]
    ran: int
    repeats: int
    notes: list[str] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        """Return False if a bound is false, which makes `matrix bounds` exit with status 1."""
        return all(bound.verdict != "false" for bound in self.bounds)

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2)

    def __str__(self) -> str:
        names = max(len(bound.package) for bound in self.bounds)
        declared = max(len(_declared(bound)) for bound in self.bounds)
        lines = [
            f"{bound.package:<{names}}   {_declared(bound):<{declared}}   {_said(bound)}"
            for bound in self.bounds
        ]
        lines += ["", *self._ignored(), *self.notes]
        lines.append(f"{counted(self.ran, 'run')} and {counted(self.repeats, 'repeat')}.")
        where = listed(self.confirmed_in, "and")
        if not self.lines:
            return "\n".join([*lines, f"No bound was found to be false. It passed in {where}."])
        files = listed(list(dict.fromkeys(b.file for b in self.bounds if b.file)), "and")
        lines += [f"For {files}, confirmed together in {where}:", "", *self.lines]
        return "\n".join(lines)

    def _ignored(self) -> Iterator[str]:
        for why in dict.fromkeys(self.ignored.values()):
            names = [
                short_name(test) or "how the command ends"
                for test, reason in self.ignored.items()
                if reason == why
            ]
            yield one_line(f"Not counted, since it {why}: {some(names)}.")


def _declared(bound: Bound) -> str:
    return f"declared {bound.declared}" if bound.declared else "declared without a version"


def _said(bound: Bound) -> str:
    unknown = f"unknown: {'; '.join(bound.unknown)}" if bound.unknown else ""
    said = {
        "true": "true",
        "false": f"works from {bound.lowest_working}",
        "unknown": f"passes on {bound.passes_on}" if bound.passes_on else "not tried",
        "none": "no lower bound",
    }[bound.verdict]
    if bound.needs:
        said += f", but only with {listed(bound.needs, 'and')}, which you do not declare"
    details = "; ".join(filter(None, [bound.reason, unknown]))
    return f"{said}   ({details})" if details else said


def of(found: Found, declared: Declared, trials: Trials) -> BoundsResult:
    raising = found.raising
    envs, choices = raising.envs, raising.choices()
    pins = sorted({pin for one in choices for pin in one.pins if pin in envs.pins_for(one)})
    passes_on = {name: str(release) for name, release in raising.lowest.items()}
    if envs.fixed.torch:
        passes_on["torch"] = str(envs.installable("torch")[0])

    def bound_of(dependency: Dependency) -> Bound:
        name, place = dependency.name, (dependency.file, dependency.line)
        specifier = _written(dependency.specifier)
        if not envs.applies(dependency):
            doubt = Evidence(doubts=[f"its marker does not hold here, on Python {envs.python}"])
            return _bound(name, specifier, None, doubt, pins, *place)
        return _bound(name, specifier, passes_on.get(name), raising.evidence[name], pins, *place)

    place = declared.python_file, declared.python_line
    python = _bound("python", declared.python, envs.python, found.python, pins, *place)
    packages = {dependency: bound_of(dependency) for dependency in declared.dependencies}
    bounds = [*packages.values()]
    if raising.evidence["torch"].needs and all(bound.package != "torch" for bound in bounds):
        bounds.append(_bound("torch", "", None, raising.evidence["torch"], pins, "", 0))
    return BoundsResult(
        bounds=[*([python] if declared.python or python.reason else []), *bounds],
        lines=_lines(python, packages, pins),
        ignored=found.ignored,
        confirmed_in=list(dict.fromkeys(envs.environment(choice).name for choice in choices)),
        ran=trials.ran,
        repeats=trials.repeats,
        notes=found.notes,
    )


def _bound(
    name: str,
    specifier: str,
    passes_on: str | None,
    evidence: Evidence,
    pins: list[str],
    file: str,
    line: int,
) -> Bound:
    verdict: BoundVerdict = "true"
    if not has_lower_bound(specifier):
        verdict = "none"
    elif evidence.false_because and passes_on:
        verdict = "false"
    elif evidence.doubts:
        verdict = "unknown"
    return Bound(
        package=name,
        declared=specifier,
        lowest_working=passes_on if verdict in ("true", "false") else None,
        verdict=verdict,
        passes_on=passes_on,
        reason=evidence.false_because,
        unknown=[] if verdict == "none" else list(dict.fromkeys(evidence.doubts)),
        needs=[pin for pin in evidence.needs if pin in pins],
        file=file,
        line=line,
    )


def _lines(python: Bound, packages: dict[Dependency, Bound], pins: list[str]) -> list[str]:
    """Return the project's requirements with the false bounds raised and the pins added."""
    if not pins and all(bound.verdict != "false" for bound in (python, *packages.values())):
        return []
    left = {package_name(pin): pin for pin in pins}
    entries = []
    for dependency, bound in packages.items():
        pin = left.pop(dependency.name, "") if ";" not in dependency.requirement else ""
        entries.append((_rewritten(dependency.requirement, bound, pin), _comment(bound, pin)))
    entries += [(pin, "added") for pin in left.values()]

    def line(text: str, comment: str) -> str:
        return f"{text}  # {comment}" if comment else text

    lines = []
    if python.verdict == "false":
        wanted = raised(python.declared, python.lowest_working or "")
        lines.append(line(f'requires-python = "{wanted}"', _comment(python, "")))
    if not any(bound.file.endswith(".toml") for bound in packages.values()):
        return [*(f"# {text}" for text in lines), *(line(*entry) for entry in entries)]
    quoted = (line(f"    {json.dumps(text)},", comment) for text, comment in entries)
    return [*lines, "dependencies = [", *quoted, "]"]


def _comment(bound: Bound, pin: str) -> str:
    if bound.verdict == "unknown":
        return "not confirmed"
    return f"was {bound.declared or 'without a version'}" if pin or bound.verdict == "false" else ""


def _rewritten(text: str, bound: Bound, pin: str) -> str:
    asked = Requirement(text)
    if asked.url:
        return text
    specifier = bound.declared
    if bound.verdict == "false":
        specifier = raised(specifier, bound.lowest_working or "")
    if pin:
        specifier = _written(SpecifierSet(specifier) & Requirement(pin).specifier)
    extras = f"[{','.join(sorted(asked.extras))}]" if asked.extras else ""
    marker = f"; {asked.marker}".replace('"', "'") if asked.marker else ""
    return f"{asked.name}{extras}{specifier}{marker}"


def raised(specifier: str, release: str) -> str:
    """Return a specifier that starts at `release`, and allows no more than it did."""
    kept = []
    for part in SpecifierSet(specifier):
        if part.operator == "~=":
            kept.append(f"=={part.version.rpartition('.')[0]}.*")
        elif not part.operator.startswith(">"):
            kept.append(str(part))
    return _written(SpecifierSet(",".join([f">={release}", *kept])))


def _written(specifier: SpecifierSet) -> str:
    """Spell a specifier as people do, with the lower bound first."""
    return ",".join(sorted(map(str, specifier), key=lambda part: (part[0] not in ">~", part)))
