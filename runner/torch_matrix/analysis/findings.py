"""What triggers each failure of a run, in sentences."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field, replace
from functools import cache, partial

from torch_matrix.analysis.conditions import Conditions
from torch_matrix.analysis.deciding import Published
from torch_matrix.analysis.endings import signature_of
from torch_matrix.analysis.groups import grouped
from torch_matrix.analysis.repeats import (
    EXPLAINED,
    FLAKY,
    MAX_CASES,
    SHARED,
    Contrast,
    Counts,
    chance_of_split,
    is_confirmed,
    proof_for,
    say_unconfirmed,
)
from torch_matrix.analysis.suites import CellSeries, series_of
from torch_matrix.analysis.wording import FactorChange, listed, say_change, some
from torch_matrix.model.result import FAILING, HINT, MEASURED, Result, Run, Status
from torch_matrix.util.text import counted

_VERBS: dict[Status, tuple[str, str]] = {
    "fail": ("fails", "fail"),
    "wrong": ("gives wrong numbers", "give wrong numbers"),
    "crash": ("crashes", "crash"),
    "timeout": ("times out", "time out"),
    "flaky": ("is flaky", "are flaky"),
}
_MAX_NAMED = 3
#: How many signatures are also looked at across their cases, and for a known cause.
_MAX_POOLED = 30
#: So many environments on each side make a failure a shared one.
_SEVERAL = 3

#: Given a failing cell and those of its case that pass, tells whether its release is to blame.
ReleaseExplains = Callable[[Result, list[Result]], bool]


@dataclass(frozen=True)
class Finding:
    """Describes the cells that fail with one signature under one condition.

    Where it has `tests`, its cells are copies with the status and message of those tests alone.
    """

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
    #: What differs from `example` to `nearest`.
    changes: tuple[FactorChange, ...] = field(default=(), repr=False)
    #: Other explanations that fit as well, and the cell that would tell; "" where there are none.
    doubt: str = ""
    #: The cells whose repeats decide whether this is chance; none where no pass is named.
    contrasts: tuple[Contrast, ...] = ()
    #: A cell both passed and failed, and chance could explain which cells fail. Nothing is named.
    flaky: bool = False
    #: The ids of the tests that fail this way; none where the failure is the whole cell's.
    tests: tuple[str, ...] = ()
    #: The series that it was found in, which may be searched together for one condition.
    series: tuple[CellSeries, ...] = field(default=(), repr=False, compare=False)

    @property
    def change(self) -> str:
        """Say what differs from `example` to `nearest`: `torch 1.12.1 in place of 1.12.0`."""
        return say_change(self.changes) if self.nearest else ""

    @property
    def location(self) -> str:
        """Return the line of the user's own code at which the example fails, as `app.py:7`."""
        return self.example.location

    @property
    def has_bystanders(self) -> bool:
        """Return whether it names more than what the user varied."""
        return bool(self.doubt) or any(change.came_along for change in self.changes)

    def with_cause(self, blamed: Collection[str]) -> "Finding":
        """Drop the other explanations, if what is to blame does differ from the nearest pass."""
        if not any(c.factor.name in blamed and not c.factor.is_param for c in self.changes):
            return self
        kept = (c for c in self.changes if not c.came_along or c.factor.name in blamed)
        return replace(self, changes=tuple(kept), doubt="")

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
    def places(self) -> list[Result]:
        """Return each of its cells once. `cells` has one for each set of tests that fails there."""
        if not self.tests:
            return list(self.cells)
        return list({cell.place: cell for cell in self.cells}.values())

    @property
    def sentence(self) -> str:
        return self._sentence_on_tests() if self.tests else self._sentence_on_cases()

    def _sentence_on_tests(self) -> str:
        singular, plural = _VERBS[self.status]
        start, them = f"{self.tests[0]} {singular}", "it"
        if self.tests[1:]:
            start, them = f"{len(self.tests):,} tests {plural}", "them"
        if len(self.cells) + self.passing < self.measured:
            start += " this way"
        cells = counted(len(self.places), "cell")
        if self.flaky:
            return f"{start}: some runs pass and some fail."
        if self.condition:
            return f"{start} {self.condition}."
        if len(self.cells) == self.measured:
            return f"{start} in every cell that ran {them}."
        if self.passing:
            return f"{start} in {cells}; no simple rule separates them from those that pass."
        return f"{start} in {cells}, and in other ways in the rest."

    def _sentence_on_cases(self) -> str:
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
    def test_list(self) -> str:
        """Name the first few tests; "" where the sentence names the only one, or there are none."""
        return f"Tests: {some(self.tests)}" if self.tests[1:] else ""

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


