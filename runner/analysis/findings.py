"""What triggers each failure of a run, in sentences."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, partial

from runner.analysis.conditions import Conditions
from runner.analysis.deciding import Published
from runner.analysis.groups import grouped
from runner.analysis.repeats import (
    MAX_CASES,
    Contrast,
    Counts,
    chance_of_split,
    is_confirmed,
    say_unconfirmed,
)
from runner.analysis.wording import listed
from runner.model.result import FAILING, HINT, MEASURED, Result, Run, Status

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
    """Describes the cells that fail with one signature under one condition."""

    signature: str
    cases: tuple[str, ...]
    cells: tuple[Result, ...]
    #: The failing cell that is nearest to a passing one, else the first.
    example: Result
    #: How many cells of these cases pass, how many were measured, and the passing ones' runs.
    passing: int
    measured: int
    passing_runs: int
    #: `only when ddp=true`; "" where nothing passes, no short condition fits, or it is flaky.
    condition: str = ""
    nearest: Result | None = None
    #: What differs from `example` to `nearest`: `torch 1.12.1 in place of 1.12.0`.
    change: str = ""
    #: Other explanations that fit as well, and the cell that would tell; "" where there are none.
    doubt: str = ""
    #: The cells whose repeats decide whether this is chance; none where no pass is named.
    contrasts: tuple[Contrast, ...] = ()
    #: A cell both passed and failed, and chance could explain which cells fail. Nothing is named.
    flaky: bool = False

    @property
    def confirmed(self) -> bool:
        return is_confirmed(self.contrasts)

    @property
    def caveat(self) -> str:
        """Say that chance is not ruled out; "" where it is, or nothing is named."""
        clause = say_unconfirmed(self.contrasts)
        return f"Not confirmed: {clause}." if clause else ""

    @property
    def status(self) -> Status:
        if self.flaky:
            return "flaky"
        return Counter(cell.status for cell in self.cells).most_common(1)[0][0]

    @property
    def expected(self) -> bool:
        """Return whether every cell fails as its case says that it will."""
        return all(cell.expectation == "still_broken" for cell in self.cells)

    @property
    def sentence(self) -> str:
        failing = len(self.cells)
        names = list(self.cases)
        if len(names) > _MAX_NAMED:
            names[_MAX_NAMED - 1 :] = [f"{len(names) - _MAX_NAMED + 1} more cases"]
        singular, plural = _VERBS[self.status]
        start = f"{listed(names, 'and')} {plural if len(names) > 1 else singular}"
        if failing + self.passing < self.measured:
            start += " this way"
        if self.flaky:
            counts = Counts.of(self.cells)
            runs = counts.runs + self.passing_runs
            where = "the one cell" if self.measured == 1 else f"{failing} of {self.measured} cells"
            return f"{start}: {counts.failed} of {runs} runs failed, in {where}."
        if self.condition:
            return f"{start} {self.condition}."
        if failing == self.measured:
            where = "the one cell" if failing == 1 else f"all {failing} cells"
            return f"{start} in {where} measured."
        end = "no simple rule separates them from those that pass" if self.passing else "none pass"
        return f"{start} in {failing} of {self.measured} cells; {end}."

    @property
    def error(self) -> str:
        """Return the example's own error, with the numbers that the signature leaves out."""
        first = self.example.message.strip().partition("\n")[0]
        return self.signature if not first or first.endswith(":") else first

    @property
    def hint(self) -> str:
        """Return what the runner added to the message, such as how to bring a missing file."""
        return self.example.message.partition(f"\n{HINT}")[2]

    @property
    def advice(self) -> str:
        return f"Nearest pass: {self.change}." if self.nearest else ""


def signature_of(cell: Result) -> str:
    """Return the text by which a failing cell is grouped."""
    return cell.signature or cell.message.strip().partition("\n")[0] or cell.status


def find(run: Run, published: Published = lambda torch: ()) -> list[Finding]:
    """Return a finding for each signature and condition: unexpected first, then largest.

    With `published`, a cell that is proposed to settle a doubt is one whose build exists.
    """
    cases = grouped((c for c in run.cells if c.status in MEASURED), lambda cell: cell.case)
    found = (f for cells in cases.values() for f in _find_in_case(cells, run, published))
    findings: list[Finding] = []
    attempts = 0
    for alike in grouped(found, lambda finding: finding.signature).values():
        if any(finding.flaky for finding in alike):
            findings += _beside_flaky(alike)
            continue
        parts = _joined_by(alike, lambda part: (part.condition, bool(part.passing)))
        if parts[1:] and (attempts := attempts + 1) <= _MAX_POOLED:
            parts = _pooled(parts, cases, run, published) or parts
        findings += parts
    return sorted(findings, key=lambda finding: (finding.expected, -len(finding.cells)))


