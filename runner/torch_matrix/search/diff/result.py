"""The answer of a diff, as data and as text."""

import json
from dataclasses import asdict, dataclass, field
from statistics import median

from torch_matrix.analysis.differences import Difference
from torch_matrix.analysis.ratios import LEAST_GAPS, STEP_SECONDS, Ratio, show_step_time
from torch_matrix.model.device import with_gpu
from torch_matrix.search.diff import verdict
from torch_matrix.search.diff.cell_runs import (
    CellRuns,
    are_suites,
    differ,
    is_compared,
    values_apart,
)
from torch_matrix.search.diff.diff import Diff
from torch_matrix.search.diff.printed import Printed
from torch_matrix.search.diff.suite_runs import flaky_tests, tests_apart
from torch_matrix.search.subjects import Subject
from torch_matrix.util.files import show_size
from torch_matrix.util.redact import Redactor
from torch_matrix.util.text import counted, one_line

MOST_SHOWN = 15
MOST_TESTS_SHOWN = 8


@dataclass(frozen=True)
class SideOutcome:
    """How a cell ended on one side."""

    status: str
    #: The count of each status, such as `5 pass, 3 fail`.
    runs: str
    message: str
    values: dict[str, float]
    #: If the cell was timed: its `seconds`, `peak_memory` and `peak_gpu_memory` in each turn.
    timing: dict[str, list[float]] = field(default_factory=dict)


@dataclass(frozen=True)
class ComparedTest:
    """A test that does not end alike on the two sides."""

    id: str
    #: `different`, `flaky`, or `not_compared` where it passes on the one side that runs it.
    comparison: str
    #: One for each side. The status is `not_run` where the side does not have the test.
    statuses: list[str]
    messages: list[str]


@dataclass(frozen=True)
class ComparedCell:
    case: str
    gpu: str
    #: `same`, `different`, `different_output`, `different_time`, `different_memory`, `flaky`
    #: or `not_compared`.
    comparison: str
    outcomes: list[SideOutcome]
    #: The recorded values that differ, and the first printed lines whose numbers do.
    values_apart: list[str]
    printed_apart: list[str]
    causes: list[str]
    #: The side that got the other's outcome once the causes were changed in it.
    moved: str | None
    tests: list[ComparedTest]
    #: The second side's `seconds`, `peak_memory` and `peak_gpu_memory` over the first's. It has
    #: only those that were shown to differ.
    ratios: dict[str, Ratio] = field(default_factory=dict)


@dataclass(frozen=True)
class ShownDifference:
    name: str
    kind: str
    #: One for each side.
    values: list[str]


@dataclass(frozen=True)
class DiffResult:
    """What `matrix diff` found. The fields are those of its `--json`."""

    #: Whether the two environments give different outcomes, and whether chance is ruled out.
    matters: bool
    confirmed: bool
    #: The names of the differences that were shown by experiment to change an outcome.
    causes: list[str]
    #: Whether the container itself is the cause. None if there is none, or it is not known.
    container: bool | None
    verdict: str
    remedy: str
    environments: list[str]
    cells: list[ComparedCell]
    #: The causes come first.
    differences: list[ShownDifference]
    #: What a twin could not match, and what is not ruled out where no cause was found.
    unmatched: list[ShownDifference]
    remaining: list[ShownDifference]
    notes: list[str]
    runs: int
    #: The versions of packages that the remedy asks for, with spaces between them.
    pin: str | None = None

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2)

    def __str__(self) -> str:
        notes = list(self.notes)
        if self.unmatched:
            parts = (f"{d.name} ({d.values[1]} for {d.values[0]})" for d in self.unmatched)
            notes.insert(0, f"The twin could not match {', '.join(parts)}.")
        sections = [
            _cell_lines(self),
            _difference_lines(self),
            [one_line(note, 600) for note in notes],
            [one_line(text, 2000) for text in (self.verdict, self.remedy) if text],
        ]
        return "\n\n".join("\n".join(lines) for lines in sections if lines)