def find(
    run: Run,
    published: Published = lambda torch: (),
    release_explains: ReleaseExplains = lambda cell, passing: False,
) -> list[Finding]:
    """Return a finding for each signature and condition: unexpected first, then largest.

    With `published`, a cell that is proposed to settle a doubt is one whose build exists.
    """
    cases = grouped((c for c in run.cells if c.status in MEASURED), lambda cell: cell.case)
    every_series = (series for cells in cases.values() for series in series_of(cells))
    found = (f for series in every_series for f in _find_in_series(series, run, published))
    findings: list[Finding] = []
    attempts = 0
    for alike in grouped(found, _kind).values():
        if any(finding.flaky for finding in alike):
            findings += _beside_flaky(alike)
            continue
        parts = _joined_by(alike, lambda part: (part.condition, bool(part.passing)))
        if parts[1:] and (attempts := attempts + 1) <= _MAX_POOLED:
            parts = _pooled(parts, run, published) or parts
        findings += parts
    findings.sort(key=lambda f: (f.expected, -max(len(f.tests), 1) * len(f.places)))
    first = [_with_known_cause(finding, release_explains) for finding in findings[:_MAX_POOLED]]
    return first + findings[_MAX_POOLED:]


def _with_known_cause(finding: Finding, release_explains: ReleaseExplains) -> Finding:
    """Ask for little proof of what is known about a release already."""
    if finding.confirmed or any(cell.status == "flaky" for cell in finding.cells):
        return finding
    passing = [cell for series in finding.series for cell in series.cells if cell.status == "pass"]
    contrasts = finding.contrasts
    if not contrasts or not all(release_explains(c.cells[0], passing) for c in contrasts):
        return finding
    return replace(finding, contrasts=(replace(contrasts[0], proof=EXPLAINED),))


def _kind(finding: Finding) -> tuple[str, bool, bool]:
    """Return what findings must share to be joined. No new test is joined to a known failure."""
    is_of_tests = bool(finding.tests)
    return finding.signature, is_of_tests, is_of_tests and finding.expected


def _joined_by(findings: list[Finding], key: Callable[[Finding], object]) -> list[Finding]:
    return [_joined(group) for group in grouped(findings, key).values()]


def _beside_flaky(alike: list[Finding]) -> list[Finding]:
    """Group the cases of a signature that is flaky in some: there, no case vouches for another.

    Of many flaky cases one will look steady by luck, so each needs that much more evidence.
    """
    tries = 1 + sum(len(finding.tests) or 1 for finding in alike if finding.flaky)
    parts = []
    for finding in alike:
        contrasts = tuple(
            replace(c, chance=min(c.chance * tries, 1), proof=FLAKY) for c in finding.contrasts
        )
        parts.append(replace(finding, contrasts=contrasts))
    open_parts = [part for part in parts if part.caveat]
    settled = [part for part in parts if not part.caveat]
    return open_parts + _joined_by(settled, lambda p: (p.flaky, p.condition, bool(p.passing)))


def _pooled(parts: list[Finding], run: Run, published: Published) -> list[Finding]:
    """Join a signature's findings in several series, if one condition fits them all."""
    whole = _joined(sorted(parts, key=lambda part: (not part.nearest, -len(part.cells))))
    failing = {(cell.env, cell.gpu): cell for cell in whole.cells}
    passing = {(c.env, c.gpu): c for s in whole.series for c in s.cells if c.status == "pass"}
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
    # Tests of one case share a process, so their repeats are no independent evidence.
    by_case = grouped((c for f in findings for c in f.contrasts), lambda c: c.cells[0].case)
    return replace(
        findings[0],
        cases=tuple(dict.fromkeys(case for finding in findings for case in finding.cases)),
        tests=tuple(dict.fromkeys(test for finding in findings for test in finding.tests)),
        series=tuple(series for finding in findings for series in finding.series),
        cells=tuple(cell for finding in findings for cell in finding.cells),
        passing=sum(finding.passing for finding in findings),
        measured=sum(finding.measured for finding in findings),
        passing_runs=sum(finding.passing_runs for finding in findings),
        contrasts=tuple(max(own, key=_weakness) for own in by_case.values())[:MAX_CASES],
    )


def _weakness(contrast: Contrast) -> tuple[bool, float]:
    return not is_confirmed([contrast]), contrast.chance


def _find_in_series(series: CellSeries, run: Run, published: Published) -> Iterable[Finding]:
    cells = series.cells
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
            tests=series.tests,
            series=(series,),
        )
        failures = Counts.of(unexplained.cells)
        conditions = conditions_for(_on_cpu(unexplained.cells))
        pair = conditions.nearest(failing)
        if not pair:
            yield replace(unexplained, flaky=failures.flaky)
            continue
        example, nearest = cells[pair[0]], cells[pair[1]]
        chance, proof = chance_of_split(failures, passes), proof_for(failures, passes)
        contrast = Contrast((example, nearest), chance, series.tests, proof)
        if failures.flaky and not is_confirmed([contrast]):
            shown = max(unexplained.cells, key=lambda cell: cell.status == "flaky")
            yield replace(unexplained, example=shown, flaky=True)
            continue
        condition = conditions.condition(failing, published)
        sides = unexplained.cells, [cell for cell in cells if cell.status == "pass"]
        are_several = all(len({cell.env for cell in side}) >= _SEVERAL for side in sides)
        if are_several and not failures.flaky and conditions.is_one_step(failing, condition):
            contrast = replace(contrast, proof=SHARED)
        yield replace(
            unexplained,
            condition=condition.words,
            example=example,
            nearest=nearest,
            changes=conditions.changes(pair, condition),
            doubt=condition.doubt,
            contrasts=(contrast,),
        )