def _joined_by(findings: list[Finding], key: Callable[[Finding], object]) -> list[Finding]:
    return [_joined(group) for group in grouped(findings, key).values()]


def _beside_flaky(alike: list[Finding]) -> list[Finding]:
    """Group the cases of a signature that is flaky in some: there, no case vouches for another.

    Of many flaky cases one will look steady by luck, so each needs that much more evidence.
    """
    tries = 1 + sum(finding.flaky for finding in alike)
    parts = []
    for finding in alike:
        contrasts = tuple(replace(c, chance=min(c.chance * tries, 1)) for c in finding.contrasts)
        parts.append(replace(finding, contrasts=contrasts))
    open_parts = [part for part in parts if part.caveat]
    settled = [part for part in parts if not part.caveat]
    return open_parts + _joined_by(settled, lambda p: (p.flaky, p.condition, bool(p.passing)))


def _pooled(
    parts: list[Finding], cases: dict[str, list[Result]], run: Run, published: Published
) -> list[Finding]:
    """Join a signature's findings in several cases, if one condition fits them all."""
    whole = _joined(sorted(parts, key=lambda part: (not part.nearest, -len(part.cells))))
    failing = {(cell.env, cell.gpu): cell for cell in whole.cells}
    passing = {(c.env, c.gpu): c for case in whole.cases for c in cases[case] if c.status == "pass"}
    if failing.keys() & passing.keys():
        return []
    cells = [*failing.values(), *passing.values()]
    conditions = Conditions(cells, run, _on_cpu(whole.cells), axes_only=True)
    condition = conditions.condition(range(len(failing)), published)
    if condition.clauses != 1:
        return []
    return [replace(whole, condition=condition.words, doubt=condition.doubt)]


def _on_cpu(cells: Iterable[Result]) -> bool:
    return any(cell.gpu == "cpu" for cell in cells)


def _joined(findings: list[Finding]) -> Finding:
    return replace(
        findings[0],
        cases=tuple(case for finding in findings for case in finding.cases),
        cells=tuple(cell for finding in findings for cell in finding.cells),
        passing=sum(finding.passing for finding in findings),
        measured=sum(finding.measured for finding in findings),
        passing_runs=sum(finding.passing_runs for finding in findings),
        contrasts=tuple(c for finding in findings for c in finding.contrasts)[:MAX_CASES],
    )


def _find_in_case(cells: list[Result], run: Run, published: Published) -> Iterable[Finding]:
    failed = (index for index, cell in enumerate(cells) if cell.status in FAILING)
    groups = grouped(failed, lambda index: signature_of(cells[index]))
    if not groups:
        return
    passes = Counts.of(cell for cell in cells if cell.status == "pass")
    conditions_for = cache(partial(Conditions, cells, run))
    for signature, failing in groups.items():
        unexplained = Finding(
            signature=signature,
            cases=(cells[0].case,),
            cells=tuple(cells[index] for index in failing),
            example=cells[failing[0]],
            passing=passes.cells,
            measured=len(cells),
            passing_runs=passes.runs,
        )
        failures = Counts.of(unexplained.cells)
        conditions = conditions_for(_on_cpu(unexplained.cells))
        pair = conditions.nearest(failing)
        if not pair:
            yield replace(unexplained, flaky=failures.flaky)
            continue
        example, nearest = cells[pair[0]], cells[pair[1]]
        contrasts = (Contrast((example, nearest), chance_of_split(failures, passes)),)
        if failures.flaky and not is_confirmed(contrasts):
            shown = max(unexplained.cells, key=lambda cell: cell.status == "flaky")
            yield replace(unexplained, example=shown, flaky=True)
            continue
        condition = conditions.condition(failing, published)
        yield replace(
            unexplained,
            condition=condition.words,
            example=example,
            nearest=nearest,
            change=conditions.change(pair, condition.suspects),
            doubt=condition.doubt,
            contrasts=contrasts,
        )