def of(diff: Diff) -> DiffResult:
    hide = Redactor(diff.sides[0].env.set_variables)
    hide_too = Redactor(diff.sides[1].env.set_variables)

    def public(text: str) -> str:
        return hide(hide_too(text))

    def shown(differences: list[Difference]) -> list[ShownDifference]:
        return [ShownDifference(d.name, d.kind, list(map(public, d.shown))) for d in differences]

    explanations = {subject: found for found in diff.explanations for subject in found.subjects}
    shown_ratios = {measure: diff.times.differences(measure) for measure in LEAST_GAPS}
    cells = []
    for subject, (a, b) in diff.pairs.items():
        found = explanations.get(subject)
        changes = found.changes if found else []
        turns = diff.times.turns.get(subject)
        timings = [turns.timing(side) if turns and not turns.failed else {} for side in (0, 1)]
        ratios = {measure: of[subject] for measure, of in shown_ratios.items() if subject in of}
        cells.append(
            ComparedCell(
                case=subject.label,
                gpu=subject.column.name,
                comparison=_comparison(a, b, diff.printed[subject])
                or _measured(diff, subject, ratios),
                outcomes=[_outcome(a, timings[0]), _outcome(b, timings[1])],
                ratios=ratios,
                values_apart=values_apart(a, b) if differ(a, b) and a.endings & b.endings else [],
                printed_apart=[public(line) for line in diff.printed[subject].numbers or ()],
                causes=list(dict.fromkeys(change.name for change in changes)),
                moved=found.sides[found.moved].env.name if found and changes else None,
                tests=_tests(a, b, diff.one_sided_tests.get(subject, [])),
            )
        )
    causes = [change.difference for change in verdict.causes(diff)]
    remaining = dict.fromkeys(d for found in diff.explanations for d in found.remaining)
    limits = dict.fromkeys(note for subject in diff.pairs for note in subject.limit_notes)
    return DiffResult(
        matters=diff.matters,
        confirmed=diff.matters and not diff.unconfirmed,
        causes=list(dict.fromkeys(cause.name for cause in causes)),
        container=verdict.is_the_container(diff),
        verdict=public(verdict.verdict(diff)),
        remedy=public(verdict.remedy(diff)),
        environments=[side.env.name for side in diff.sides],
        cells=cells,
        differences=shown(list(dict.fromkeys(causes + verdict.visible(diff.differences)))),
        unmatched=shown(diff.unmatched),
        remaining=shown(verdict.visible(list(remaining))),
        notes=[public(note) for note in [*diff.notes, *limits, *verdict.trace_notes(diff)]],
        runs=diff.runs,
        pin=verdict.pin(diff) or None,
    )


def _comparison(a: CellRuns, b: CellRuns, printed: Printed) -> str:
    """Return how the outcomes compare; "" if they are the same."""
    if not is_compared(a, b):
        return "not_compared"
    if a.flaky or b.flaky:
        return "flaky"
    if differ(a, b):
        return "different"
    return "different_output" if printed.differs else ""


def _measured(diff: Diff, subject: Subject, ratios: dict[str, Ratio]) -> str:
    if "seconds" in ratios:
        return "different_time"
    return "different_memory" if subject in diff.other_memory else "same"


def _tests(a: CellRuns, b: CellRuns, one_sided: list[str]) -> list[ComparedTest]:
    if not are_suites(a, b):
        return []
    sides = a.tests, b.tests
    kinds = {
        "different": tests_apart(*sides),
        "flaky": flaky_tests(*sides),
        "not_compared": one_sided,
    }
    return [
        ComparedTest(name, kind, [s.status(name) for s in sides], [s.message(name) for s in sides])
        for kind, names in kinds.items()
        for name in names
    ]


def _outcome(runs: CellRuns, timing: dict[str, list[float]]) -> SideOutcome:
    shown = runs.trouble or max(runs.results, key=lambda result: result.status != "pass")
    status = "flaky" if not runs.trouble and runs.flaky else shown.status
    return SideOutcome(status, runs.tally, shown.message, shown.values, timing)


