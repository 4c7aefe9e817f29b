"""What triggers each failure of a run, in sentences."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

from runner.analysis.axes import points_of
from runner.analysis.deciding import Published, deciding_point
from runner.analysis.factors import Evidence, Separation
from runner.analysis.wording import listed, say_change, say_condition, say_doubt
from runner.store.results import FAILING, MEASURED, Result, Run, Status

_VERBS: dict[Status, tuple[str, str]] = {
    "fail": ("fails", "fail"),
    "wrong": ("gives wrong numbers", "give wrong numbers"),
    "crash": ("crashes", "crash"),
    "timeout": ("times out", "time out"),
    "flaky": ("is flaky", "are flaky"),
}
_MAX_NAMED = 3
#: How many signatures are also looked at across their cases.
_MAX_POOLED = 30


@dataclass(frozen=True)
class Finding:
    """The cells that fail with one signature under one condition."""

    signature: str
    cases: tuple[str, ...]
    cells: tuple[Result, ...]
    #: `only when ddp=true`; "" where nothing passes or no short condition fits.
    condition: str
    #: The failing cell that is nearest to a passing one, else the first.
    example: Result
    nearest: Result | None
    #: What differs from `example` to `nearest`: `torch 1.12.1 in place of 1.12.0`.
    change: str
    #: Other explanations that fit as well, and the cell that would tell; "" where there are none.
    doubt: str
    #: How many cells of these cases pass, and how many were measured.
    passing: int
    measured: int

    @property
    def status(self) -> Status:
        return Counter(cell.status for cell in self.cells).most_common(1)[0][0]

    @property
    def expected(self) -> bool:
        """Whether every cell fails as its case says that it will."""
        return all(cell.expectation == "still_broken" for cell in self.cells)

    @property
    def sentence(self) -> str:
        failing = len(self.cells)
        names = list(self.cases)
        if len(names) > _MAX_NAMED:
            names[_MAX_NAMED - 1 :] = [f"{len(names) - _MAX_NAMED + 1} more cases"]
        start = f"{listed(names, 'and')} {_VERBS[self.status][len(names) > 1]}"
        if failing + self.passing < self.measured:
            start += " this way"
        if self.condition:
            return f"{start} {self.condition}."
        if failing == self.measured:
            where = "the one cell" if failing == 1 else f"all {failing} cells"
            return f"{start} in {where} measured."
        end = "no short condition tells them from the passing ones" if self.passing else "none pass"
        return f"{start} in {failing} of {self.measured} cells; {end}."

    @property
    def error(self) -> str:
        """The example's own words, which have the numbers that the signature leaves out."""
        first = self.example.message.strip().partition("\n")[0]
        return self.signature if not first or first.endswith(":") else first

    @property
    def advice(self) -> str:
        return f"Nearest pass: {self.change}." if self.nearest else ""


def signature_of(cell: Result) -> str:
    """What a failing cell is grouped by."""
    return cell.signature or cell.message.strip().partition("\n")[0] or cell.status


def find(run: Run, published: Published = lambda torch: ()) -> list[Finding]:
    """One finding for each signature and condition: the unexpected first, then the largest.

    With `published`, a cell that is proposed to settle a doubt is one whose build exists.
    """
    cases: dict[str, list[Result]] = {}
    for cell in run.cells:
        if cell.status in MEASURED:
            cases.setdefault(cell.case, []).append(cell)
    by_signature: dict[str, dict[tuple[str, bool], list[Finding]]] = {}
    for cells in cases.values():
        for finding in _find_in_case(cells, run, published):
            alike = by_signature.setdefault(finding.signature, {})
            alike.setdefault((finding.condition, bool(finding.passing)), []).append(finding)
    findings: list[Finding] = []
    attempts = 0
    for alike in by_signature.values():
        parts = [_joined(same) for same in alike.values()]
        if parts[1:] and (attempts := attempts + 1) <= _MAX_POOLED:
            parts = _pooled(parts, cases, run, published) or parts
        findings += parts
    return sorted(findings, key=lambda finding: (finding.expected, -len(finding.cells)))


def _pooled(
    parts: list[Finding], cases: dict[str, list[Result]], run: Run, published: Published
) -> list[Finding]:
    """One finding for a signature in several cases, if one condition over the axes fits all."""
    whole = _joined(sorted(parts, key=lambda part: (not part.nearest, -len(part.cells))))
    failing = {(cell.env, cell.gpu): cell for cell in whole.cells}
    passing = {(c.env, c.gpu): c for case in whole.cases for c in cases[case] if c.status == "pass"}
    if failing.keys() & passing.keys():
        return []
    cells = [*failing.values(), *passing.values()]
    evidence = Evidence(*points_of(cells, run, axes_only=True), range(len(failing), len(cells)))
    separation = evidence.separate(range(len(failing)))
    if len(separation.clauses) != 1:
        return []
    condition = say_condition(separation.clauses, evidence.factors)
    doubt = _doubt(evidence, dict(enumerate(failing.values())), separation, published)
    return [replace(whole, condition=condition, doubt=doubt)]


def _joined(findings: list[Finding]) -> Finding:
    return replace(
        findings[0],
        cases=tuple(case for finding in findings for case in finding.cases),
        cells=tuple(cell for finding in findings for cell in finding.cells),
        passing=sum(finding.passing for finding in findings),
        measured=sum(finding.measured for finding in findings),
    )


def _find_in_case(cells: list[Result], run: Run, published: Published) -> Iterable[Finding]:
    groups: dict[str, list[int]] = {}
    for index, cell in enumerate(cells):
        if cell.status in FAILING:
            groups.setdefault(signature_of(cell), []).append(index)
    if not groups:
        return
    passing = [index for index, cell in enumerate(cells) if cell.status == "pass"]
    factors, points = points_of(cells, run)
    evidence = Evidence(factors, points, passing)
    for signature, failing in groups.items():
        separation = evidence.separate(failing)
        pair = evidence.nearest(failing)
        yield Finding(
            signature=signature,
            cases=(cells[0].case,),
            cells=tuple(cells[index] for index in failing),
            condition=say_condition(separation.clauses, factors),
            example=cells[pair[0] if pair else failing[0]],
            nearest=cells[pair[1]] if pair else None,
            change=say_change(points[pair[0]], points[pair[1]], factors) if pair else "",
            doubt=_doubt(evidence, {n: cells[n] for n in failing}, separation, published),
            passing=len(passing),
            measured=len(cells),
        )


def _doubt(
    evidence: Evidence, failing: dict[int, Result], separation: Separation, published: Published
) -> str:
    if not separation.rivals:
        return ""
    clause, rivals = separation.clauses[0], separation.rivals[:_MAX_NAMED]
    point, told = deciding_point(evidence, failing, clause, rivals, published)
    return say_doubt(clause, rivals, point, told, evidence.factors)