def _usage(timing: dict[str, list[float]]) -> str:
    if not timing:
        return ""
    seconds, memory, on_gpu = (median(timing[measure]) for measure in LEAST_GAPS)
    gpu = f", {show_size(int(on_gpu))} on the GPU" if on_gpu else ""
    time = f"{seconds:.3f} s"
    if STEP_SECONDS in timing:
        time = f"{show_step_time(median(timing[STEP_SECONDS]))} a step"
    return f"{time}, {show_size(int(memory))}{gpu}"


def _cell_lines(result: DiffResult) -> list[str]:
    """Show each cell's outcomes. Where there are many cells, those that agree are only counted."""
    cells, lines = result.cells, []
    if len(cells) > MOST_SHOWN:
        cells = [cell for cell in cells if cell.comparison != "same"]
    for cell in cells:
        title = with_gpu(cell.case, cell.gpu)
        lines.append(one_line(f"{title}: {cell.comparison.replace('_', ' ')}"))
        for name, outcome in zip(result.environments, cell.outcomes, strict=True):
            values = (f"{n}={outcome.values.get(n, 'none')}" for n in cell.values_apart)
            said = ", ".join(values) or outcome.message.partition("\n")[0]
            # A suite's message is its first failure, which may be one that both sides have.
            if cell.tests and not cell.values_apart:
                said = ""
            said = ", ".join(filter(None, [said, _usage(outcome.timing)]))
            text = f"{outcome.runs}: {said}" if said else outcome.runs
            lines.append(f"  {name}: {one_line(text, 160)}")
        lines += _test_lines(cell.tests)
        if cell.moved:
            (other,) = set(result.environments) - {cell.moved}
            causes = one_line(", ".join(cell.causes))
            what = "speed" if "seconds" in cell.ratios and not cell.values_apart else "outcome"
            lines.append(f"  Given the {causes} of {other}, {cell.moved} has the same {what}.")
    if same := len(result.cells) - len(cells):
        lines.append(f"{counted(same, 'cell')}: same")
    return lines


def _test_lines(tests: list[ComparedTest]) -> list[str]:
    """Show each test's status on the two sides, in their order, and its errors."""
    lines = []
    for test in tests[:MOST_TESTS_SHOWN]:
        statuses = ", against ".join(status.replace("_", " ") for status in test.statuses)
        if set(test.statuses) == {"flaky"}:
            statuses = "flaky on both sides"
        lines.append(f"  {one_line(test.id, 160)}: {statuses}")
        errors = dict.fromkeys(message.partition("\n")[0] for message in test.messages if message)
        lines += [f"    {one_line(error, 160)}" for error in errors]
    if rest := len(tests[MOST_TESTS_SHOWN:]):
        lines.append(f"  and {counted(rest, 'more test')}; --json lists them")
    return lines


def _difference_lines(result: DiffResult) -> list[str]:
    causes = [d for d in result.differences if d.name in result.causes]
    others = [d for d in result.differences if d.name not in result.causes]
    rows = []
    for title, group in (
        ("Causes", causes),
        ("Other differences" if causes else "Differences", others[:MOST_SHOWN]),
    ):
        if group:
            rows += [[title, *result.environments], *([f"  {d.name}", *d.values] for d in group)]
    lines = _columns(rows)
    if others[MOST_SHOWN:]:
        lines.append(f"  and {len(others) - MOST_SHOWN} more; --json lists them")
    return lines


def _columns(rows: list[list[str]]) -> list[str]:
    rows = [[name[:2] + one_line(name[2:], 30), *map(_short, values)] for name, *values in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _short(value: str) -> str:
    """Shorten a value in its middle, since paths differ at their ends."""
    line = one_line(value, 10_000)
    return line if len(line) <= 48 else f"{line[:16]}...{line[-29:]}"
